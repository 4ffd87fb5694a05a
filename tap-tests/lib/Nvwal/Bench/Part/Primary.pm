# One-row commits on a server alone.

package Nvwal::Bench::Part::Primary;

use v5.36;

use Nvwal::Bench::Contenders qw(SIX);
use Nvwal::Bench::Workloads qw(commit_loop inserts);

sub run ($bench)
{
	my @servers = map { $bench->start($_) } $bench->contenders_with_release('ceiling', SIX);
	my @inserts = (
		(map { inserts('pgbench', $_) } 1, 8),
		(map { inserts('pgbench 328 B', $_, 328) } $bench->option('full') ? 1 : (), 8));
	my @results = $bench->at_least(
		$bench->pgbench(commit_loop('procedure loop'), \@servers),
		'same medium' => 1.4,
		ceiling => 0.92);

	for my $workload (@inserts)
	{
		push @results,
		  $bench->at_least(
			$bench->pgbench($workload, \@servers),
			'same medium' => 1.10,
			ceiling => 0.95,
			disk => 3);
	}
	return map { $bench->holds_speed($_) } @results;
}

1;
