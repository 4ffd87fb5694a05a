package RingProof;

# Evidence from servers' logs that a test ran with the ring that it was meant to.

use v5.36;
use warnings FATAL => 'all';

use File::Find;

# The startup process first reports the state of pg_control, then the ring.
my $START = qr/\[(\d+)\].* LOG:  database system (?:was shut down|(?:shutdown )?was interrupted)/;
my $RING = qr/\[(\d+)\].* LOG:  using ring ".*insert mode (\w+)/;

# The mode of each start in a log, by the process ID of its startup process.
sub _modes_in ($path)
{
	my %modes;

	open my $log, '<', $path or die "$path: $!\n";
	while (my $line = <$log>)
	{
		if ($line =~ $START) { $modes{$1} = 'off' }
		elsif ($line =~ $RING) { $modes{$1} = $2 }
	}
	close $log;
	return %modes;
}

# Return how often servers started according to the logs in a directory, and a
# complaint for each start that was not in this mode.
sub examine ($directory, $mode)
{
	my ($starts, @logs, @wrong) = (0);

	find(sub { push @logs, $File::Find::name if /\.log$/ }, $directory);
	for my $path (sort @logs)
	{
		my %modes = _modes_in($path);
		my $name = $path =~ s{^\Q$ENV{NVWAL_RESULTS}\E/}{}r;

		$starts += keys %modes;
		push @wrong, map { "$name: process $_ started in mode \"$modes{$_}\", not \"$mode\"" }
		  grep { $modes{$_} ne $mode } sort keys %modes;
	}
	return ($starts, @wrong);
}

1;
