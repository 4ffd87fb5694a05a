# One run of pgbench against one server.
#
# Logging a transaction costs the same for everyone, which is a greater share of
# a faster contender's time.  So a run gives rates or latencies, never both.

package Nvwal::Bench::Pgbench;

use v5.36;

use Exporter 'import';
use List::Util qw(max min);

use Nvwal::Bench::Statistics qw(quantiles);

our @EXPORT_OK = qw(latencies outcome_of rate_of start_pgbench tidy_up);

sub start_pgbench ($server, $workload, $seconds, @options)
{
	my $threads = min($workload->{clients}, max(1, int($server->site->{cores} / 2)));

	return $server->host->start(
		[
			qw(pgbench --no-vacuum --protocol=prepared),
			"--client=$workload->{clients}",
			"--jobs=$threads",
			"--time=$seconds",
			$workload->{script} ? '--file=-' : (),
			@{ $workload->{options} // [] },
			@options, $server->connstr . ' application_name=pgbench'
		],
		stdin => $workload->{script});
}

# Waits for a run, and returns its transactions per second and their number.
sub outcome_of ($job)
{
	my $output = $job->output;
	my ($count) = $output =~ /^number of transactions actually processed: (\d+)/m;
	my ($rate) = $output =~ /^tps = ([\d.]+)/m;

	die "pgbench finished no transaction; try more --seconds:\n$output\n" if !$count || !$rate;
	return 0 + $rate, $count;
}

sub rate_of ($job)
{
	return (outcome_of($job))[0];
}

sub tidy_up ($server, $workload)
{
	return $server->settle($workload->{tidy_up} // 'TRUNCATE t');
}

# Every transaction is logged, to tmpfs, where it cannot delay anyone's fsync.
sub latencies ($server, $workload, $seconds)
{
	my $log = $server->site->{logs} . '/latency';
	my %latency;

	outcome_of(start_pgbench($server, $workload, $seconds, '--log', "--log-prefix=$log"));
	my $times =
	  $server->host->output([ 'sh', '-ec', 'cut -d " " -f 3 "$0".*; rm "$0".*', $log ]);
	tidy_up($server, $workload);
	@latency{qw(latency_p50_us latency_p99_us latency_worst_us)} =
	  quantiles([ split ' ', $times ], 0.5, 0.99, 1);
	return %latency;
}

1;
