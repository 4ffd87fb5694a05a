# The parts that need a second server, or a copy of the first.

package Nvwal::Bench::Part::Replication;

use v5.36;

use List::Util qw(shuffle);
use Time::HiRes qw(sleep);

use Nvwal::Bench::Contenders qw(contender);
use Nvwal::Bench::Result;
use Nvwal::Bench::Workloads qw(fill inserts);
use Nvwal::Wait qw(time_limit);

# Commits that wait for a standby.  Both nodes are of the contender's kind.

# Unlogged tables are not replicated, and a DAX device holds only one ring.
sub _contenders ($bench)
{
	my $one_ring = grep { $_->{devdax} } $bench->pair;

	return grep { $_ ne 'unlogged' && !($one_ring && contender($_)->{ring} && $_ ne $bench->mode) }
	  $bench->contenders('disk', 'same medium');
}

# The settings of the primary, and those of the standby.
sub _rdma_settings ($transport, $near)
{
	return { nvwal_rdma_listen => $near->host->address },
	  {
		nvwal_rdma_listen => '',
		nvwal_transport => 'rdma',
		nvwal_rdma_direct_write => $transport eq 'direct_write' ? 'on' : 'off'
	  };
}

sub _start_pair ($bench, $contender)
{
	my ($near, $far) = $bench->pair;
	my $transport = contender($contender)->{ring} ? $bench->option('transport') : 'tcp';
	my ($sending, $receiving) = $transport eq 'tcp' ? () : _rdma_settings($transport, $near);
	my $primary = $bench->start_source(
		$contender, $far,
		site => $near,
		devdax => $near->{devdax},
		settings => $sending);
	my $standby = $bench->server(
		$contender,
		role => 'standby',
		site => $far,
		devdax => $far->{devdax},
		settings => $receiving);

	return $primary->pair_with($standby->start_following($primary))
	  ->warm_up($bench->option('ring-size'));
}

# What the servers say that they use, whatever was asked for.
sub _in_use ($primary)
{
	my $stream = $primary->connection('send');

	return sprintf 'nvwal streams over %s, from a ring that is %s to one that is %s; stock over tcp.',
	  join(' ', $stream->{transport}, $stream->{rdma_method} // ()),
	  map { $_->stat_nvwal('medium') } $primary->with_standby;
}

sub run_standby ($bench)
{
	my @servers = map { _start_pair($bench, $_) } _contenders($bench);
	my ($ours) = grep { $_->label eq $bench->mode } @servers;
	my ($one, $eight) =
	  map { $bench->pgbench(inserts('standby', $_), \@servers)->note(_in_use($ours)) } 1, 8;

	$one->note("With one client, stock's stalls make the ratio to same medium meaningless.");
	return $bench->at_least($one, disk => 2.5),
	  $bench->at_least($eight, disk => 2.5, 'same medium' => 1.10);
}

# Commits that wait for a replica which holds only WAL.  The two primaries are
# alike, so that only their replicas differ.

# $replica lends its name, its directory and its ring to the program.
sub _start_receivewal ($bench, $label, $contender, $program, @options)
{
	my $primary = $bench->start($bench->mode, label => $label);
	my $replica = $bench->server($contender, label => $label, role => 'replica');

	$primary->host->output([ 'mkdir', $replica->data_dir ]);
	$primary->host->start(
		[
			'sh', '-c', 'exec "$@" >"$0" 2>&1', $replica->logfile,
			$replica->program($program), @options, $replica->wal_options,
			'--no-loop',
			'--directory=' . $replica->data_dir,
			'--dbname=' . $primary->connstr . ' application_name=' . $replica->name
		]);
	$primary->make_synchronous($replica);
	return $primary;
}

sub run_receivewal ($bench)
{
	my @servers = (
		_start_receivewal($bench, 'pg_receivewal', 'disk', 'pg_receivewal', '--synchronous'),
		_start_receivewal($bench, 'ring', $bench->mode, 'nvwal-receivewal'));
	my @results =
	  map { $bench->pgbench(inserts('replica', $_), \@servers)->note("The CPU is the primary's alone.") }
	  1, 8;
	$_->target(commits_per_second => 'ring', 'pg_receivewal', at_least => 2) for @results;

	# The replicas end with their primaries, and so before their directories do.
	$_->stop for @servers;
	return @results;
}

# Replay on a standby.  All follow one stock primary, and receive the same WAL
# while paused.  They replay it in short turns, since a machine's speed drifts.

my $LOOKS_PER_TURN = 16;

# Returns the end of the WAL that the standbys now have.
sub _send_backlog ($primary, $standbys, $megabytes)
{
	$_->sql('SELECT pg_wal_replay_pause()') for @$standbys;
	$_->wait_until("pg_get_wal_replay_pause_state() = 'paused'") for @$standbys;
	$primary->settle(fill($megabytes) . 'TRUNCATE t');

	my $end = $primary->wal_position;
	$_->wait_until("pg_last_wal_receive_lsn() - '0/0' >= $end") for @$standbys;
	return $end;
}

# Lets a standby replay for one turn, and says whether it has reached $end.
sub _take_turn ($standby, $end)
{
	my $done;

	$standby->sql('SELECT pg_wal_replay_resume()');
	for (1 .. $LOOKS_PER_TURN)
	{
		sleep 0.004;
		last if $done = $standby->sql("SELECT pg_last_wal_replay_lsn() - '0/0' >= $end") eq 't';
	}
	$standby->sql('SELECT pg_wal_replay_pause()');
	return $done;
}

# Returns each standby's label and figures.
sub _replay_in_turns ($bench, $standbys, $end)
{
	my $deadline = time + time_limit();
	my (%seconds, %done);

	while (my @behind = grep { !$done{ $_->label } } @$standbys)
	{
		die "\"${\$behind[0]->label}\" did not finish its replay\n" if time > $deadline;
		for my $standby (shuffle @behind)
		{
			$seconds{ $standby->label } +=
			  $bench->seconds_for(sub { $done{ $standby->label } = _take_turn($standby, $end) });
		}
	}
	$_->settle for @$standbys;
	return map { $_ => { seconds => $seconds{$_} } } keys %seconds;
}

sub run_replay ($bench)
{
	my $primary = $bench->start_source('disk', $bench->site, label => 'source');
	my @standbys = map { $bench->server($_)->start_following($primary) } 'disk', $bench->mode;
	my $round = sub {
		my $end = _send_backlog($primary, \@standbys, $bench->option('bulk-size'));
		return _replay_in_turns($bench, \@standbys, $end);
	};

	return Nvwal::Bench::Result->new('replay', @standbys)
	  ->measure_together(2 * $bench->long_rounds, $round)
	  ->target(seconds => $bench->mode, 'disk', at_most => 1.05);
}

# nvwal-basebackup, which verifies its copy, against stock's pg_basebackup and
# pg_verifybackup.  Both copy the same idle stock server.

sub _verified_copy ($target, $source)
{
	$target->copy($source);
	$target->host->output([ $target->program('pg_verifybackup'), $target->data_dir ])
	  if !$target->has_ring;
	return;
}

sub run_basebackup ($bench)
{
	my $source = $bench->start_source('disk', $bench->site, label => 'source');
	my @targets = (
		$bench->server('disk', label => 'pg_basebackup'),
		$bench->server($bench->mode, label => 'nvwal-basebackup'));

	$source->settle(fill($bench->option('bulk-size')) . 'VACUUM t');
	return Nvwal::Bench::Result->new('base backup', @targets)->measure(
		3 * $bench->option('rounds'),
		sub ($target) {
			my $seconds = $bench->seconds_for(sub { _verified_copy($target, $source) });
			$target->remove;
			return seconds => $seconds;
		})->target(seconds => 'nvwal-basebackup', 'pg_basebackup', at_most => 1.05);
}

1;
