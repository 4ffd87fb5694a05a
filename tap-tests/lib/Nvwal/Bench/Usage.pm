# What a server's processes have used, from /proc on its host.

package Nvwal::Bench::Usage;

use v5.36;

use Exporter 'import';
use List::Util qw(sum0);

our @EXPORT_OK = qw(cpu_seconds memory_kb);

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

sub memory_kb ($server)
{
	my $status =
	  $server->host->run([ 'cat', map { "/proc/$_->{pid}/status" } _processes($server) ])->{stdout};

	return
	  private_kb => sum0($status =~ /^RssAnon:\s*(\d+)/mg),
	  page_tables_kb => sum0($status =~ /^VmPTE:\s*(\d+)/mg);
}

1;
