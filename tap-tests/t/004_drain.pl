# The duties that come with a finished segment, and readers of undrained WAL.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->primary(
	'primary',
	nvwal_size => '64MB',
	max_prepared_transactions => 1,
	Nvwal::Test::Node::no_drainer());
$node->enable_archiving;
$node->start;

sub current_segment ()
{
	return $node->sql('SELECT pg_walfile_name(pg_current_wal_insert_lsn())');
}

sub archived_ok ($segment, $name)
{
	$node->wait_until("last_archived_wal >= '$segment' FROM pg_stat_archiver");
	return command_ok([ 'pg_waldump', '--quiet', $node->archive_dir . "/$segment", '--limit=2' ],
		$name);
}

$node->sql('CREATE TABLE t (n int)');
my $segment = current_segment();
$node->sql('SELECT pg_switch_wal()');
is($node->stat_nvwal("pg_walfile_name(drained) > '$segment'"),
	't', 'a WAL switch drains its segment');
archived_ok($segment, 'which is then archived');

$node->sql(<<'SQL');
SELECT pg_create_logical_replication_slot('slot', 'test_decoding');
CHECKPOINT;
INSERT INTO t VALUES (1);
BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION 'two';
SQL
is($node->stat_nvwal('drained < durable'), 't', 'a commit and a PREPARE are only in the ring');
$node->sql("COMMIT PREPARED 'two'");
like(
	$node->sql("SELECT data FROM pg_logical_slot_get_changes('slot', NULL, NULL)"),
	qr/n\[integer\]:1\n.*n\[integer\]:2\nCOMMIT/s,
	'two-phase commit and logical decoding read the WAL');

# The reader starts in a file, goes on in the ring, and crosses a segment there.
my $received = PostgreSQL::Test::Utils::tempdir();
$node->sql("SELECT pg_create_physical_replication_slot('reader', true)");
my $drained = $node->stat_nvwal('drained');
my $end = $node->write_wal(20);
$node->sql('INSERT INTO t VALUES (3)');
system_or_bail('pg_receivewal', '--no-sync', '--slot=reader', "--endpos=$end", -D => $received, -d => $node->connstr);
rename $_, s/\.partial$//r for glob "$received/*.partial";
my ($records) = run_command([ 'pg_waldump', "--path=$received", "--start=$drained", "--end=$end", '--rmgr=LogicalMessage' ]);
is(scalar(() = $records =~ /^rmgr/mg), 20 * 16, 'a reader follows the WAL into a segment that has no file yet');
is($node->stat_nvwal('drained'), $drained, 'without draining it');

$segment = $node->sql("SELECT pg_walfile_name('$drained')");
$node->crash;
$node->start;
archived_ok($segment, 'a segment that start-up finishes is archived');

$node->sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
$node->configure(
	max_worker_processes => 1,
	nvwal_size => '2MB',
	min_wal_size => '32MB',
	max_wal_size => '32MB')->restart;
my $offset = -s $node->logfile;
$node->write_wal(40);
ok($node->wait_for_log(qr/checkpoint starting: wal/, $offset),
	'the drain asks for a checkpoint at max_wal_size');

# Patroni reads the last record with pg_waldump, and expects zeros after it.
$node->adjust_conf('postgresql.conf', 'archive_mode', 'off');
$node->restart;
for (1 .. 3)
{
	$node->write_wal(20);
	$node->sql('CHECKPOINT');
}
$node->sql('SELECT pg_switch_wal(); CHECKPOINT');
$segment = current_segment();
$node->stop;
like(substr(slurp_file($node->data_dir . "/pg_wal/$segment"), 4096, 8192),
	qr/^\0{4096}[^\0]/, 'a recycled segment has its old contents only after the last page');
command_fails_like(
	[ 'pg_waldump', '--quiet', $node->data_dir . "/pg_wal/$segment" ],
	qr/invalid record length at \S+: expected at least 24, got 0/,
	'after a clean stop, zeros follow the last record in a recycled segment');

is( join(' ', map { /^(Nvwal\w+)$/ } split /\n/,
		do { $node->start; $node->sql('SELECT name FROM pg_wait_events ORDER BY name COLLATE "C"') }),
	'NvwalDrain NvwalDrainRetry NvwalDrainSync NvwalDrainWrite NvwalDrainerMain NvwalFlush NvwalRdmaSetup NvwalRingFlush',
	'the waits have wait events');

done_testing();
