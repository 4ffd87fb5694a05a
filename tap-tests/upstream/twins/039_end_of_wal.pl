# Crash recovery ends at the durable position, whatever lies beyond it in ring or file.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;
use TornRecord;

my $SEGMENT_SIZE = 16 * 1024 * 1024;
my $PAGE_SIZE = 8192;

my $node = TornRecord::primary();

sub recovery_log ()
{
	my $offset = -s $node->logfile;

	$node->start;
	return slurp_file($node->logfile, $offset);
}

# Crash with a commit in the ring, and put these bytes after it in the file.
sub crash_before_garbage ($note, $garbage)
{
	$node->advance_wal_out_of_record_splitting_zone($PAGE_SIZE);
	$node->sql("INSERT INTO t VALUES ('$note')");
	my $durable = $node->stat_nvwal("durable - '0/0'");
	$node->crash;
	$node->PostgreSQL::Test::Cluster::write_wal(1, $durable, $SEGMENT_SIZE, $garbage);
	return;
}

# In direct mode this commit's records, whole and valid, are in the ring.
TornRecord::stop_wal_writer($node);
$node->sql("SET synchronous_commit = off; INSERT INTO t VALUES ('unflushed')");
is($node->stat_nvwal('durable < pg_current_wal_insert_lsn()'), 't', 'a commit lies beyond durable');
$node->crash;
$node->start;
is(TornRecord::notes($node), 'before', 'and is not replayed');

crash_before_garbage('garbage', "\xFF" x (2 * $PAGE_SIZE));
like(recovery_log(), qr/invalid record length at \S+: expected at least 24, got 0/,
	"a recycled file's contents are not read as the next record");
is(TornRecord::notes($node), 'before garbage', 'and the commit before them is replayed');

TornRecord::crash_within_record($node);
like(recovery_log(), qr/invalid magic number 0000/, 'a record whose end is not durable ends the WAL');
$node->sql("INSERT INTO t VALUES ('torn')");
$node->crash;
$node->start;
is(TornRecord::notes($node), 'before garbage torn', 'and WAL written over its end is replayed');

done_testing();
