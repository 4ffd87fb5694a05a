# A primary with a ring: what it reports, its media, resizing, and stopping.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $mode = Nvwal::Test::Node::mode();
my $node = Nvwal::Test::Node->primary('primary');
$node->start;

is( $node->stat_nvwal('path, medium, mode, size, timeline, transport'),
	$node->ring . "|emulated|$mode|2097152|1|",
	'pg_stat_nvwal describes the ring');
ok( $node->log_contains(
		qr/using ring ".*": 2 MB, medium emulated, insert mode $mode.*WARNING: .* emulated persistent memory/s
	),
	'the log describes the ring, and warns of emulation');
ok(-f $node->marker, 'there is a marker while the ring is in use');

$node->sql('CREATE TABLE t AS SELECT 1 AS n');
my $flushed = $node->lsn('flush');
is( $node->stat_nvwal("drained <= durable AND durable >= '$flushed'"),
	't', 'what is flushed is durable');
$node->wait_until("drained >= '$flushed' FROM pg_stat_nvwal");
is( $node->sql(
		"SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'nvwal drainer'"),
	1,
	'a background process drains it unasked');

$node->sql('CREATE ROLE visitor');
is( $node->sql(
		'SET ROLE visitor; SELECT path IS NULL, s.medium FROM pg_catalog.pg_stat_nvwal s'),
	't|emulated',
	'anyone sees the view, but not the path');
is( $node->sql(
		'CREATE TEMP TABLE pg_stat_nvwal AS SELECT 7; TABLE pg_stat_nvwal'),
	7,
	'a relation of the same name comes first');

# Each restart changes something, after a crash that leaves WAL in the ring.
my $rows = 1;
my $other_mode = $mode eq 'direct' ? 'staged' : 'direct';
$node->configure(Nvwal::Test::Node::no_drainer())->restart;
ok($node->log_contains(qr/no background worker slot for the nvwal drainer/),
	'a server that has no room for the drainer says so');
for my $change (
	[ nvwal_size => '5MB', 'size', 5 * 2**20 ],
	[ nvwal_size => '3MB', 'size', 3 * 2**20 ],
	[ nvwal_insert_mode => $other_mode, 'mode', $other_mode ],
	[ nvwal_insert_mode => $mode, 'mode', $mode ])
{
	my ($setting, $value, $column, $expected) = @$change;

	$node->write_wal(7);
	$node->sql('INSERT INTO t VALUES (' . ++$rows . ')');
	$node->crash;
	$node->configure($setting => $value)->start;
	is($node->stat_nvwal("$column, (SELECT count(*) FROM t)"),
		"$expected|$rows", "$setting = $value takes effect, and loses nothing");
}
is(-s $node->ring, 5 * 2**20, 'the file has shrunk to the ring and its header');

$node->stop;
ok(!-e $node->marker, 'a clean stop removes the marker');

$node->configure(nvwal_path => "my ring's \xc3\xa9", nvwal_emulate => 'off')->start;
is( $node->stat_nvwal("medium, path = current_setting('data_directory') || '/' || current_setting('nvwal_path')"),
	'file|t',
	'a relative path is an ordinary file in the data directory');
$node->write_wal(7);
$node->sql('INSERT INTO t VALUES (' . ++$rows . ')');
$node->crash;
$node->start;
is($node->sql('SELECT count(*) FROM t'), $rows, 'a ring in a file survives a crash');

$node->backup('plain');
is_deeply([ grep { /ring/ } slurp_dir($node->backup_dir . '/plain') ],
	[], 'a base backup leaves the ring out');

$node->configure(nvwal_path => '')->restart;
is($node->stat_nvwal('count(*)'), 0, 'the view is empty when the ring is off');
ok(!-e $node->marker, 'and there is no marker');

done_testing();
