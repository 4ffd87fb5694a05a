# Replay on a standby.  All follow one stock primary, and receive the same WAL
# while paused.  They replay it in short turns, since a machine's speed drifts.

package Nvwal::Bench::Part::Replay;

use v5.36;

use List::Util qw(shuffle);
use Time::HiRes qw(sleep);

use Nvwal::Bench::Result;
use Nvwal::Bench::Workloads qw(fill);
use Nvwal::Lab::Wait qw(time_limit);

my $LOOKS_PER_TURN = 16;

# Returns the end of the WAL that the standbys now have.
sub _send_backlog ($primary, $standbys, $megabytes)
{
	$_->sql('SELECT pg_wal_replay_pause()') for @$standbys;
	$_->wait_for("SELECT pg_get_wal_replay_pause_state() = 'paused'") for @$standbys;
	$primary->settle(fill($megabytes) . 'TRUNCATE t');

	my $end = $primary->wal_position;
	$_->wait_for("SELECT pg_last_wal_receive_lsn() - '0/0' >= $end") for @$standbys;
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

sub run ($bench)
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

1;
