# The parts that time a copy of a server: its making, and its replay.

package Nvwal::Bench::Part::Replication;

use v5.36;

use List::Util qw(shuffle);
use Time::HiRes qw(sleep);

use Nvwal::Bench::Workloads qw(fill);
use Nvwal::Wait qw(time_limit);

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
		$_->fill_page_cache for shuffle @standbys;
		return _replay_in_turns($bench, \@standbys, $end);
	};

	return $bench->result('replay', @standbys)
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
	return $bench->result('base backup', @targets)->measure(
		3 * $bench->option('rounds'),
		sub ($target) {
			my $seconds = $bench->seconds_for(sub { _verified_copy($target, $source) });
			$target->remove;
			return seconds => $seconds;
		},
		prepare => sub { $source->fill_page_cache })->target(seconds => 'nvwal-basebackup', 'pg_basebackup', at_most => 1.05);
}

1;
