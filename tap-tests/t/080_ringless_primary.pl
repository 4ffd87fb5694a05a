# Whatever a primary writes to its directory, pg_wal has the WAL for it first.
# Nothing drains here unless it must, and each case ends at the critical instant.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Nvwal::Test::Ringless qw(ringless_is);
use PostgreSQL::Test::Utils;
use Test::More;

my $BOTH = 'SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)';
my $node = Nvwal::Test::Node->new('primary');
my $data = $node->data_dir;

$node->init(allows_streaming => 1, no_data_checksums => 1, extra => ['--wal-segsize=1']);
$node->use_ring(
	Nvwal::Test::Node::no_drainer(),
	nvwal_size => '32MB',
	shared_buffers => '16MB',
	wal_log_hints => 'off',
	autovacuum => 'off',
	bgwriter_lru_maxpages => 0,
	max_prepared_transactions => 2)->start;
$node->sql('CREATE EXTENSION pg_buffercache; CREATE EXTENSION amcheck');

# Table a has 100 rows, and b none.
sub fresh_tables ($more = '')
{
	return $node->sql(<<~"SQL");
		DROP TABLE IF EXISTS a, b;
		CREATE TABLE a AS SELECT n, point(n, n) AS p FROM generate_series(1, 100) n;
		CREATE TABLE b (n int);
		$more;
		SELECT count(*) FROM a;
		CHECKPOINT;
		SQL
}

sub evict ($relation)
{
	return $node->sql("SELECT pg_buffercache_evict_relation('$relation')");
}

# Only the commit record is left in the ring, and no page bears its LSN.
sub commit_late ($changes)
{
	return $node->sql("BEGIN; $changes; CHECKPOINT; COMMIT");
}

# Have a checkpoint fail half way, when it comes to use this file.
sub checkpoint_until ($path)
{
	my $mode = (stat "$data/$path")[2];

	chmod 0, "$data/$path" or die "$path: $!";
	isnt($node->psql('postgres', 'CHECKPOINT'), 0, "a checkpoint stops at $path");
	chmod $mode, "$data/$path";
	return;
}

sub test_pages ($checksums)
{
	fresh_tables();
	$node->sql('DELETE FROM a WHERE n > 10; INSERT INTO b VALUES (1)');
	evict('a');
	ringless_is($node, $BOTH, '10|1', "an evicted page, checksums $checksums");

	fresh_tables();
	commit_late('DELETE FROM a; INSERT INTO b SELECT generate_series(1, 100)');
	$node->sql('SELECT count(*) FROM a');
	evict('a');
	ringless_is($node, $BOTH, '0|100', "hint bits, checksums $checksums");
	return;
}

# Otherwise a promoted standby would give another table this file.
$node->restart;
my $file = $node->sql("BEGIN; CREATE TABLE uncommitted (); SELECT pg_relation_filenode('uncommitted'); ROLLBACK");
ringless_is($node, "SELECT next_oid > $file FROM pg_control_checkpoint()", 't', 'the name of a new file');

fresh_tables();
$node->sql('INSERT INTO b VALUES (1)');
ringless_is($node, $BOTH, '100|0', 'a commit that was only there is gone');

my $drained = $node->stat_nvwal('drained');
$node->sql('VACUUM b');
is($node->sql("SELECT relallvisible, drained FROM pg_class, pg_stat_nvwal WHERE oid = 'b'::regclass"),
	"1|$drained", 'such a commit gets its hints, and VACUUM need not wait for it');

test_pages('off');

for my $case ([ btree => 'n', 'n = 1' ], [ hash => 'n', 'n = 1' ], [ gist => 'p', "p <@ box '0,0,200,200'" ])
{
	my ($method, $column, $condition) = @$case;
	my $scan = "SET enable_seqscan = off; SET enable_bitmapscan = off; SELECT count(n) FROM a WHERE $condition";

	# GiST marks a page's entries as it moves on to the next.
	fresh_tables("INSERT INTO a SELECT 1, point(i / 10.0, 1) FROM generate_series(1, 1000) i; "
		  . "CREATE INDEX i ON a USING $method ($column)");
	commit_late('DELETE FROM a');
	$node->sql($scan);
	evict('i');
	ringless_is($node, "$BOTH; $scan", "0|0\n0", "entries that a $method scan marked dead");
}

fresh_tables('CREATE UNIQUE INDEX i ON a (n)');
commit_late('DELETE FROM a WHERE n = 1; INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)');
isnt($node->psql('postgres', 'INSERT INTO a VALUES (1)'), 0, 'a duplicate is refused');
evict('i');
ringless_is($node, $BOTH, '100|1', 'an entry that a check for duplicates marked dead');

# A checkpoint writes pg_xact before pg_subtrans, and the pages after both.
fresh_tables();
$node->sql('BEGIN; DELETE FROM a; CHECKPOINT; SAVEPOINT s; INSERT INTO b VALUES (1); COMMIT');
checkpoint_until('pg_subtrans/0000');
ringless_is($node, $BOTH, '0|1', 'pg_xact');

for my $case (
	[ 'DROP TABLE a', "SELECT to_regclass('a') IS NULL", 't' ],
	[ 'TRUNCATE a', $BOTH, '0|0' ],
	[ 'DELETE FROM a; VACUUM a', "SELECT count(*), pg_relation_size('a') FROM a", '0|0' ],
	[ 'VACUUM FULL pg_class', $BOTH, '100|0' ],
	[ 'CREATE DATABASE d STRATEGY file_copy', "SELECT count(*) FROM pg_database WHERE datname = 'd'", 1 ],
	[ 'DROP DATABASE d', "SELECT count(*) FROM pg_database WHERE datname = 'd'", 0 ])
{
	fresh_tables();
	$node->sql($case->[0]);
	ringless_is($node, @$case[ 1, 2, 0 ]);
}

# The state file of the first is written before that of the second fails.
fresh_tables();
my $first = $node->sql("BEGIN; DELETE FROM a; CHECKPOINT; SELECT txid_current() + 1; PREPARE TRANSACTION 'first'");
my $prepared_at = $node->lsn('flush');
is($node->stat_nvwal("drained < '$prepared_at'"), 't', 'PREPARE TRANSACTION stops at the ring');
$node->sql("BEGIN; SELECT txid_current(); PREPARE TRANSACTION 'second'");
my $blocked = sprintf 'pg_twophase/%016X', $first;
append_to_file("$data/$blocked", '');
checkpoint_until($blocked);
unlink "$data/$blocked";
ringless_is($node, "SELECT redo_lsn >= '$prepared_at' FROM pg_control_checkpoint()", 't', 'a two-phase state file');

$node->sql("ROLLBACK PREPARED 'second'; CHECKPOINT; COMMIT PREPARED 'first'");
ringless_is($node, "$BOTH, (SELECT count(*) FROM pg_prepared_xacts)", '0|0|0', 'and its removal');

$node->stop;
command_ok([ 'pg_checksums', '--enable', '--no-sync', $data ], 'checksums are turned on');
$node->configure(wal_level => 'minimal', max_wal_senders => 0, wal_skip_threshold => 0)->start;
test_pages('on');

fresh_tables();
$node->sql('BEGIN; TRUNCATE b; INSERT INTO b SELECT generate_series(1, 10000); COMMIT');
$node->sql('CREATE TABLE c AS SELECT generate_series(1, 10000) AS n');
ringless_is($node, "$BOTH, to_regclass('c') IS NULL", '100|10000|t', 'loads that skip the WAL');

done_testing();
