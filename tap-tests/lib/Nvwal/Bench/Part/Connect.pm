# A new connection for each transaction, so that no backend has touched the ring.

package Nvwal::Bench::Part::Connect;

use v5.36;

use Nvwal::Bench::Workloads qw(inserts);

sub run ($bench)
{
	my @servers = map { $bench->start($_) } $bench->contenders('same medium');
	my $workload = { %{ inserts('new connections', 1) }, options => ['--connect'] };
	my $result = $bench->pgbench($workload, \@servers, rounds => 2 * $bench->option('rounds'));

	return $bench->at_least($result, 'same medium' => 1);
}

1;
