# Under wal_level = minimal, tables that skip the WAL survive a crash with their commits.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->primary(
	'primary',
	wal_level => 'minimal',
	max_wal_senders => 0,
	wal_skip_threshold => '1MB',
	Nvwal::Test::Node::no_drainer());
$node->start;

# The first new OID drains the ring.
$node->sql('CREATE TABLE first ()');

# The large table is synced at commit, and the small one is logged as whole pages.
my $start = $node->lsn('flush');
$node->sql(<<'SQL');
CREATE TABLE large AS SELECT generate_series(1, 100000) AS n;
CREATE TABLE small AS SELECT generate_series(1, 1000) AS n;
INSERT INTO large VALUES (0);
SQL
is($node->stat_nvwal("durable - '$start' < pg_relation_size('large') / 4"),
	't', 'the large table skips the WAL');
is($node->stat_nvwal("drained <= '$start'"), 't', 'the commits are only in the ring');

$node->crash;
$node->start;
is($node->sql('SELECT (SELECT count(*) FROM large), (SELECT count(*) FROM small)'),
	'100001|1000', 'a crash loses no row');

done_testing();
