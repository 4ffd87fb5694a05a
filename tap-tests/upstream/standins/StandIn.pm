package StandIn;

# What the scripts in this folder share.  Each takes the place of one of
# PostgreSQL's programs in that program's own tests, and runs ours.

use v5.36;
use warnings FATAL => 'all';

sub ring_options ($name)
{
	return ("--nvwal-path=$ENV{NVWAL_SHM}/$name.ring", '--nvwal-size=2', '--nvwal-emulate');
}

sub _become ($program, $name, @arguments)
{
	my $bin = "$ENV{NVWAL_INSTALL}/bin";

	exec {"$bin/$program"} "$bin/$name", @arguments or die "$program: $!\n";
}

sub run_original ($program, @arguments)
{
	return _become($program, $program, @arguments);
}

# Run "program" under "name".  The record proves to ../run that ours was tested.
sub run ($program, $name, @arguments)
{
	open my $record, '>>', "$ENV{TESTLOGDIR}/stand-in" or die "$ENV{TESTLOGDIR}: $!\n";
	say {$record} "$program @arguments";
	close $record;
	return _become($program, $name, @arguments);
}

1;
