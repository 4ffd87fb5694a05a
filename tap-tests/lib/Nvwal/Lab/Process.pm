# A child process that does not outlive this one, however this one ends.

package Nvwal::Lab::Process;

use v5.36;

use Carp;
use POSIX ();

my %running;    # the signal that ends each child, by process ID
my $parent = $$;

# Perl runs END blocks, and removes temporary files, only on an orderly exit.
for my $signal (qw(HUP INT TERM))
{
	## no critic (RequireLocalizedPunctuationVars)
	$SIG{$signal} ||= sub { exit 128 + POSIX->can("SIG$signal")->() };
}

END
{
	_end($_) for $$ == $parent ? keys %running : ();
}

# Arguments: command (a list), directory, log (a file for its errors), and
# optionally channel (a socket to be its standard input and output) and signal
# (the one that ends it; KILL by default).
sub new ($class, %args)
{
	$args{signal} //= 'KILL';
	my $pid = fork() // croak "could not fork: $!";
	if ($pid == 0)
	{
		eval { _exec(%args) } or print STDERR $@;
		POSIX::_exit(127);
	}
	$running{$pid} = $args{signal};
	return bless { pid => $pid }, $class;
}

# A session of its own keeps the terminal's signals from it.  The kernel sends
# it the signal if we are killed before we can.
sub _exec (%args)
{
	POSIX::setsid();
	chdir $args{directory} or die "could not enter $args{directory}: $!\n";
	open(STDERR, '>>', $args{log}) or die "could not open $args{log}: $!\n";
	if ($args{channel})
	{
		POSIX::dup2(fileno $args{channel}, $_) for 0, 1;
	}
	else
	{
		open(STDIN, '<', '/dev/null') or die "could not redirect: $!\n";
		POSIX::dup2(2, 1);
	}
	exec 'setpriv', "--pdeathsig=$args{signal}", @{ $args{command} }
	  or die "could not run setpriv: $!\n";
}

sub _end ($pid)
{
	my $signal = $running{$pid} // return;
	local $? = 0;
	kill $signal, $pid;
	waitpid($pid, 0);
	delete $running{$pid};
	return;
}

# Returns once the process is gone.
sub end ($self) { return _end($self->{pid}); }

1;
