# The README's first example, with both hosts on this machine; and what becomes of that
# pair when a process crashes, or someone removes a ring.

use v5.36;
use warnings FATAL => 'all';

use File::Temp;
use IPC::Run;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my %script = slurp_file($ENV{NVWAL_README}) =~ /^On `(\w+)`:\n\n```sh\n(.*?)^```/msg;
my %home = map { $_ => PostgreSQL::Test::Utils::tempdir($_) } qw(alpha beta);
my %port = map { $_ => PostgreSQL::Test::Cluster::get_free_port() } qw(alpha beta);
my $sockets = PostgreSQL::Test::Utils::tempdir_short();

# There is no terminal, so a password is read from the input.
sub run_on ($host, $script, $input = '')
{
	local @ENV{qw(HOME PGHOST PGPORT)} = ($home{$host}, $sockets, $port{$host});

	# A pipe would break if psql were turned away before it had read its input.
	my $file = File::Temp->new;
	append_to_file("$file", $input);
	IPC::Run::run([ qw(setsid --wait bash -ec), $script ], '<' => "$file", '>' => \my $output, '2>' => \my $errors);
	note "on $host: $errors" if $errors ne '';
	return $? == 0 ? $output =~ s/\n\z//r : undef;
}

sub sql ($host, $sql) { return run_on($host, 'psql -XAtq -v ON_ERROR_STOP=1 postgres', $sql) // ''; }
sub await ($host, $condition) { return wait_until("$host has $condition", sub { sql($host, "SELECT $condition") eq 't' }); }

END { local $? = $?; run_on($_, 'pg_ctl -D ~/main -m immediate stop') for keys %home }

for my $host (qw(alpha beta))
{
	my $script = $script{$host} =~ s{/dev/shm/}{$ENV{NVWAL_SHM}/$host/}gr;

	$script =~ s/listen_addresses='\*'/listen_addresses=127.0.0.1 -c unix_socket_directories=$sockets/;
	$script =~ s/host=alpha/host=127.0.0.1 port=$port{alpha}/;
	ok(defined run_on($host, $script, "secret\nsecret\n"), "the commands for $host succeed");
}
await('alpha', "sync_state = 'sync' FROM pg_stat_replication");
sql('alpha', 'CHECKPOINT; CREATE TABLE t (n int)');
wait_until('a commit stops at the rings',
	sub { sql('alpha', 'INSERT INTO t VALUES (0); SELECT exposed FROM pg_stat_nvwal') eq 't' });
is(sql($_, 'SELECT medium, size >> 20 FROM pg_stat_nvwal'), 'memory|256', "$_ has a memory ring") for qw(alpha beta);

sub crash_a_process ($host)
{
	my $pid = sql($host, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");

	kill KILL => $pid;
	return await($host, "pid <> $pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
}

my $count = 0;
for my $meddle (sub { }, sub ($host) { unlink "$ENV{NVWAL_SHM}/$host/nvwal/main" or die "no ring: $!" })
{
	for my $host (qw(beta alpha))
	{
		sql('alpha', 'INSERT INTO t VALUES (1)');
		$count++;
		$meddle->($host);
		crash_a_process($host);
		await($host, "sum(n) = $count FROM t");
		is(sql($host, 'SELECT forgotten FROM pg_stat_nvwal'), 'f',
			"$host outlasts a crashed process" . ($count > 2 ? ' just after its ring was removed' : ''));
	}
}

done_testing();
