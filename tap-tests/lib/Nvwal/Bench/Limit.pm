# The limit of a synchronous commit: a commit that waits for no standby, and a
# bare round trip.  Both are measured in the same rounds as the commit itself.

package Nvwal::Bench::Limit;

use v5.36;

use Exporter 'import';

use Nvwal::Bench::Metrics qw(median);

our @EXPORT_OK = qw(hold_to_limit measure_with_limit);

my $GOAL = 0.8;

# With one client, a commit's time is the inverse of the rate.
sub _breakdown ($result, $round_trips, @contenders)
{
	my $rates = $result->figures('commits_per_second');
	my ($local, $trip) = (1e6 / median($rates->{'no standby'}), median($round_trips));

	return {
		map {
			$_ => {
				local_commit => $local,
				round_trip => $trip,
				the_rest => 1e6 / median($rates->{$_}) - $local - $trip
			}
		} grep { $result->has($_) } @contenders
	};
}

# Runs pgbench on $servers, one of which is "no standby", and adds the contender
# "limit".  The time of $ours and of the release is broken down.
sub measure_with_limit ($bench, $workload, $servers, $ours)
{
	my $clients = $workload->{clients};
	my @trips;
	my $time_a_trip = sub { push @trips, 0 + $bench->site->host->output(["$ENV{NVWAL_TEST_PROGRAMS}/round_trip"]) };
	my $result = $bench->pgbench($workload, $servers, prepare => $time_a_trip);
	my $local = $result->figures('commits_per_second')->{'no standby'};

	# The latency rounds come last, and have no rate to go with their round trips.
	splice @trips, scalar @$local;

	# Each client's commit takes one round trip longer than without a standby.
	my @limits = map { $clients / ($clients / $local->[$_] + $trips[$_] / 1e6) } 0 .. $#trips;

	$result->set_breakdown(_breakdown($result, \@trips, 'release', $ours)) if $clients == 1;
	return $result->derive(limit => (commits_per_second => \@limits, round_trip_us => \@trips));
}

sub hold_to_limit ($result, $ours)
{
	return $result if !$result->has('limit');
	return $result->target(commits_per_second => $ours, 'limit', at_least => $GOAL);
}

1;
