# nvwal-receivewal does not wait for ever for a server that has fallen silent.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Wait qw(wait_until);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = Nvwal::Test::Node->primary('primary', listen_addresses => '127.0.0.1');
my $replica = Nvwal::Test::Receiver->new('replica');
$primary->start;

# The values that count in the end.  A test of their effect would take a minute.
sub socket_options ($parameters)
{
	my $connstr = 'host=127.0.0.1 port=' . $primary->port . " $parameters";
	my (undef, $trace) = run_command(
		[ qw(strace -f -e trace=setsockopt), @{ $replica->command($primary, -d => $connstr, -E => '0/1') } ]);
	my %set = $trace =~ /TCP_(KEEPIDLE|KEEPINTVL|USER_TIMEOUT), \[(\d+)\]/g;

	like($trace, qr/starting log streaming/, "it streams with '$parameters'");
	return \%set;
}

is_deeply(socket_options(''), { KEEPIDLE => 10, KEEPINTVL => 10, USER_TIMEOUT => 60000 },
	'by default, the kernel gives up on a dead server after a minute');
is_deeply(socket_options('keepalives_idle=3 tcp_user_timeout=0'),
	{ KEEPIDLE => 3, KEEPINTVL => 10, USER_TIMEOUT => 0 }, 'the connection string goes first');
is_deeply(socket_options('keepalives=0'), {}, 'and can turn that off');

# The server freezes after the marker is made, and never answers START_REPLICATION.
my $faults = PostgreSQL::Test::Utils::tempdir();
append_to_file("$faults/sync_hangs", '');
{
	local @ENV{qw(NVWAL_FAULTS LD_PRELOAD)} = ($faults, "$ENV{NVWAL_TEST_PROGRAMS}/faults.so");
	local $ENV{HOME} = $replica->folder =~ s{/pg_wal$}{}r;
	$replica->start($primary, '--directory=~/pg_wal');
}
wait_until('the marker is being made', sub { -e $replica->marker . '.tmp' });
my $sender = $primary->sql("SELECT pid FROM pg_stat_replication WHERE application_name = 'replica'");
kill STOP => $sender;
unlink "$faults/sync_hangs";
$replica->wait_for_output(qr/starting log streaming/);
is($replica->finish('TERM'), 0, 'a signal stops it while it waits for an answer');
ok(!-e $replica->marker, 'with a complete folder');
kill CONT => $sender;

done_testing();
