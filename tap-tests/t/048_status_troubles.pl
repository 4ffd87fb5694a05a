# nvwalctl status on a drain that fails, a ring that is deleted, and a WAL-only replica.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Faults qw(start_with_faults);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->small('primary');
$node->use_ring(nvwal_size => '8MB', shared_buffers => '16MB', autovacuum => 'off', wal_keep_size => '32MB');
my $faults = start_with_faults($node);

sub status_is ($where, $expected, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $status = ctl('status', -D => @$where);

	is(join(' ', map { $_ // '-' } @$status{qw(exit verdict state)}), $expected, $name);
	return $status;
}

my $receiver = Nvwal::Test::Receiver->new('receiver')->start($node);
my $folder = [ $receiver->folder ];
my $with_ring = [ @$folder, '--nvwal-path=' . $receiver->ring ];
$node->sql('CREATE TABLE t (n int)');
my $end = $receiver->catch_up_with($node);
is(status_is($folder, '0 running running', 'a WAL-only replica runs')->{ring}{end_of_wal}, $end, 'and shows its WAL');
$receiver->finish('KILL');
status_is($folder, '1 needs_ring stopped', 'one that has crashed needs its ring');
rename $receiver->ring, $receiver->ring . '.away';
status_is($folder, '2 refused stopped', 'and is refused without it');
rename $receiver->ring . '.away', $receiver->ring;
system_or_bail('mv', $receiver->marker, $receiver->ring . '.marker');
status_is($with_ring, '1 needs_ring stopped', 'the ring shows that, if the marker has been swept away');
SKIP:
{
	skip 'the file system has no extended attributes', 2 if $receiver->output =~ /could not set an extended attribute/;
	status_is($folder, '1 needs_ring stopped', "so does the folder's note");
	rename $receiver->ring, $receiver->ring . '.away';
	status_is($folder, '2 refused stopped', 'also if the ring is gone');
	rename $receiver->ring . '.away', $receiver->ring;
}
system_or_bail('mv', $receiver->ring . '.marker', $receiver->marker);
system_or_bail(@{ $receiver->drain_command });
status_is($_, '0 safe stopped', 'once drained, it is safe') for $folder, $with_ring;
status_is([ PostgreSQL::Test::Utils::tempdir() ], '3 - -', 'an empty directory is no replica');
status_is([ $node->data_dir . '/pg_wal' ], '3 - -', "nor is a server's pg_wal");

my $standby = Nvwal::Test::Node->standby('standby', $node);
my $standby_faults = start_with_faults($standby);
$node->wait_for_catchup($standby);
$standby->sql('SELECT pg_wal_replay_pause()');
$standby->wait_until("pg_get_wal_replay_pause_state() = 'paused'");
$standby_faults->on(wal_room => 0);
$node->write_wal(1);
$standby->wait_until('drain_failing FROM pg_stat_nvwal');
$standby->stop;
like((run_command([ 'pg_controldata', $standby->data_dir ]))[0], qr/in archive recovery/, 'a standby stops undrained, and pg_control does not call that clean');
status_is([ $standby->data_dir ], '1 needs_ring stopped', 'and needs its ring');

my $server = [ $node->data_dir ];
$faults->on('disk_full');
$node->sql('INSERT INTO t VALUES (1)');
$node->wait_until('drain_failing FROM pg_stat_nvwal');
like(status_is($server, '2 drain_failing running', 'a drain that fails is critical')->{drain_error}{message},
	qr/No space left on device/, 'and its error is given');
$faults->off('disk_full');
$node->wait_until('NOT drain_failing FROM pg_stat_nvwal');
$node->configure(nvwal_path => $node->ring . '.next');
status_is($server, '0 running running', 'with room, all is well, although the next ring does not exist');

unlink $node->ring;
$node->wait_until("pg_stat_file('pg_wal/nvwal_marker', true) IS NULL");
my $refusal = status_is($server, '2 refused running', 'a deleted ring is critical')->{refusal};
like(join(' ', map { $_ // '' } @$refusal{qw(message detail hint)}), qr/deleted.*Nothing is lost.*Restart/, 'and needs only a restart');
$node->restart;
status_is($server, '0 running running', 'which puts it right');

done_testing();
