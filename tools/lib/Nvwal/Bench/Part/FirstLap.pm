# The first lap of a new ring.  Every run has a new cluster, so stock has no
# segments to recycle either.

package Nvwal::Bench::Part::FirstLap;

use v5.36;

use List::Util qw(min);

use Nvwal::Bench::Workloads qw(commit_loop SCHEMA);

my $MOST_WAL_PER_COMMIT = 160;
my $CALLS_PER_SECOND = 1000;

sub _renew ($server)
{
	$server->remove;
	return $server->create->start->define(SCHEMA);
}

sub run ($bench)
{
	my @servers = map { $bench->server($_) } $bench->contenders('same medium');
	my $workload = commit_loop('first lap');
	my $lap = ($bench->option('ring-size') << 20) / ($MOST_WAL_PER_COMMIT * $workload->{commits});

	$workload->{transactions} = int min($lap, $CALLS_PER_SECOND * $bench->option('seconds'));
	return $bench->at_least($bench->pgbench($workload, \@servers, before_run => \&_renew),
		'same medium' => 1);
}

1;
