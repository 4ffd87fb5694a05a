# The figures that a result may have: their order, headings and summaries.

package Nvwal::Bench::Metrics;

use v5.36;

use Exporter 'import';
use List::Util qw(max pairkeys);

use Nvwal::Bench::Statistics qw(median);

our @EXPORT_OK = qw(bounds_text heading metrics_of number summary);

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
sub summary ($result, $metric, $contender)
{
	my $rounds = $result->figures($metric)->{$contender};

	return $metric eq 'latency_worst_us' ? max(@$rounds) : median($rounds);
}

sub number ($value)
{
	return sprintf $value >= 100 ? '%.0f' : '%.3g', $value;
}

sub bounds_text ($target)
{
	my ($least, $most) = @$target{qw(at_least at_most)};
	my $text = !defined $most ? ">= $least" : !defined $least ? "<= $most" : "$least to $most";

	return $target->{or_level_with} ? "$text or at $target->{or_level_with}" : $text;
}

1;
