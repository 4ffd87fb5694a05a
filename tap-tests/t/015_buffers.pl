# Where the WAL buffers lie: in the ring in direct mode, and in staged mode in huge
# pages or the main shared memory.  Commits survive in each place.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $STAGED = Nvwal::Test::Node::mode() eq 'staged';
my $BUFFERS_KB = 4096;
my $PR_SET_THP_DISABLE = 41;
my $DECLINED = qr/could not put the WAL buffers in transparent huge pages/;

# An odd size, which is rounded up to whole huge pages
my $node = Nvwal::Test::Node->primary('primary', wal_buffers => '3MB', logging_collector => 'on',
	restart_after_crash => 'on');

# How many kB a process has in huge pages, for each mapping of the buffers' size.
sub own_buffers ($pid)
{
	return [ slurp_file("/proc/$pid/smaps") =~
		  m{/dev/zero \(deleted\)\nSize: +$BUFFERS_KB kB.*?^ShmemPmdMapped: +(\d+)}msg ];
}

sub logger ()
{
	return grep { (eval { slurp_file("/proc/$_/cmdline") } // '') =~ /logger/ }
	  Nvwal::Test::Node::children_of($node->postmaster_pid);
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

# Does the ring hold WAL that has only been inserted?  Another process may flush it
# before we have looked, and then we try again.
sub inserts_into_ring ()
{
	my $session = $node->background_psql('postgres');
	my ($tries, $end, $found) = (0);

	$session->query_safe('BEGIN');
	do
	{
		my $words = 'not flushed, try ' . ++$tries . '.';

		# A page header may fall into one copy.
		$end = $session->query_safe("SELECT pg_logical_emit_message(false, '', repeat('$words', 2))");
		$found = index(slurp_file($node->ring), $words) >= 0;
	} until $node->stat_nvwal("durable < '$end'") eq 't';
	$session->quit;
	return $found;
}

$node->start;
is(inserts_into_ring(), !$STAGED, 'only direct mode puts WAL in the ring before it is flushed');
SKIP:
{
	# The ring is the witness that a refusal is the kernel's fault, and not ours.
	my $ring = $node->ring;
	my ($ring_kb) = slurp_file('/proc/' . $node->postmaster_pid . '/smaps') =~ /\Q$ring\E\n.*?^ShmemPmdMapped: +(\d+)/ms;

	skip 'the kernel has no transparent huge pages to give', 4 if !$ring_kb && $node->log_contains($DECLINED);
	skip 'the main shared memory has huge pages', 4 if $node->sql('SHOW huge_pages_status') eq 'on';

	my $expected = $STAGED ? [$BUFFERS_KB] : [];
	my $session = $node->background_psql('postgres');

	$session->query_safe("SELECT pg_logical_emit_message(true, '', repeat('x', 1024 * $BUFFERS_KB))");
	is_deeply(own_buffers($session->query_safe('SELECT pg_backend_pid()')),
		$expected, 'only staged mode has a session write its WAL to huge pages of their own');
	$session->quit;
	survives_crash('by default');
	is_deeply(own_buffers($node->postmaster_pid), $expected, 'the old buffers are given back');
	is_deeply([ map { own_buffers($_) } logger() ], [ [] ], 'by the logging collector too');
}

$node->configure(huge_pages => 'off')->restart;
is_deeply(own_buffers($node->postmaster_pid), [], 'huge_pages = off leaves them in the main shared memory');
survives_crash('huge_pages = off');

$node->configure(huge_pages => 'try', nvwal_path => '')->restart;
is_deeply(own_buffers($node->postmaster_pid), [], 'and so does a server without a ring');

# A process can renounce transparent huge pages, for its children too.
SKIP:
{
	require 'syscall.ph';    ## no critic (RequireBarewordIncludes)
	syscall(SYS_prctl(), $PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0 or die "prctl: $!\n";

	my $offset = -s $node->logfile;
	$node->use_ring->restart;
	skip 'the main shared memory has huge pages', 3 if $node->sql('SHOW huge_pages_status') eq 'on';
	is(!!$node->log_contains($DECLINED, $offset), $STAGED,
		$STAGED ? 'a refusal by the kernel is logged' : 'direct mode asks the kernel for none');
	is_deeply(own_buffers($node->postmaster_pid), [], 'and leaves no mapping');
	survives_crash('after a refusal');
}
$node->stop;

done_testing();
