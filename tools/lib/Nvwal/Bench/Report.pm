# The benchmark's table: ratios of rates from the same round, with their spread.

package Nvwal::Bench::Report;

use v5.36;

use POSIX qw(ceil floor);

sub quantile ($fraction, @values)
{
	my @sorted = sort { $a <=> $b } @values;
	my $place = $fraction * $#sorted;
	my ($low, $high) = @sorted[ floor($place), ceil($place) ];

	return $low + ($high - $low) * ($place - floor($place));
}

sub _ratio ($ours, $theirs)
{
	my @ratios = map { $ours->[$_] / $theirs->[$_] } 0 .. $#$ours;

	return sprintf '%.2f [%.2f-%.2f]', map { quantile($_, @ratios) } 0.5, 0.25, 0.75;
}

sub print_table ($results, $modes, $rivals)
{
	my $format = "%-19s %-7s %9s" . ('  %-19s' x @$rivals) . "\n";

	printf "\n$format", 'workload', 'mode', 'commits/s', map { "x $_" } @$rivals;
	for my $result (@$results)
	{
		my $rates = $result->{commits_per_second};

		for my $mode (@$modes)
		{
			printf $format, $result->{workload}, $mode,
			  int quantile(0.5, @{ $rates->{$mode} }),
			  map { _ratio($rates->{$mode}, $rates->{$_}) } @$rivals;
		}
	}
	return;
}

1;
