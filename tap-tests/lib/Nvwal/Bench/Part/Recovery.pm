# Crash recovery, from the start of pg_ctl until connections are accepted.  nvwal
# is allowed one sequential write of the WAL that only its ring held.

package Nvwal::Bench::Part::Recovery;

use v5.36;

use JSON::PP qw(decode_json);
use POSIX qw(ceil);
use Time::HiRes qw(time);

use Nvwal::Bench::Result;
use Nvwal::Bench::Workloads qw(fill);

sub _undrained ($server)
{
	return 0 if !$server->has_ring;
	my $status = $server->host->run([ qw(nvwalctl status --json -D), $server->data_dir ]);

	return decode_json($status->{stdout})->{ring}{undrained_bytes}
	  // die "nvwalctl does not say what is undrained:\n$status->{stdout}\n";
}

sub _seconds_to_write ($bench, $bytes)
{
	return 0 if !$bytes;
	my $host = $bench->site->host;
	my $file = $host->disk . '/sequential';
	my @dd = (qw(dd if=/dev/zero bs=64K conv=fsync), "of=$file", 'count=' . ceil($bytes / 65536));
	my $seconds = $bench->seconds_for(sub { $host->output(\@dd) });

	$host->output([ 'rm', $file ]);
	return $seconds;
}

# The time comes from the log, since pg_ctl looks only ten times a second.
sub _seconds_to_start ($server)
{
	my $start = time;
	my @ready = $server->start->log_text =~ /^([\d.]+) .*ready to accept connections/mg;

	return $ready[-1] - $start;
}

sub _crash_and_recover ($bench, $server)
{
	$server->sql(fill($bench->option('bulk-size')));
	$server->stop('immediate');

	my $undrained = _undrained($server);
	my $seconds = _seconds_to_start($server);
	$server->settle('TRUNCATE t');
	return
	  seconds => $seconds,
	  undrained_bytes => $undrained,
	  seconds_less_write => $seconds - _seconds_to_write($bench, $undrained);
}

sub run ($bench)
{
	my @servers = map { $bench->start($_) } 'disk', $bench->mode;

	return Nvwal::Bench::Result->new('crash recovery', @servers)
	  ->measure($bench->long_rounds, sub ($server) { _crash_and_recover($bench, $server) })
	  ->target(seconds_less_write => $bench->mode, 'disk', at_most => 1.05);
}

1;
