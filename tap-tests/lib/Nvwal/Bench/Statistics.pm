# Quantiles, and ratios of figures from the same round.

package Nvwal::Bench::Statistics;

use v5.36;

use Exporter 'import';
use POSIX qw(ceil floor);

our @EXPORT_OK = qw(median paired_ratio quantiles);

sub quantiles ($values, @fractions)
{
	my @sorted = sort { $a <=> $b } @$values;

	return map { _at($_ * $#sorted, \@sorted) } @fractions;
}

sub _at ($place, $sorted)
{
	my ($low, $high) = @$sorted[ floor($place), ceil($place) ];

	return $low + ($high - $low) * ($place - floor($place));
}

sub median ($values)
{
	return (quantiles($values, 0.5))[0];
}

# Returns { median, q1, q3 }.
sub paired_ratio ($ours, $theirs)
{
	my %ratio;

	@ratio{qw(median q1 q3)} =
	  quantiles([ map { $ours->[$_] / $theirs->[$_] } 0 .. $#$ours ], 0.5, 0.25, 0.75);
	return \%ratio;
}

1;
