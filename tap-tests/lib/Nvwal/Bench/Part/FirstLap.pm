# The first lap of a new ring.  Every round has a new cluster, so stock has no
# segments to recycle either.

package Nvwal::Bench::Part::FirstLap;

use v5.36;

use List::Util qw(max);

use Nvwal::Bench::Workloads qw(commit_loop SCHEMA);

# A second of the procedure writes less than this.
my $MOST_MB_PER_SECOND = 100;

sub _renew (@servers)
{
	for my $server (@servers)
	{
		$server->remove;
		$server->create->start->define(SCHEMA);
	}
	return;
}

sub run ($bench)
{
	my $ring_mb = max($bench->option('ring-size'), $MOST_MB_PER_SECOND * $bench->option('seconds'));
	my @servers = map { $bench->server($_, ring_mb => $ring_mb) } $bench->contenders('same medium');

	return $bench->at_least(
		$bench->pgbench(commit_loop('first lap'), \@servers, prepare => sub { _renew(@servers) }),
		'same medium' => 1);
}

1;
