# A new connection for each transaction, so that no backend has touched the ring.

package Nvwal::Bench::Part::Connect;

use v5.36;

use Nvwal::Bench::Workloads qw(inserts);

sub run ($bench)
{
	my @servers = map { $bench->start($_) } $bench->contenders('same medium');
	my $workload = { %{ inserts('new connections', 1) }, options => ['--connect'] };

	return $bench->at_least($bench->pgbench($workload, \@servers), 'same medium' => 1);
}

1;
