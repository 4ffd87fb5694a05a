# Replay on a standby.  All follow one stock primary, and receive the same WAL
# while paused; then each in turn replays it.

package Nvwal::Bench::Part::Replay;

use v5.36;

use Time::HiRes qw(sleep);

use Nvwal::Bench::Result;
use Nvwal::Bench::Workloads qw(fill);
use Nvwal::Lab::Wait qw(time_limit);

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

# The lab's own waits look too seldom to time anything.
sub _replay_to ($standby, $end)
{
	my $deadline = time + time_limit();

	$standby->sql('SELECT pg_wal_replay_resume()');
	while ($standby->sql("SELECT pg_last_wal_replay_lsn() - '0/0' >= $end") ne 't')
	{
		die "\"${\$standby->label}\" did not finish its replay\n" if time > $deadline;
		sleep 0.004;
	}
	return;
}

sub run ($bench)
{
	my $primary = $bench->start_source('disk', $bench->site, label => 'source');
	my @standbys = map { $bench->server($_)->start_following($primary) } 'disk', $bench->mode;
	my $end;

	return Nvwal::Bench::Result->new('replay', @standbys)->measure(
		$bench->long_rounds,
		sub ($standby) {
			my $seconds = $bench->seconds_for(sub { _replay_to($standby, $end) });
			$standby->settle;
			return seconds => $seconds;
		},
		prepare => sub { $end = _send_backlog($primary, \@standbys, $bench->option('bulk-size')) }
	)->target(seconds => $bench->mode, 'disk', at_most => 1.05);
}

1;
