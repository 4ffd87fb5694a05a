# Synchronous commits where polling cannot pay, against the release, which sleeps.
# All the workloads share one pair of servers for each contender.

package Nvwal::Bench::Part::Adverse;

use v5.36;

use Cwd qw(abs_path);
use Time::HiRes qw(sleep);

use Nvwal::Bench::Hogs qw(beside_hogs);
use Nvwal::Bench::Pair qw(start_local_pair);
use Nvwal::Bench::Pgbench qw(nanoseconds_since outcome_of pids_of run_times start_pgbench tidy_up);
use Nvwal::Bench::Workloads qw(inserts);

my $RELAY = abs_path('tap-tests/bench/delaying-relay');
my $DELAY_SECONDS = 0.001;
my $MOST_IDLE_PERCENT = 0.5;

# A light load runs so many times as long, to meet the servers' slower timers.
my $STRETCH = 2;

sub _measure ($bench, $primaries, @workloads)
{
	my @results = map { $bench->pgbench({ %$_, exact_cpu => 1 }, $primaries, latency_rounds => 0) } @workloads;

	for my $result (@results)
	{
		$bench->against_release($result, commits_per_second => (at_least => 1));
		$bench->against_release($result, cpu_us_per_commit => (at_most => 1.2));
	}
	return @results;
}

# Light loads.  These take no turns: a pgbench that is stopped would make up for lost time.

# Returns the servers' CPU seconds over about $seconds, the true length, and the commits.
sub _watch ($bench, $primary, $seconds)
{
	my $rows = 'SELECT count(*) FROM t';
	my ($commits, $cpu);
	my $elapsed = $bench->seconds_for(
		sub {
			my ($times, $before) = (run_times($primary), $primary->sql($rows));
			sleep $seconds;
			$cpu = nanoseconds_since($times, run_times($primary)) / 1e9;
			$commits = $primary->sql($rows) - $before;
		});

	return $cpu, $elapsed, $commits;
}

sub _idle ($bench, $primaries, $workload)
{
	my $trial = sub ($primary) {
		my ($cpu, $elapsed) = _watch($bench, $primary, $STRETCH * $bench->option('seconds'));
		return cpu_percent => 100 * $cpu / $elapsed;
	};

	return $bench->result($workload->{name}, @$primaries)->measure($bench->long_rounds, $trial)
	  ->target_below(cpu_percent => $bench->mode, "$MOST_IDLE_PERCENT%", $MOST_IDLE_PERCENT)
	  ->note('The CPU is that of the primary and its standby together.');
}

# The watch begins after the first commit, and so leaves the backend's start out.
sub _trickle_once ($bench, $primary, $workload)
{
	my $job = start_pgbench($primary, $workload, 24 * 3600);

	$primary->wait_until('count(*) > 0 FROM t');
	my ($cpu, $elapsed, $commits) = _watch($bench, $primary, $STRETCH * $bench->option('seconds'));
	$job->signal('ALRM');
	outcome_of($job);
	tidy_up($primary, $workload);
	return cpu_us_per_commit => 1e6 * $cpu / $commits, cpu_percent => 100 * $cpu / $elapsed;
}

sub _trickle ($bench, $primaries, $workload)
{
	my $result = $bench->result($workload->{name}, @$primaries)
	  ->measure($bench->long_rounds, sub ($primary) { _trickle_once($bench, $primary, $workload) });

	return $bench->against_release($result, cpu_us_per_commit => (at_most => 1.5));
}

# Too little CPU.

sub _busy_cores ($bench, $primaries, @workloads)
{
	return beside_hogs($bench->site->host, $bench->site->{cores}, sub { _measure($bench, $primaries, @workloads) });
}

# New backends inherit the postmaster's CPUs.  An old one may end meanwhile.
sub _confine ($primaries, $cpus)
{
	$_->host->output([ 'sh', '-ec', 'for p; do taskset -pc "$0" $p || [ ! -e /proc/$p ]; done', $cpus, pids_of($_) ])
	  for map { $_->with_standby } @$primaries;
	return;
}

sub _one_cpu ($bench, $primaries, @workloads)
{
	my ($all, $first) = $bench->site->host->output('cat /proc/self/status') =~ /^Cpus_allowed_list:\s*((\d+)\S*)/m;

	_confine($primaries, $first);
	my @results = _measure($bench, $primaries, map { +{ %$_, launcher => [ qw(taskset -c), $first ] } } @workloads);
	_confine($primaries, $all);
	return @results;
}

# A longer link.

sub _stream_from ($primary, $port)
{
	my ($standby) = $primary->standbys;

	$standby->configure(primary_conninfo => $primary->replication_connstr($standby->name) . " port=$port")->reload;
	$standby->wait_until("count(*) = 1 FROM pg_stat_wal_receiver WHERE sender_port = $port AND status = 'streaming'");
	return $primary->make_synchronous($standby);
}

sub _start_relay ($primary)
{
	my $port = $primary->host->node(name => $primary->name . '_relay')->port;
	my $relay = $primary->host->start([ $RELAY, $port, $primary->port, $DELAY_SECONDS ]);

	_stream_from($primary, $port);
	return $relay;
}

sub _delayed ($bench, $primaries, @workloads)
{
	my @relays = map { _start_relay($_) } @$primaries;
	my @results = _measure($bench, $primaries, @workloads);

	_stream_from($_, $_->port) for @$primaries;
	$_->signal('TERM') for @relays;
	return map { $_->note('A relay on loopback holds data for 1 ms each way. Its CPU is not counted.') } @results;
}

# Two standbys, of which either will do.

sub _add_standby ($bench, $primary)
{
	return if $primary->standbys > 1;
	my @standbys = ($primary->standbys, $bench->server($primary->label, role => 'second')->start_following($primary));

	# The primary is to keep trying a standby that has stopped, for as long as it is measured.
	$primary->set_standbys(@standbys)->configure(wal_sender_timeout => 0)
	  ->wait_for_standbys_as('ANY 1 (' . join(',', map { $_->name } @standbys) . ')', 'quorum');
	$primary->warm_up($bench->option('ring-size'));
	return;
}

sub _two_standbys ($bench, $primaries, @workloads)
{
	_add_standby($bench, $_) for @$primaries;
	return _measure($bench, $primaries, @workloads);
}

# A standby that shut down would leave just a pair.  This one stays connected, and silent.
sub _stop_second ($primary)
{
	my ($first, $second) = $primary->standbys;
	my $receiver = $second->sql('SELECT pid FROM pg_stat_wal_receiver');

	$second->signal(STOP => $receiver);
	$primary->set_standbys($first);
	return $receiver;
}

sub _one_stopped ($bench, $primaries, @workloads)
{
	_add_standby($bench, $_) for @$primaries;
	my @receivers = map { _stop_second($_) } @$primaries;
	my @results = _measure($bench, $primaries, @workloads);

	$primaries->[0]->signal(CONT => "@receivers");
	return map { $_->note("The second standby's walreceiver is stopped with SIGSTOP.") } @results;
}

sub _loads ($name)
{
	return map { inserts($name, $_) } 1, 8;
}

# Each has its function and its workloads.  The last two leave a second standby behind.
my @CONDITIONS = (
	[ \&_idle, { name => 'no commits' } ],
	[ \&_trickle, { %{ inserts('100 commits a second', 1) }, options => ['--rate=100'] } ],
	[ \&_busy_cores, _loads('busy cores') ],
	[ \&_one_cpu, _loads('one CPU') ],
	[ \&_delayed, _loads('1 ms relay') ],
	[ \&_two_standbys, _loads('ANY 1 of two') ],
	[ \&_one_stopped, _loads('ANY 1, one stopped') ]);

sub run_adverse ($bench)
{
	my @contenders = ($bench->has_release ? 'release' : (), $bench->mode);
	my (@primaries, @results);

	for my $condition (@CONDITIONS)
	{
		my ($measure, @workloads) = @$condition;

		@workloads = grep { $bench->wants($_->{name}) } @workloads or next;
		@primaries = map { start_local_pair($bench, $_) } @contenders if !@primaries;
		push @results, $measure->($bench, \@primaries, @workloads);
	}
	return @results;
}

1;
