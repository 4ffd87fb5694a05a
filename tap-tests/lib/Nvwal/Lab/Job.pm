# A command that was started on a host; see Nvwal::Lab::Host::start.

package Nvwal::Lab::Job;

use v5.36;

use Carp;
use Nvwal::Wait qw(time_limit);

# "ask" sends a request to the agent that runs the command.
sub new ($class, %args)
{
	return bless {%args}, $class;
}

sub _await ($self, $seconds)
{
	return 1 if $self->{result};
	my ($status, $stdout, $stderr) =
	  $self->{ask}->('await', $self->{pid}, $seconds)
	  or return 0;
	$self->{result} =
	  { status => $status, stdout => $stdout, stderr => $stderr };
	return 1;
}

sub is_running ($self) { return !$self->_await(0); }

sub signal ($self, $name)
{
	$self->{ask}->('signal', $self->{pid}, $name) if !$self->{result};
	return;
}

# Waits for the end, and returns { status, stdout, stderr }.  As in a shell, a
# signal makes the status 128 plus its number.
sub result ($self)
{
	$self->_await(time_limit())
	  or croak "timed out waiting for $self->{description}";
	return $self->{result};
}

# Waits for the end, dies if the command failed, and returns what it printed
# without the last newline.
sub output ($self)
{
	my $result = $self->result;
	croak "$self->{description} failed with status $result->{status}:\n",
	  $result->{stdout}, $result->{stderr}
	  if $result->{status} != 0;
	return $result->{stdout} =~ s/\n\z//r;
}

1;
