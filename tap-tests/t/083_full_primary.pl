# Each caller of the drain on a primary whose pg_wal has no room for a new
# segment: it fails or waits, the server lives, and with room all goes on.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Faults qw(start_with_faults);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $FULL = qr/No space left on device/;
my %SETTINGS = (shared_buffers => '16MB', autovacuum => 'off', wal_recycle => 'off', restart_after_crash => 'off',
	max_prepared_transactions => 1);

sub prepare ($node)
{
	$node->init(allows_streaming => 'logical', has_archiving => 1, extra => ['--wal-segsize=1']);
	$node->append_conf('postgresql.conf', join "\n", map { "$_ = $SETTINGS{$_}" } keys %SETTINGS);
	return $node;
}

# The next record needs a segment that cannot be made.
sub fill ($node, $faults)
{
	my $current = $node->sql(
		"CHECKPOINT; SELECT pg_walfile_name(pg_logical_emit_message(false, '', ''))");

	unlink grep { m{/(\w{24})$} && $1 gt $current } glob $node->data_dir . '/pg_wal/*';
	$faults->on(wal_room => 0);
	$node->sql('SELECT pg_switch_wal()');
	return;
}

sub error_of ($node, $sql)
{
	return ($node->psql('postgres', $sql))[2];
}

my $stock = prepare(Nvwal::Test::Node->stock('stock'));
fill($stock, start_with_faults($stock));
like(error_of($stock, 'CREATE TABLE t ()'), qr/PANIC: .*$FULL/, 'stock stops at the first commit');
$stock->stop('immediate', fail_ok => 1);

my $node = prepare(Nvwal::Test::Node->new('primary'))->use_ring(nvwal_size => '8MB');
my $faults = start_with_faults($node);
my $started = $node->sql('SELECT pg_postmaster_start_time()');
$node->sql(<<'SQL');
CREATE EXTENSION pg_buffercache;
CREATE TABLE t (n int);
CREATE TABLE dropped ();
CREATE TABLE truncated AS SELECT generate_series(1, 1000);
SELECT pg_create_logical_replication_slot('s', 'test_decoding');
SQL
$node->wait_until('last_drain_time IS NOT NULL FROM pg_stat_nvwal');
is($node->stat_nvwal('drain_failing, last_drain_error, last_drain_error_time'), 'f||', 'the view shows no failure');

fill($node, $faults);
$node->sql('INSERT INTO t VALUES (1)');
for my $sql ('CHECKPOINT', 'SELECT pg_switch_wal()', "SELECT pg_buffercache_evict_relation('t')",
	"SELECT pg_logical_slot_peek_changes('s', NULL, NULL)", "SELECT pg_ls_dir('pg_wal')",
	"SELECT pg_backup_start('b', true)")
{
	like(error_of($node, $sql), qr/ERROR: .*(?:$FULL|checkpoint request failed)/, "an error: $sql");
}
is($node->sql('INSERT INTO t VALUES (2); SELECT count(*) FROM t'), 2, 'commits go on');
like($node->stat_nvwal('drain_failing, last_drain_error_time > last_drain_time, last_drain_error'),
	qr/^t\|t\|.*$FULL/, 'the view shows the failure');

# These come to the drain in a critical section.  The last finds the ring full.
$node->sql("DELETE FROM truncated; BEGIN; INSERT INTO t VALUES (3); PREPARE TRANSACTION 'p'");
my @waiting;
for my $sql ('VACUUM truncated', 'DROP TABLE dropped', "COMMIT PREPARED 'p'",
	"SELECT pg_logical_emit_message(true, '', repeat('x', 9 << 20)) IS NOT NULL")
{
	push @waiting, $node->background_psql('postgres');
	my $pid = $waiting[-1]->query_safe('SELECT pg_backend_pid()');
	$waiting[-1]->query_until(qr/go/, "SET client_min_messages = error;\n\\echo go\n$sql;\n");
	ok($node->poll_query_until('postgres', "SELECT wait_event = 'NvwalDrainRetry' FROM pg_stat_activity WHERE pid = $pid"),
		"a wait: $sql");
}
$faults->off('wal_room');
for my $session (@waiting)
{
	$session->query_safe('SELECT 1');
	$session->quit;
}
is($node->sql("CHECKPOINT; SELECT count(*), to_regclass('dropped'), pg_relation_size('truncated') FROM t"),
	'3||0', 'with room again, each of them finishes');
like($node->stat_nvwal('drain_failing, last_drain_error'), qr/^f\|.*$FULL/, 'and the view keeps the last error');

# The checkpointer's own switches must neither break it nor use up the ring.
fill($node, $faults);
my $offset = -s $node->logfile;
$node->configure(archive_timeout => '1s', log_line_prefix => '%b ')->reload;
$node->sql('INSERT INTO t VALUES (4)');
$node->wait_for_log(qr/(?:^checkpointer ERROR: [^\n]*$FULL.*){2}/ms, $offset);
is($node->stat_nvwal('durable - drained < 100000'), 't', 'archive_timeout switches no segment meanwhile');
$faults->off('wal_room');
my $segment = $node->sql('INSERT INTO t VALUES (5) RETURNING pg_walfile_name(pg_current_wal_insert_lsn())');
$node->wait_until("last_archived_wal >= '$segment' FROM pg_stat_archiver");
is($node->sql('CHECKPOINT; SELECT pg_postmaster_start_time()'), $started, 'archiving and checkpoints resume');

# A slow disk makes the drain at a start take long.
$faults->on('wal_room', 0);
$node->configure(archive_timeout => 0, log_startup_progress_interval => '1ms')->reload;
$node->write_wal(4);
$node->crash;
$faults->off('wal_room');
$faults->on('sync_hangs');
$offset = -s $node->logfile;
start_with_faults($node, sub { system_or_bail('pg_ctl', 'start', '--no-wait', -D => $node->data_dir, -l => $node->logfile) });
$node->wait_for_log(qr/using ring/, $offset);
$node->_update_pid(1);
command_checks_all([ 'pg_isready', -d => $node->connstr ], 1, [qr/rejecting connections/], [],
	'the server answers while it drains at a start');
$faults->off('sync_hangs');
$node->wait_for_log(qr/ready to accept connections/, $offset);
ok($node->log_contains(qr/draining the ring, elapsed time: .* current LSN/, $offset), 'and reports its progress');

done_testing();
