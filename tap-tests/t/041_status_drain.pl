# nvwalctl status and drain judge a directory as its server would.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->primary('primary', Nvwal::Test::Node::no_drainer());
my ($directory, $ring) = ($node->data_dir, $node->ring);

sub status_is ($expected, $name, @options)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $status = ctl('status', -D => $directory, @options);

	is("@$status{qw(exit verdict state)} " . ($status->{safe_to_copy} ? 'copy' : 'keep'), $expected, $name);
	return $status;
}

sub both_refuse ($pattern, $name, $path = $directory)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @watched = ("$path/pg_wal", $ENV{NVWAL_SHM});
	my $before = fingerprint(@watched);
	my $status = ctl('status', -D => $path);

	like("$status->{exit} $status->{safe_to_copy} $status->{refusal}{message}",
		qr/^2 0 .*$pattern/, "$name: status is critical");
	refusal_like(ctl('drain', -D => $path), $pattern, "$name: drain refuses");
	return is(fingerprint(@watched), $before, "$name: nothing has changed");
}

sub moved_away ($path, $code)
{
	rename $path, "$path.away" or BAIL_OUT("could not rename $path: $!");
	$code->();
	return rename "$path.away", $path;
}

$node->start;
copy($ring, "$ring.stale");
$node->restart;
$node->sql('CHECKPOINT');
$node->sql('CREATE TABLE t AS SELECT 1 AS n');

my $status = status_is('0 running running keep', 'a running server is well, and not to be copied');
is(join('|', @{ $status->{ring} }{qw(path drained owner held)}),
	join('|', $ring, $node->stat_nvwal('drained'), $directory, 1), 'status shows its ring');
refusal_like(ctl('drain', -D => $directory), qr/is running.*Stop it/, 'drain leaves it alone');
moved_away("$directory/postmaster.pid", sub {
	status_is('0 running running keep', 'the lock shows a server that postmaster.pid does not');
	refusal_like(ctl('drain', -D => $directory), qr/in use by another process/, 'and keeps drain out');
});
moved_away($ring, sub { status_is('2 refused running keep', 'a ring that vanishes under a server is critical') });

$node->crash;
$status = status_is('1 needs_ring stopped keep', 'a crashed server needs its ring');
cmp_ok($status->{ring}{undrained_bytes}, '>', 0, 'which holds WAL');
command_checks_all([ 'nvwalctl', 'status', -D => "$directory/" ],
	1, [qr/\Averdict: +needs_ring\n.*undrained bytes: +[1-9].*nvwalctl drain/s], [qr/^$/],
	'as text, the verdict comes first');

moved_away($ring, sub {
	both_refuse(qr/there is no ring/, 'a missing ring');
	status_is('1 needs_ring stopped keep', '--nvwal-path finds one that has moved', "--nvwal-path=$ring.away");
	copy("$ring.stale", $ring);
	both_refuse(qr/is not the one/, 'a ring with another token');
});
moved_away($node->marker, sub { both_refuse(qr/not shut down cleanly/, 'a lost marker') });
moved_away("$directory/pg_wal", sub {
	mkdir "$directory/pg_wal";
	both_refuse(qr/pg_wal" is missing or empty/, 'a pg_wal that is not mounted');
});
system_or_bail('cp', '-a', $directory, "$directory.copy");
both_refuse(qr/belongs to another data directory/, 'a copy of the directory', "$directory.copy");

my $before = fingerprint("$directory/pg_wal", $ring);
my $dry = ctl('drain', '--dry-run', -D => $directory);
is("@$dry{qw(exit bytes to)}", "0 @{ $status->{ring} }{qw(undrained_bytes durable)}", 'a dry run says what it would drain');
is(fingerprint("$directory/pg_wal", $ring), $before, 'and changes nothing');

{
	local @ENV{qw(NVWAL_FAULTS LD_PRELOAD)} =
	  (PostgreSQL::Test::Utils::tempdir(), "$ENV{NVWAL_TEST_PROGRAMS}/faults.so");
	append_to_file("$ENV{NVWAL_FAULTS}/disk_full", '');
	refusal_like(ctl('drain', -D => $directory), qr/No space left.*Nothing is lost/, 'a full disk stops the drain');
}

# The setting is dropped, so only the marker knows where the ring is.
$node->configure(nvwal_path => '');
{
	local $ENV{PGDATA} = $directory;
	is(ctl('drain')->{bytes}, $dry->{bytes}, 'with room, the drain of $PGDATA goes through');
}
status_is('0 safe stopped copy', 'the directory is then safe to copy');
is("@{ ctl('drain', -D => $directory) }{qw(exit bytes)}", '0 0', 'a second drain has nothing to do');
$node->start;
is($node->sql('TABLE t'), 1, 'the commit is there without the ring');

# An older snapshot, put back in place
$node->use_ring->restart;
system_or_bail('cp', '-a', "$directory/pg_wal", "$directory.old_wal");
$node->sql('INSERT INTO t VALUES (2); CHECKPOINT');
$node->crash;
rename "$directory/pg_wal", "$directory.new_wal";
rename "$directory.old_wal", "$directory/pg_wal";
both_refuse(qr/does not continue the WAL/, 'a snapshot');

is(ctl('status', -D => "$directory/base")->{exit}, 3, 'status cannot tell about what is no data directory');
for my $wrong ([], ['--frobnicate'], [ '-D', '' ], [ '--force', -D => $directory ])
{
	command_checks_all([ 'nvwalctl', 'status', @$wrong ], 3, [qr/^$/], [qr/--help/], "nor with the options (@$wrong)");
}

done_testing();
