# Other work that wants all the CPU it can get.

package Nvwal::Bench::Hogs;

use v5.36;

use Exporter 'import';

our @EXPORT_OK = qw(beside_hogs);

# Returns what $action does, and ends the hogs even if it dies.  A kernel may share
# the CPU out by session, so each hog has its own, as each of a server's processes has.
sub beside_hogs ($host, $count, $action)
{
	my @hogs = map { $host->start([ qw(setsid sh -c), 'while :; do :; done' ]) } 1 .. $count;
	my @results;
	my $error = eval { @results = $action->(); 1 } ? undef : $@;

	$_->signal('KILL') for @hogs;
	$_->result for @hogs;
	die $error if defined $error;    ## no critic (RequireCarping)
	return @results;
}

1;
