# The parts that measure small commits which are replicated.

package Nvwal::Bench::Part::Standby;

use v5.36;

use Time::HiRes qw(sleep);

use Nvwal::Bench::Contenders qw(contender);
use Nvwal::Bench::Limit qw(hold_to_limit measure_with_limit);
use Nvwal::Bench::Metrics qw(quantiles);
use Nvwal::Bench::Pair qw(start_pair);
use Nvwal::Bench::Pgbench qw(outcome_of start_pgbench tidy_up);
use Nvwal::Bench::Workloads qw(commit_loop inserts);

# Commits with a standby.  Both nodes are of the contender's kind.

# Each workload's least ratio to the release, and to stock.  Stock runs only where it
# has a target.  A turn lasts until its last call ends, so the loop's calls are short.
my @SYNCHRONOUS = (
	{ %{ commit_loop('standby loop', 250) }, release => 4 },
	{
		%{ inserts('standby', 1) },
		release => 3,
		holds_p99 => 1,
		stock => [ disk => 2.5 ],
		stock_note => "With one client, stock's stalls make the ratio to same medium meaningless."
	},
	{ %{ inserts('standby', 8) }, release => 1.5, holds_p99 => 1, stock => [ disk => 2.5, 'same medium' => 1.10 ] },
	{ %{ inserts('standby', 64) }, release => 1.15, holds_p99 => 1 },
	{ %{ inserts('remote_apply', 1) }, release => 2, synchronous_commit => 'remote_apply' });

# Each turn is charged with the wait for its replay, so the turns are few and long.
my %UNTIL_REPLAYED = (await_replay => 1, turns => 4);
my @ASYNCHRONOUS = (
	{ %{ commit_loop('asynchronous loop') }, %UNTIL_REPLAYED, alone => 0.9 },
	{ %{ inserts('asynchronous', 8) }, %UNTIL_REPLAYED, alone => 0.85 });

my $MOST_LAG_MS = 10;

# Unlogged tables are not replicated, a DAX device holds only one ring, and the
# lab's machines do not have the release.
sub _contenders ($bench)
{
	my $one_ring = grep { $_->{devdax} } $bench->pair;

	return grep { $_ ne 'unlogged' && !($one_ring && contender($_)->{ring} && $_ ne $bench->mode) }
	  grep { $_ ne 'release' || !$bench->option('machines') }
	  $bench->contenders_with_release(undef, 'disk', 'same medium');
}

# What the servers say that they use, whatever was asked for.
sub _in_use ($primary)
{
	my $stream = $primary->connection('send');

	return sprintf 'nvwal streams over %s, from a ring that is %s to one that is %s; stock over tcp.',
	  join(' ', $stream->{transport}, $stream->{rdma_method} // ()),
	  map { $_->stat_nvwal('medium') } $primary->with_standby;
}

# The round trip is timed on loopback, so other machines have no limit.
sub _synchronous ($bench, $workload, $pairs, $alone)
{
	my @servers = grep { $_->has_ring || $workload->{stock} } @$pairs;
	my $result =
	  $bench->option('machines')
	  ? $bench->pgbench($workload, \@servers)
	  : measure_with_limit($bench, $workload, [ @servers, $alone ], $bench->mode);

	$result->note($workload->{stock_note}) if $workload->{stock_note} && $result->has('same medium');
	$bench->at_least($result, @{ $workload->{stock} // [] });
	$bench->against_release($result, commits_per_second => (at_least => $workload->{release}));
	$bench->against_release($result, latency_p99_us => (at_most => 1)) if $workload->{holds_p99};
	return hold_to_limit($result, $bench->mode);
}

# While commits never cease, the lag is the age of the last one that was replayed.
sub _replay_lag ($primary, $workload, $seconds)
{
	my ($standby) = $primary->standbys or return;
	my $before = $primary->sql('SELECT now()');
	my $job = start_pgbench($primary, $workload, $seconds + 1);
	my (@lags, %lag);

	$standby->wait_until("pg_last_xact_replay_timestamp() > '$before'");
	while ($job->is_running)
	{
		push @lags,
		  $standby->sql('SELECT 1000 * extract(epoch FROM clock_timestamp() - pg_last_xact_replay_timestamp())');
		sleep 0.01;
	}
	outcome_of($job);
	tidy_up($primary, $workload);

	# The last look may have come after the last commit.
	pop @lags if @lags > 1;
	@lag{qw(replay_lag_ms replay_lag_p99_ms)} = quantiles(\@lags, 0.5, 0.99);
	return %lag;
}

sub _asynchronous ($bench, $workload, $servers)
{
	return $bench->pgbench($workload, $servers, latency_rounds => 0)->measure(
		$bench->latency_rounds($bench->option('rounds')),
		sub ($server) { _replay_lag($server, $workload, $bench->option('seconds')) },
		what => 'lag round')
	  ->target(commits_per_second => $bench->mode, 'no standby', at_least => $workload->{alone})
	  ->target_below(replay_lag_ms => $bench->mode, "$MOST_LAG_MS ms", $MOST_LAG_MS);
}

sub _wanted ($bench, @workloads)
{
	return grep { $bench->wants($_->{name}) } @workloads;
}

sub run_standby ($bench)
{
	my @synchronous = _wanted($bench, @SYNCHRONOUS);
	my @asynchronous = $bench->option('machines') ? () : _wanted($bench, @ASYNCHRONOUS);
	return if !@synchronous && !@asynchronous;

	my $needs_stock = grep { $_->{stock} } @synchronous;
	my @pairs = map { start_pair($bench, $_) } grep { $needs_stock || contender($_)->{ring} } _contenders($bench);
	my @with_rings = grep { $_->has_ring } @pairs;
	my ($ours) = grep { $_->label eq $bench->mode } @pairs;
	my $alone = $bench->option('machines') ? undef : $bench->start($bench->mode, label => 'no standby');
	my @results = map { _synchronous($bench, $_, \@pairs, $alone) } @synchronous;

	$_->wait_for_standbys_as('', 'async') for @asynchronous ? @with_rings : ();
	push @results, map { _asynchronous($bench, $_, [ @with_rings, $alone ]) } @asynchronous;
	return map { $_->note(_in_use($ours)) } @results;
}

# Commits that wait for a replica which holds only WAL.  The primaries of "ring"
# and "pg_receivewal" are alike, so that only their replicas differ.

my @REPLICA = ({ %{ inserts('replica', 1) }, stock => 4 }, { %{ inserts('replica', 8) }, stock => 2.5 });

# $replica lends its name, its directory and its ring to the program.
sub _start_receivewal ($bench, $label, $contender, $program, @options)
{
	my $primary = $bench->start_source($contender eq 'release' ? 'release' : $bench->mode, $bench->site, label => $label)
	  ->warm_up($bench->option('ring-size'));
	my $replica = $bench->server($contender, label => $label, role => 'replica');

	$primary->host->output([ 'mkdir', $replica->data_dir ]);
	$primary->host->start(
		[
			'sh', '-c', 'exec "$@" >"$0" 2>&1', $replica->logfile,
			$replica->program($program), @options, $replica->wal_options,
			'--no-loop',
			'--directory=' . $replica->data_dir,
			'--dbname=' . $primary->replication_connstr($replica->name)
		]);
	$primary->make_synchronous($replica);
	return $primary;
}

sub run_receivewal ($bench)
{
	my @workloads = _wanted($bench, @REPLICA) or return;
	my @servers = (
		_start_receivewal($bench, 'pg_receivewal', 'disk', 'pg_receivewal', '--synchronous'),
		(map { _start_receivewal($bench, $_, $_, 'nvwal-receivewal') }
			  grep { $_ eq 'release' } $bench->contenders_with_release(undef)),
		_start_receivewal($bench, 'ring', $bench->mode, 'nvwal-receivewal'),
		$bench->start($bench->mode, label => 'no standby'));
	my @results = map {
		my $result = measure_with_limit($bench, $_, \@servers, 'ring');

		$result->target(commits_per_second => 'ring', 'pg_receivewal', at_least => $_->{stock});
		hold_to_limit($result, 'ring')->note("The CPU is the primary's alone.");
	} @workloads;

	# The replicas end with their primaries, and so before their directories do.
	$_->stop for @servers;
	return @results;
}

1;
