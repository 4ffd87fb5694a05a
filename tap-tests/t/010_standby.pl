# A standby acknowledges, replays and cascades from its ring, and follows promotions.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my %undrained = (nvwal_size => '64MB', Nvwal::Test::Node::no_drainer());
my $primary = Nvwal::Test::Node->primary('primary', %undrained, wal_keep_size => '64MB');
$primary->start;
$primary->sql('CREATE TABLE t (n int)');

my $standby = Nvwal::Test::Node->standby('standby', $primary, %undrained);
$standby->start;
my $cascade = Nvwal::Test::Node->standby('cascade', $standby, max_worker_processes => 1);
$cascade->start;
$primary->make_synchronous($standby);

my $rows = 0;

sub commit_reaches ($from, $to, $name)
{
	$from->sql('INSERT INTO t VALUES (' . ++$rows . ')');
	$to->wait_until("count(*) >= $rows FROM t");
	return is($to->sql('SELECT sum(n) FROM t'), $rows * ($rows + 1) / 2, $name);
}

my $drained = $standby->stat_nvwal('drained');
$primary->write_wal(20);
my $acknowledged = $primary->lsn('flush');
commit_reaches($primary, $standby, 'the standby replays');
commit_reaches($primary, $cascade, 'and cascades, into a ring a tenth of the WAL');
is( $standby->stat_nvwal("drained, durable >= '$acknowledged', transport"),
	"$drained|t|tcp", 'all without writing WAL to a file');
is( $standby->sql(
		'SELECT direction, transport, wal_bytes > 20 * 2^20, rdma_batches FROM pg_stat_nvwal_connections '
		  . 'WHERE pid IN (SELECT pid FROM pg_stat_wal_receiver UNION SELECT pid FROM pg_stat_replication)'),
	"receive|tcp|t|0\nsend|tcp|t|0",
	'each connection shows its transport and bytes');

my $segment = $primary->sql("SELECT pg_walfile_name('$drained'::pg_lsn + 1)");
$cascade->wait_until("drained >= '$acknowledged' FROM pg_stat_nvwal");
ok(-e $cascade->data_dir . "/pg_wal/archive_status/$segment.done",
	'a drained segment is marked as needing no archiving');

# This leaves no WAL switch to put the end of the backup in a file.
$standby->backup('fetched', backup_options => ['--wal-method=fetch']);
command_ok([ 'pg_verifybackup', $standby->backup_dir . '/fetched' ],
	'a backup of the standby has all its WAL');

# A restarted stream begins again at the start of the segment.
$primary->sql('INSERT INTO t VALUES (' . ++$rows . ')');
$standby->crash;
$standby->start;
commit_reaches($primary, $cascade, 'streaming resumes after a crash');

$primary->crash;
$standby->wait_until('transport IS NULL FROM pg_stat_nvwal');
my $received = $standby->lsn('receive');
for my $stop (sub { $standby->crash }, sub { $standby->stop })
{
	$stop->();
	my $offset = -s $standby->logfile;
	$standby->start;
	$standby->wait_for_log(qr/could not connect to the primary/, $offset);
	is($standby->lsn('receive'), $received,
		'restarted without its primary, the standby reports all that it has');
}

$standby->promote;
commit_reaches($standby, $cascade, 'the cascade follows a promotion');
is($_->stat_nvwal('timeline'), 2, $_->name . "'s ring is on the new timeline")
  for $standby, $cascade;

# The old primary has a commit that nobody else got.
$primary->configure(synchronous_standby_names => '')->start;
$primary->sql('INSERT INTO t VALUES (-1)');
$primary->crash;
command_ok(
	[
		'pg_rewind', '--target-pgdata', $primary->data_dir,
		'--source-server', $standby->connstr('postgres')
	],
	'pg_rewind recovers and rewinds the old primary');
$primary->use_ring(port => $primary->port)->enable_streaming($standby);
$primary->start;
commit_reaches($standby, $primary, 'which then follows the new one');

$cascade->sql('SELECT pg_wal_replay_pause()');
$standby->write_wal(10);
$standby->wait_for_catchup($cascade, 'flush');
$cascade->sql('SELECT pg_wal_replay_resume()');
commit_reaches($standby, $cascade, 'replay that was lapped five times goes on from the files');

# A restartpoint can remove a segment that a restarted stream is still in the
# middle of.  A new file would have only the segment's end.  Here the stream
# restarts from a server that lags, and replay overtakes it from the files.
$cascade->configure(archive_mode => 'always', archive_command => 'true', wal_keep_size => 0, wal_recycle => 'off',
	Nvwal::Test::Node::no_drainer())->restart;
$standby->sql('SELECT pg_switch_wal(); CHECKPOINT');
$standby->wait_for_catchup($_) for $cascade, $primary;
$segment = $standby->sql('SELECT pg_walfile_name(pg_current_wal_insert_lsn())');
$primary->configure(primary_conninfo => '')->reload;
$primary->wait_until('count(*) = 0 FROM pg_stat_wal_receiver');
$cascade->sql('SELECT pg_wal_replay_pause()');
$cascade->wait_until("pg_get_wal_replay_pause_state() = 'paused'");
$standby->write_wal(20);
$standby->sql('CHECKPOINT');
$standby->wait_for_catchup($cascade, 'flush');
$cascade->configure(primary_conninfo => $primary->connstr . ' application_name=cascade')->reload;
$cascade->wait_until("current_setting('primary_conninfo') LIKE '%port=${\$primary->port}%'");
$cascade->sql('SELECT pg_wal_replay_resume()');
$cascade->catch_up_with($standby);
$cascade->wait_until("durable = '${\$primary->lsn('replay')}' FROM pg_stat_nvwal");
$cascade->wait_until("last_archived_wal >= '$segment' FROM pg_stat_archiver");
$cascade->sql('CHECKPOINT');
ok(!-e $cascade->data_dir . "/pg_wal/$segment", 'a restartpoint removes the segment that the stream is in');
$primary->enable_streaming($standby);
$primary->reload;
$cascade->wait_until("drained > '${\$standby->lsn('flush')}'::pg_lsn - 3e6 FROM pg_stat_nvwal");
is_deeply([ grep { /^$segment/ } map { slurp_dir($cascade->data_dir . "/pg_wal/$_") } '.', 'archive_status' ],
	[], 'the drain neither makes one nor calls the archiver');

done_testing();
