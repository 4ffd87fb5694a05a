# The slowest of very many synchronous commits, under a load that changes every
# second.  A wake-up that is lost shows as a commit that waits for some timer.

package Nvwal::Bench::Part::Stalls;

use v5.36;

use List::Util qw(max shuffle);
use Time::HiRes qw(sleep);

use Nvwal::Bench::Hogs qw(beside_hogs);
use Nvwal::Bench::Pair qw(start_local_pair);
use Nvwal::Bench::Pgbench qw(outcome_of start_pgbench);
use Nvwal::Bench::Workloads qw(inserts);

my $NAME = 'changing load';
my $LONGEST_PAUSE = 0.1;

# Another client's commit would make up for a lost wake-up, so half have one client.
# The random gaps of --rate find the other processes polling, napping and asleep.
my @LOADS = (
	(map { inserts('flat out', $_) } 1, 2, 8, 64),
	{ %{ inserts('with gaps', 1) }, options => ['--rate=2000'] },
	{ %{ inserts('new connections', 4) }, options => ['--connect'] },
	{ %{ inserts('remote_apply', 1) }, synchronous_commit => 'remote_apply' },
	inserts('flat out', 1));

# With --rate, a logged time includes how late the transaction began, which is field 7.
my $SLOWEST = q{awk '$3 - $7 > most { most = $3 - $7 } END { print most + 0 }' "$0".*; rm "$0".*};

# Returns the number of commits, and the microseconds of the slowest.
sub _one_second ($primary, $load)
{
	my $log = $primary->site->{logs} . '/stalls';
	my (undef, $commits) = outcome_of(start_pgbench($primary, $load, 1, '--log', "--log-prefix=$log"));

	return $commits, $primary->host->output([ 'sh', '-ec', $SLOWEST, $log ]);
}

sub _run ($primary, $result, $wanted)
{
	my ($total, @to_come, %slowest) = (0);

	while ($total < $wanted)
	{
		@to_come = shuffle @LOADS if !@to_come;
		my $load = shift @to_come;
		my ($hogs) = shuffle 0, 0, 1, $primary->site->{cores};
		my ($commits, $microseconds) = beside_hogs($primary->host, $hogs, sub { _one_second($primary, $load) });
		my $worst = $slowest{ $hogs ? 'beside CPU hogs' : 'without CPU hogs' } //= { us => 0 };

		%$worst = (us => $microseconds, load => $load->{name}) if $microseconds >= $worst->{us};
		$total += $commits;
		sleep rand $LONGEST_PAUSE;
	}
	$result->note("The slowest commit $_ took $slowest{$_}{us} us ($slowest{$_}{load}).") for sort keys %slowest;
	return commits => $total, latency_worst_us => max(map { $_->{us} } values %slowest);
}

sub run_stalls ($bench)
{
	return if !$bench->wants($NAME);
	my $result = $bench->result($NAME, start_local_pair($bench, $bench->mode));

	return $result->measure(1, sub ($primary) { _run($primary, $result, $bench->option('commits')) });
}

1;
