# One run of pgbench against one server.
#
# Logging a transaction costs the same for everyone, which is a greater share of
# a faster contender's time.  So a run gives rates or latencies, never both.

package Nvwal::Bench::Pgbench;

use v5.36;

use Exporter 'import';
use List::Util qw(max min);

use Nvwal::Bench::Statistics qw(quantiles);
use Nvwal::Bench::Usage qw(cpu_seconds);

our @EXPORT_OK = qw(latencies rate_of start_pgbench throughput);

sub start_pgbench ($server, $workload, $seconds, @options)
{
	my $threads = min($workload->{clients}, max(1, int($server->site->{cores} / 2)));

	return $server->host->start(
		[
			qw(pgbench --no-vacuum --protocol=prepared),
			"--client=$workload->{clients}",
			"--jobs=$threads",
			$workload->{transactions} ? "--transactions=$workload->{transactions}" : "--time=$seconds",
			$workload->{script} ? '--file=-' : (),
			@{ $workload->{options} // [] },
			@options, $server->connstr
		],
		stdin => $workload->{script});
}

# Waits for a run, and returns its transactions per second and their number.
sub _outcome ($job)
{
	my $output = $job->output;
	my ($count) = $output =~ /^number of transactions actually processed: (\d+)/m;
	my ($rate) = $output =~ /^tps = ([\d.]+)/m;

	die "pgbench finished no transaction; try more --seconds:\n$output\n" if !$count || !$rate;
	return 0 + $rate, $count;
}

sub rate_of ($job)
{
	return (_outcome($job))[0];
}

sub _settle ($server, $workload)
{
	return $server->settle($workload->{tidy_up} // 'TRUNCATE t');
}

# The CPU time runs to the end of the checkpoint, so that work which a contender
# puts off, such as the drain, is counted.
sub throughput ($server, $workload, $seconds)
{
	my $commits = $workload->{commits} // 1;
	my $cpu = cpu_seconds($server);
	my ($rate, $count) = _outcome(start_pgbench($server, $workload, $seconds));

	_settle($server, $workload);
	return
	  commits_per_second => $commits * $rate,
	  cpu_us_per_commit => 1e6 * (cpu_seconds($server) - $cpu) / ($commits * $count);
}

# Every transaction is logged, to tmpfs, where it cannot delay anyone's fsync.
sub latencies ($server, $workload, $seconds)
{
	my $log = $server->site->{logs} . '/latency';
	my %latency;

	_outcome(start_pgbench($server, $workload, $seconds, '--log', "--log-prefix=$log"));
	my $times =
	  $server->host->output([ 'sh', '-ec', 'cut -d " " -f 3 "$0".*; rm "$0".*', $log ]);
	_settle($server, $workload);
	@latency{qw(latency_p50_us latency_p99_us latency_worst_us)} =
	  quantiles([ split ' ', $times ], 0.5, 0.99, 1);
	return %latency;
}

1;
