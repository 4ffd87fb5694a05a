# The figures that a result may have: their order, headings, quantiles and ratios.

package Nvwal::Bench::Metrics;

use v5.36;

use Exporter 'import';
use List::Util qw(max pairkeys);
use POSIX qw(ceil floor);

our @EXPORT_OK = qw(bounds_text heading median metrics_of number paired_ratio quantiles summary);

my @HEADINGS = (
	commits_per_second => 'commits/s',
	commits_per_second_before => 'commits/s before',
	commits_per_second_after => 'commits/s after',
	loads_per_second => 'loads/s',
	seconds => 'seconds',
	seconds_less_write => 'seconds less one write',
	instructions_per_commit => 'instructions/commit',
	latency_p50_us => 'p50 us',
	latency_p99_us => 'p99 us',
	latency_worst_us => 'worst us',
	cpu_us_per_commit => 'CPU us/commit',
	cpu_percent => 'CPU % of a core',
	round_trip_us => 'round trip us',
	replay_lag_ms => 'replay lag ms',
	replay_lag_p99_ms => 'p99 lag ms',
	commits => 'commits',
	evictions_per_commit => 'evictions/commit',
	dirty_evictions_per_commit => 'dirty evictions/commit',
	wal_bytes => 'WAL bytes',
	undrained_bytes => 'undrained bytes',
	private_kb => 'private kB',
	page_tables_kb => 'page tables kB');
my %HEADINGS = @HEADINGS;

sub heading ($metric) { return $HEADINGS{$metric}; }

# The first is the one that the result is about.
sub metrics_of ($result)
{
	return grep { $result->figures($_) } pairkeys @HEADINGS;
}

# The median of the rounds, except that the worst latency is the worst of all.
# It is undef for a contender that has no such figure.
sub summary ($result, $metric, $contender)
{
	my $rounds = $result->figures($metric)->{$contender};

	return !$rounds ? undef : $metric eq 'latency_worst_us' ? max(@$rounds) : median($rounds);
}

sub number ($value)
{
	return '-' if !defined $value;
	return sprintf $value >= 100 ? '%.0f' : '%.3g', $value;
}

sub bounds_text ($target)
{
	my ($least, $most) = @$target{qw(at_least at_most)};
	my $text = !defined $most ? ">= $least" : !defined $least ? "<= $most" : "$least to $most";

	return $target->{or_level_with} ? "$text or at $target->{or_level_with}" : $text;
}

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
