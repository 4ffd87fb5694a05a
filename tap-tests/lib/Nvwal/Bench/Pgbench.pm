# Runs of pgbench, and what they cost the server.
#
# Logging a transaction costs the same for everyone, which is a greater share of
# a faster contender's time.  So a run gives rates or latencies, never both.

package Nvwal::Bench::Pgbench;

use v5.36;

use Exporter 'import';
use List::Util qw(max min shuffle sum0);
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC sleep);

use Nvwal::Bench::Metrics qw(quantiles);
use Nvwal::Wait qw(time_limit);

our @EXPORT_OK =
  qw(latencies memory_kb nanoseconds_since outcome_of pids_of rate_of rates_in_turns run_times start_pgbench tidy_up);

sub start_pgbench ($server, $workload, $seconds, @options)
{
	my $threads = min($workload->{clients}, max(1, int($server->site->{cores} / 2)));
	my $level = $workload->{synchronous_commit};
	my $session = ' application_name=pgbench' . ($level ? " options=--synchronous_commit=$level" : '');

	return $server->host->start(
		[
			@{ $workload->{launcher} // [] },
			qw(pgbench --no-vacuum --protocol=prepared),
			"--client=$workload->{clients}",
			"--jobs=$threads",
			"--time=$seconds",
			$workload->{script} ? '--file=-' : (),
			@{ $workload->{options} // [] },
			@options, $server->connstr . $session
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

# What a server's processes have used, from /proc on its host.

my $TICKS_PER_SECOND = 100;    # USER_HZ

# The postmaster and its children, each as { pid, parent, ticks }.  A child's
# time moves to the postmaster when it is reaped, so a listing during which that
# happened is taken again.
sub _processes ($server)
{
	my $postmaster = $server->postmaster_pid;
	my $own = "/proc/$postmaster/stat";
	my ($before, $after, @all);

	do
	{
		($before, @all) = map { _parse($_) } split /\n/,
		  $server->host->output("cat $own; cat /proc/[0-9]*/stat 2>/dev/null || :; cat $own");
		$after = pop @all;
	} until $before->{ticks} == $after->{ticks};
	return $after, grep { $_->{parent} == $postmaster } @all;
}

sub _parse ($line)
{
	my ($pid, $rest) = $line =~ /\A(\d+) \(.*\) (.*)/ or return;
	my @fields = split ' ', $rest;

	return { pid => $pid, parent => $fields[1], ticks => sum0 @fields[ 11 .. 14 ] };
}

# The session in which the benchmark watches the server is left out.
sub _ticks ($server)
{
	my $watcher = $server->sql('SELECT pg_backend_pid()');

	return sum0 map { $_->{ticks} } grep { $_->{pid} != $watcher } _processes($server);
}

# User and system time, that of ended backends and of the standby included.
sub cpu_seconds ($server)
{
	return sum0(map { _ticks($_) } $server->with_standby) / $TICKS_PER_SECOND;
}

sub pids_of ($server)
{
	return map { $_->{pid} } _processes($server);
}

sub _run_times ($server)
{
	my $watcher = $server->sql('SELECT pg_backend_pid()');
	my @files = map { "/proc/$_/schedstat" } grep { $_ != $watcher } pids_of($server);
	my %times = $server->host->run([ qw(grep -H .), @files ])->{stdout} =~ m{^/proc/(\d+)/schedstat:(\d+)}mg;

	die "the kernel has no /proc/PID/schedstat\n" if !%times;
	return map { $server->name . " $_" => $times{$_} } keys %times;
}

# Ticks are too coarse for a light load.  These are nanoseconds for each process of
# the server and its standbys, but only for those that are alive.
sub run_times ($server)
{
	return { map { _run_times($_) } $server->with_standby };
}

# From the run times $first to the last of @later that has each process.
sub nanoseconds_since ($first, @later)
{
	my %last = map { %$_ } @later;

	return sum0 map { $last{$_} - ($first->{$_} // 0) } keys %last;
}

sub memory_kb ($server)
{
	my $status =
	  $server->host->run([ 'cat', map { "/proc/$_->{pid}/status" } _processes($server) ])->{stdout};

	return
	  private_kb => sum0($status =~ /^RssAnon:\s*(\d+)/mg),
	  page_tables_kb => sum0($status =~ /^VmPTE:\s*(\d+)/mg);
}

# One round of commit rates, in which the contenders take short turns.
#
# A machine's speed changes from one second to the next.  So each contender's
# pgbench lives for the whole round, and is stopped while it is another's turn.
# So are its background processes, whose work would otherwise slow the others.
#
# A walsender and a walreceiver are left running.  They poll or nap for a millisecond
# at most after the last commit, which is less than it takes to change turns.  To stop
# them in a poll would teach them that polling does not pay.

my $TURNS = 16;

sub _now () { return clock_gettime(CLOCK_MONOTONIC); }

# Waits until so many of pgbench's backends are as $condition says.
sub _await_backends ($run, $count, $condition)
{
	my $deadline = _now() + time_limit();

	while ($run->{server}->sql(
			"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench' AND $condition")
		!= $count)
	{
		$run->{job}->output if !$run->{job}->is_running;
		die "\"${\$run->{server}->label}\" never had $count clients with $condition\n"
		  if _now() > $deadline;
		sleep 0.001;
	}
	return;
}

sub _background_pids ($server)
{
	return split ' ',
	  $server->sql('SELECT pid FROM pg_stat_activity WHERE backend_type IN '
		  . q{('background writer', 'walwriter', 'nvwal drainer', 'startup')});
}

sub _signal_background ($run, $signal)
{
	$_->{server}->signal($signal, "@{ $_->{pids} }") for @{ $run->{background} };
	return;
}

sub _await_replay ($primary)
{
	my $end = $primary->wal_position;
	my $deadline = _now() + time_limit();

	for my $standby ($primary->standbys)
	{
		while ($standby->sql("SELECT pg_last_wal_replay_lsn() - '0/0' < $end") eq 't')
		{
			die "\"${\$primary->label}\" did not finish its replay\n" if _now() > $deadline;
			sleep 0.0005;
		}
	}
	return;
}

# What the server still has in hand belongs to this turn, unless it is waiting
# for a client that is now stopped, or for a walsender that has missed its wake-up.
# A procedure that waits for its standby has more commits to come, so it is awaited.
sub _end_turn ($run)
{
	my $workload = $run->{workload};
	my $excused = q{'ClientRead', 'transactionid', 'tuple'} . ($workload->{commits} ? '' : q{, 'SyncRep'});

	$run->{job}->signal('STOP');
	_await_backends($run, 0, "state = 'active' AND coalesce(wait_event, '') NOT IN ($excused)");
	_await_replay($run->{server}) if $workload->{await_replay};
	$run->{stopped_at} = _now();
	_signal_background($run, 'STOP');
	return;
}

sub _begin_turn ($run)
{
	_signal_background($run, 'CONT');
	$run->{stopped_for} += _now() - $run->{stopped_at};
	$run->{job}->signal('CONT');
	return;
}

sub _counters ($server, $workload)
{
	my $queries = $workload->{counters} // {};

	return map { $_ => $server->sql($queries->{$_}) } keys %$queries;
}

# pgbench's clock starts once all its clients are connected.
sub _start ($server, $workload)
{
	my $run = { server => $server, workload => $workload, cpu => cpu_seconds($server), stopped_for => 0 };

	$run->{run_times} = [ run_times($server) ] if $workload->{exact_cpu};
	$run->{counters} = { _counters($server, $workload) };
	$run->{background} =
	  [ map { +{ server => $_, pids => [ _background_pids($_) ] } } $server->with_standby ];
	$run->{job} = start_pgbench($server, $workload, 24 * 3600);
	_await_backends($run, $workload->{clients}, "query <> ''");
	_end_turn($run);
	return $run;
}

# The alarm is how pgbench learns that its time is up.
sub _finish ($run)
{
	# The clients' backends take their run times with them when they end.
	if ($run->{run_times})
	{
		_end_turn($run);
		push @{ $run->{run_times} }, run_times($run->{server});
		_begin_turn($run);
	}
	$run->{job}->signal('ALRM');
	my ($rate, $count) = outcome_of($run->{job});
	my $ended_at = _now();

	if ($run->{workload}{await_replay})
	{
		_await_replay($run->{server});
		$run->{stopped_for} -= _now() - $ended_at;
	}
	@$run{qw(transactions seconds)} = ($count, $count / $rate - $run->{stopped_for});
	_signal_background($run, 'STOP');
	return;
}

# The CPU time runs to the end of the checkpoint, so that work which a contender
# puts off, such as the drain, is counted.
sub _figures ($run, $workload)
{
	my $commits = $run->{transactions} * ($workload->{commits} // 1);

	_signal_background($run, 'CONT');

	# A backend reports the last of its statistics as it exits.
	_await_backends($run, 0, 'true');
	my %total = _counters($run->{server}, $workload);

	tidy_up($run->{server}, $workload);
	my $cpu =
	  $run->{run_times}
	  ? nanoseconds_since(@{ $run->{run_times} }, run_times($run->{server})) / 1e9
	  : cpu_seconds($run->{server}) - $run->{cpu};

	return {
		(map { $_ => ($total{$_} - $run->{counters}{$_}) / $commits } keys %total),
		commits_per_second => $commits / $run->{seconds},
		cpu_us_per_commit => 1e6 * $cpu / $commits
	};
}

# Gives each server $seconds in all, and returns each one's label and figures.
sub rates_in_turns ($servers, $workload, $seconds)
{
	my @runs = map { _start($_, $workload) } shuffle @$servers;
	my $turns = $workload->{turns} // $TURNS;

	for my $turn (1 .. $turns)
	{
		for my $run (shuffle @runs)
		{
			_begin_turn($run);
			sleep $seconds / $turns;
			$turn < $turns ? _end_turn($run) : _finish($run);
		}
	}
	return map { $_->{server}->label => _figures($_, $workload) } @runs;
}

1;
