# Where staged mode's WAL buffers lie, and that commits survive in either place.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $BUFFERS_KB = 4096;

# An odd size, which is rounded up to whole huge pages
my $node = Nvwal::Test::Node->primary('primary', wal_buffers => '3MB', logging_collector => 'on',
	restart_after_crash => 'on');

# How many kB are in huge pages, for each of a process's mappings that $pattern matches.
sub huge_kb ($pid, $pattern)
{
	return [ slurp_file("/proc/$pid/smaps") =~ /$pattern.*?^ShmemPmdMapped: +(\d+)/msg ];
}

sub own_buffers ($pid)
{
	return huge_kb($pid, qr{/dev/zero \(deleted\)\nSize: +$BUFFERS_KB kB});
}

sub postmaster () { return 0 + (slurp_file($node->data_dir . '/postmaster.pid') =~ /\A(\d+)/)[0]; }

sub logger ()
{
	my $parent = postmaster();

	return grep { (eval { slurp_file("/proc/$_/cmdline") } // '') =~ /logger/ } split ' ',
	  slurp_file("/proc/$parent/task/$parent/children");
}

# Goes round the buffers, and then has the postmaster make shared memory anew.
sub survives_crash ($name)
{
	my $checkpointer = $node->sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");

	$node->sql('DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT generate_series(1, 100000) n');
	kill KILL => $checkpointer;
	$node->wait_until("pid <> $checkpointer FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
	return is($node->sql('SELECT sum(n) FROM t'), 5000050000, "$name: a commit survives a crash");
}

$node->start;
SKIP:
{
	my $ring = $node->ring;

	skip 'this kernel gives shared memory no transparent huge pages', 4
	  if !huge_kb(postmaster(), qr/\Q$ring\E\n/)->[0];
	skip 'the main shared memory has huge pages', 4 if $node->sql('SHOW huge_pages_status') eq 'on';

	my $expected = Nvwal::Test::Node::mode() eq 'staged' ? [$BUFFERS_KB] : [];
	is_deeply(own_buffers(postmaster()), $expected, 'only staged mode has buffers in huge pages');
	survives_crash('by default');
	is_deeply(own_buffers(postmaster()), $expected, 'the old buffers are given back');
	is_deeply([ map { own_buffers($_) } logger() ], [ [] ], 'by the logging collector too');
}

$node->configure(huge_pages => 'off')->restart;
is_deeply(own_buffers(postmaster()), [], 'huge_pages = off leaves them in the main shared memory');
survives_crash('huge_pages = off');

$node->configure(huge_pages => 'try', nvwal_path => '')->restart;
is_deeply(own_buffers(postmaster()), [], 'and so does a server without a ring');
$node->stop;

done_testing();
