# What every part is given: the options, the site, and the steps that they share.

package Nvwal::Bench::Session;

use v5.36;

use List::Util qw(min shuffle uniq);
use POSIX qw(ceil);
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

use Nvwal::Bench::Contenders qw(SIX);
use Nvwal::Bench::Pgbench qw(latencies rates_in_turns);
use Nvwal::Bench::Result;
use Nvwal::Bench::Site;
use Nvwal::Bench::Workloads qw(SCHEMA);

my $MOST_LONG_ROUNDS = 5;

sub new ($class, %option)
{
	my $site = Nvwal::Bench::Site->this_machine($option{pmem});
	my @pair =
	  $option{machines} ? Nvwal::Bench::Site->lab_machines($option{'machine-stock'}) : ($site) x 2;
	my $self = bless { option => \%option, site => $site, pair => \@pair }, $class;

	# The targets are for the mode that this build has by default.  Asking for it
	# also shows, before any part, whether the medium can hold a ring at all.
	@$self{qw(mode medium)} = split /\|/, $self->server('defaults')->create->start->stat_nvwal('mode, medium');
	$site->clear;
	return $self;
}

sub option ($self, $name) { return $self->{option}{$name}; }
sub site ($self) { return $self->{site}; }
sub mode ($self) { return $self->{mode}; }
sub medium ($self) { return $self->{medium}; }
sub has_release ($self) { return $self->site->has_release; }

# The sites of a primary and of its synchronous standby.
sub pair ($self) { return @{ $self->{pair} }; }

sub wants ($self, $name)
{
	my $pattern = $self->option('workload');

	return !defined $pattern || scalar($name =~ /$pattern/);
}

# A workload's result, which is yet to be measured.
sub result ($self, $name, @servers)
{
	my $result = Nvwal::Bench::Result->new($name, @servers);

	return $result->leave_out if !$self->wants($name);
	return $result->before_each_round(
		sub { $_->fill_page_cache for shuffle map { $_->with_standby } @servers });
}

# A quarter as many as there are rounds for the rate, unless $count says otherwise.
sub latency_rounds ($self, $rounds, $count = undef)
{
	return $self->option('no-latency') ? 0 : $count // ceil($rounds / 4);
}

# For workloads whose single run takes many seconds.
sub long_rounds ($self) { return min($self->option('rounds'), $MOST_LONG_ROUNDS); }

# All six in a full run, or else the default mode and the rivals of its targets.
sub contenders ($self, @rivals)
{
	return $self->option('full') ? SIX : (@rivals, $self->mode);
}

# The same and the last release, for the parts that --with applies to.  Their
# $main_rival, if they have one, runs whatever it says.
sub contenders_with_release ($self, $main_rival, @rivals)
{
	my $chosen = $self->option('with');
	my @names =
	  $chosen
	  ? ($main_rival // (), @$chosen, $self->mode)
	  : ('release', $self->contenders(@rivals, $main_rival // ()));

	return uniq @names if $self->has_release || !grep { $_ eq 'release' } @names;
	print STDERR "  going on without the last release, which \"make last-release\" has not built\n";
	return uniq grep { $_ ne 'release' } @names;
}

# A server that is yet to be made, by default here and with the usual ring.
sub server ($self, $contender, %args)
{
	my $site = delete $args{site} // $self->site;

	return $site->server($contender, ring_mb => $self->option('ring-size'), %args);
}

# A server that is running, has the schema, and has been round its ring.
sub start ($self, $contender, %args)
{
	my $warm_up = delete $args{warm_up_mb} // $self->option('ring-size');

	return $self->server($contender, %args)->create->start->define(SCHEMA)->warm_up($warm_up);
}

# The same, but not warmed up, and open to replication from the site $from.
sub start_source ($self, $contender, $from, %args)
{
	return $self->server($contender, %args)->create->allow_replication($from)->start->define(SCHEMA);
}

# Rates and CPU in every round, and latencies in a quarter as many further rounds.
# Options: rounds, seconds, latency_rounds, and prepare, which is called before each round.
sub pgbench ($self, $workload, $servers, %options)
{
	my ($rounds, $seconds) = map { $options{$_} // $self->option($_) } qw(rounds seconds);
	my $result = $self->result($workload->{name}, @$servers);
	my $logged = $workload->{for_latency} // $workload;
	my $latency_rounds = $self->latency_rounds($rounds, $options{latency_rounds});

	$result->note("A latency is that of $logged->{commits} commits.") if $logged->{commits} && $latency_rounds;
	$result->measure_together($rounds, sub { rates_in_turns($servers, $workload, $seconds) },
		%options{prepare});
	return $result->measure(
		$latency_rounds,
		sub ($server) { latencies($server, $logged, $seconds) },
		what => 'latency round',
		%options{prepare});
}

# Gives the default mode's commit rate a least ratio to each rival, in pairs.
# A rival that --with has left out has no target.
sub at_least ($self, $result, @pairs)
{
	while (my ($rival, $bound) = splice @pairs, 0, 2)
	{
		next if $self->option('with') && !$result->has($rival);
		$result->target(commits_per_second => $self->mode, $rival, at_least => $bound);
	}
	return $result;
}

# Holds the default mode to the last release's rate.  At the ceiling, a commit's
# durability costs nothing that could be won back, so that is enough too.
sub holds_speed ($self, $result)
{
	return $result if !$result->has('release');
	return $result->target(
		commits_per_second => $self->mode, 'release',
		at_least => 0.97,
		or_level_with => 'ceiling');
}

# Holds a figure of the default mode to the last release's, if both were measured.
sub against_release ($self, $result, $metric, %bounds)
{
	return $result if !$result->has('release') || !$result->figures($metric);
	return $result->target($metric, $self->mode, 'release', %bounds);
}

sub seconds_for ($self, $action)
{
	my $start = clock_gettime(CLOCK_MONOTONIC);

	$action->();
	return clock_gettime(CLOCK_MONOTONIC) - $start;
}

# Runs SQL in a new session, and returns its time and the WAL that it wrote.
sub timed_sql ($self, $server, $sql)
{
	my $output;
	my $seconds = $self->seconds_for(
		sub {
			$output = $server->sql("$sql; SELECT pg_stat_force_next_flush(); "
				  . 'SELECT wal_bytes FROM pg_stat_get_backend_wal(pg_backend_pid())');
		});

	return seconds => $seconds, wal_bytes => $output =~ s/\A\s+//r;
}

sub same_wal_bytes ($self, $result)
{
	return $result->target(wal_bytes => $self->mode, 'disk', at_least => 0.999, at_most => 1.001);
}

sub clear ($self)
{
	$_->clear for uniq reverse $self->site, $self->pair;
	return;
}

1;
