# The SQL functions by which pg_rewind copies pg_wal see all the flushed WAL.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Test::More;

my $node = Nvwal::Test::Node->primary('primary', Nvwal::Test::Node::no_drainer());
$node->start;

# Commit a message, and return the name of its segment.
sub commit ($text)
{
	return $node->sql("SELECT pg_walfile_name(pg_logical_emit_message(true, 'test', '$text'))");
}

$node->sql('SELECT pg_switch_wal()');
my $segment = commit('listed');
ok(!-e $node->data_dir . "/pg_wal/$segment", 'a segment that is all in the ring has no file');
is($node->sql("SELECT '$segment' IN (SELECT pg_ls_dir('pg_wal/'))"), 't', 'until pg_wal is listed');

commit('to be read');
$node->sql("SELECT pg_read_file('PG_VERSION'), pg_stat_file('pg_wal/000000010000000000000001', true)");
is($node->stat_nvwal('durable > drained'), 't', 'looking at other files drains nothing');
is($node->sql("SELECT position('to be read' IN pg_read_binary_file('pg_wal/$segment', 0, 65536)) > 0"),
	't', 'reading the segment finds the last commit');

done_testing();
