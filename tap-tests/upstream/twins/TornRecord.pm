package TornRecord;

# A primary that crashes with WAL inserted but not durable.  PostgreSQL's tests
# get there by editing segment files; with a ring, not flushing is enough.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;

sub primary ()
{
	my $node = Nvwal::Test::Node->primary(
		'primary',
		autovacuum => 'off',
		wal_buffers => '64kB',
		wal_writer_delay => '10s',
		wal_keep_size => '128MB',
		nvwal_memory => 'off',    # whatever $MEDIUM says, since a memory ring needs its drainer
		Nvwal::Test::Node::no_drainer());

	$node->start;
	$node->sql("CREATE TABLE t AS SELECT 'before' AS note");
	return $node;
}

# From now until the crash, WAL is flushed only by a backend that needs to.
sub stop_wal_writer ($node)
{
	my $writer = "FROM pg_stat_activity WHERE backend_type = 'walwriter'";

	$node->wait_until("wait_event = 'WalWriterMain' $writer");
	kill STOP => $node->sql("SELECT pid $writer");
	return;
}

# Insert a record that overflows the WAL buffers, which flushes all but its end.
# Crash once these standbys have the flushed part.
sub crash_within_record ($node, @standbys)
{
	stop_wal_writer($node);
	my $start = $node->lsn('insert');
	my $end = $node->sql("SELECT pg_logical_emit_message(false, 'torn', repeat('x', 500000))");
	my $durable = $node->stat_nvwal('durable');

	$node->sql("SELECT '$durable'::pg_lsn BETWEEN '$start'::pg_lsn + 1 AND '$end'::pg_lsn - 1") eq 't'
	  or die "$durable is not inside the record from $start to $end\n";
	$_->wait_until("durable = '$durable' FROM pg_stat_nvwal") for @standbys;
	$node->crash;
	return;
}

sub notes ($node)
{
	return $node->sql("SELECT string_agg(note, ' ' ORDER BY note) FROM t");
}

1;
