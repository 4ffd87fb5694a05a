# Latency and private memory must not grow with the ring, or with the WAL that a
# server has written.

package Nvwal::Bench::Part::Flat;

use v5.36;

use Nvwal::Bench::Usage qw(memory_kb);
use Nvwal::Bench::Workloads qw(inserts);

my $FLAT = 1.10;

sub run ($bench)
{
	my $wal = $bench->option('bulk-size');
	my $ring = int($wal / 10);
	my @servers =
	  map { $bench->start($bench->mode, label => $_->[0], ring_mb => $_->[1], warm_up_mb => $_->[2]) }
	  [ 'base', $ring, $wal ], [ '10x ring', 10 * $ring, $wal ], [ '10x WAL', $ring, 10 * $wal ];
	my $result =
	  $bench->pgbench(inserts('growth', 1), \@servers, latency_rounds => $bench->option('rounds'));

	# The session that wrote the WAL is still there, and is counted.
	$result->measure(1, \&memory_kb, what => 'memory round');
	for my $grown ('10x ring', '10x WAL')
	{
		$result->target($_, $grown, 'base', at_most => $FLAT) for qw(latency_p50_us private_kb);
	}
	return $result->note("The base has a ring of $ring MB, and has written $wal MB of WAL.");
}

1;
