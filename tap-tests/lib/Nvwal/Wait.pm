# Waiting for a condition, with one time limit for all tests.

package Nvwal::Wait;

use v5.36;

use Carp;
use Exporter 'import';
use Time::HiRes qw(sleep);

our @EXPORT_OK = qw(ever time_limit wait_until);

# In seconds.  The variable is the one that PostgreSQL's own tests obey.
sub time_limit
{
	return $ENV{PG_TEST_TIMEOUT_DEFAULT} || 180;
}

# Returns the condition's first true value.
sub wait_until ($what, $condition)
{
	my $deadline = time + time_limit();
	while (time <= $deadline)
	{
		my $value = $condition->();
		return $value if $value;
		sleep 0.2;
	}
	croak "timed out waiting until $what";
}

# For a look that a drain can spoil, but not each time.
sub ever ($condition)
{
	for (1 .. 20) { return 1 if $condition->() }
	return 0;
}

1;
