# One round of commit rates, in which the contenders take short turns.
#
# A machine's speed changes from one second to the next.  So each contender's
# pgbench lives for the whole round, and is stopped while it is another's turn.
# So are its background processes, whose work would otherwise slow the others.

package Nvwal::Bench::Turns;

use v5.36;

use Exporter 'import';
use List::Util qw(shuffle);
use Time::HiRes qw(clock_gettime sleep CLOCK_MONOTONIC);

use Nvwal::Bench::Pgbench qw(outcome_of start_pgbench tidy_up);
use Nvwal::Bench::Usage qw(cpu_seconds);
use Nvwal::Lab::Wait qw(time_limit);

our @EXPORT_OK = qw(rates_in_turns);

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

# What the server still has in hand belongs to this turn, unless it is waiting
# for a client that is now stopped, or for a walsender that has missed its wake-up.
sub _end_turn ($run)
{
	$run->{job}->signal('STOP');
	_await_backends($run, 0,
		q{state = 'active' AND coalesce(wait_event, '') NOT IN }
		  . q{('ClientRead', 'transactionid', 'tuple', 'SyncRep')});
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
	my $run = { server => $server, cpu => cpu_seconds($server), stopped_for => 0 };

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
	$run->{job}->signal('ALRM');
	my ($rate, $count) = outcome_of($run->{job});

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
	return {
		(map { $_ => ($total{$_} - $run->{counters}{$_}) / $commits } keys %total),
		commits_per_second => $commits / $run->{seconds},
		cpu_us_per_commit => 1e6 * (cpu_seconds($run->{server}) - $run->{cpu}) / $commits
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
