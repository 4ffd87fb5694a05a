package Nvwal::Test::Rejoin;

# Small clusters whose nodes change roles, and "nvwalctl rejoin" between them.

use v5.36;
use warnings FATAL => 'all';

use Exporter 'import';
use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Node;
use Test::More;

our @EXPORT_OK = qw(small_primary from rejoin change contents cut_off follows);

# Its table is larger than its buffers, so that changed pages reach the disk.
sub small_primary ($name, %options)
{
	my $node = Nvwal::Test::Node->small($name, allows_streaming => 'logical', extra => $options{initdb});

	$node->use_ring(
		shared_buffers => '512kB',
		bgwriter_lru_maxpages => 0,
		autovacuum => 'off',
		wal_keep_size => '64MB',
		wal_retrieve_retry_interval => '100ms',
		Nvwal::Test::Node::no_drainer(),
		($options{settings} // {})->%*)->start;
	$node->sql('CREATE TABLE t (id int PRIMARY KEY, note text, filler char(500)); '
		  . "INSERT INTO t SELECT i, 'first', '' FROM generate_series(1, 2000) i");
	return $node;
}

# The option by which $node follows $primary, under its own name.
sub from ($primary, $node)
{
	return '--from=' . $primary->connstr('postgres') . ' application_name=' . $node->name;
}

sub rejoin ($node, $primary, @options)
{
	return ctl('rejoin', '-D', $node->data_dir, from($primary, $node), @options);
}

sub change ($node, $note, $rows = 'id % 10 = 0')
{
	return $node->sql("UPDATE t SET note = note || ' $note' WHERE $rows");
}

# The table as its heap has it, and as its index does.
sub contents ($node)
{
	my $sum = "SELECT count(*), md5(string_agg(id || note, ',' ORDER BY id)) FROM t WHERE id > 0";

	return $node->sql("SET enable_indexscan = off; SET enable_bitmapscan = off; $sum; "
		  . "RESET enable_indexscan; SET enable_seqscan = off; $sum");
}

# Let the standby have all the primary's WAL so far, and no more.
sub cut_off ($standby, $primary)
{
	$primary->wait_for_replay_catchup($standby);
	$standby->sql("ALTER SYSTEM SET primary_conninfo = ''");
	$standby->reload;
	$standby->wait_until('count(*) = 0 FROM pg_stat_wal_receiver');
	return;
}

# Test that the node starts, streams through its slot, and has what the primary has.
sub follows ($node, $primary, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $verdict = ctl('status', '-D', $node->data_dir)->{verdict};

	$node->start;
	change($primary, 'followed', 'id = 1');
	$primary->wait_for_replay_catchup($node);
	return is_deeply(
		[ $verdict, $node->sql('SELECT slot_name FROM pg_stat_wal_receiver'), contents($node) ],
		[ 'safe', $node->name, contents($primary) ], $name);
}

1;
