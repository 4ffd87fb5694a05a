# A machine that runs commands and can lose its power: all that tests and demos
# know about where a server runs.
#
# Commands go to tap-tests/lab/bin/agent over a socket.  A subclass supplies the rest:
#
#   _launch($socket)  start something that runs the agent on $socket, and return
#                     the Nvwal::Lab::Process whose end is a power cut
#   _set_up()         optionally, start a job that prepares the booted machine
#
# and the fields name, address, disk, log_dir, next_port (for its first node) and
# own_log (a file on this machine that says why the host failed).
#
# Each has a tmpfs.  Guests and real machines also have devdax, fsdax, interface
# and rdma_device.

package Nvwal::Lab::Host;

use v5.36;

use Carp;
use Cwd qw(abs_path);
use File::Basename qw(dirname);
use IO::Select;
use Socket qw(AF_UNIX MSG_PEEK SOCK_STREAM);

use Nvwal::Lab::Job;
use Nvwal::Lab::Node;
use Nvwal::Wait qw(time_limit);
use Nvwal::Lab::Wire qw(read_message write_message);

our @CARP_NOT = qw(Nvwal::Lab::Job);

my $scripts = abs_path(dirname(__FILE__) . '/../../../lab/bin');

sub name ($self) { return $self->{name}; }

# The IP address at which the other hosts reach it.
sub address ($self) { return $self->{address}; }

# A directory on its disk that belongs to the database user.
sub disk ($self) { return $self->{disk}; }

# A directory of its own whose files are kept with the run's results.
sub log_dir ($self) { return $self->{log_dir}; }

# A Nvwal::Lab::Node here, by default of the host's name.  Each name has a port
# of its own.
sub node ($self, %args)
{
	my $name = $args{name} // $self->{name};
	my $port = $self->{ports}{$name} //= $self->_new_port;
	return Nvwal::Lab::Node->new(name => $name, host => $self, port => $port, %args);
}

sub _new_port ($self) { return $self->{next_port}++; }

# The path at which it can run one of this machine's programs.
sub program ($self, $path)
{
	return $path;
}

# The addresses, as pg_hba.conf takes them, from which its nodes are used.
sub trusted_clients { return 'samenet'; }

sub link_down ($self) { return $self->_set_link('down'); }
sub link_up ($self) { return $self->_set_link('up'); }

sub _set_link ($self, $state)
{
	$self->output([ qw(ip link set), $self->interface, $state ], root => 1);
	$self->{link_is_down} = $state eq 'down';
	return;
}

# The kernel's own count, which owes nothing to nvwal's statistics.  Soft-RoCE
# has the first of these counters, and adapters the second.
sub rdma_packets_received ($self)
{
	my $port = '/sys/class/infiniband/' . $self->rdma_device . '/ports/1';
	return $self->output("cat $port/hw_counters/rcvd_pkts 2>/dev/null"
		  . " || cat $port/counters/port_rcv_packets");
}

# Starts a command and returns its Nvwal::Lab::Job.  The command is a list, or
# a string for the shell.  Options: root (else it runs as the database user)
# and stdin.
sub start ($self, $command, %options)
{
	my @words = ref $command ? @$command : ('sh', '-ec', $command);
	my $boot = $self->{boots};
	my $ask = sub { $self->_ask($boot, @_) };
	my ($pid) = $ask->(
		'start', $options{root} ? 'root' : 'user',
		$self->_path, $options{stdin} // '', @words);
	return Nvwal::Lab::Job->new(
		ask => $ask,
		pid => $pid,
		description => "\"@words\" on $self->{name}");
}

# Runs a command and returns { status, stdout, stderr }.
sub run ($self, @command)
{
	return $self->start(@command)->result;
}

# Runs a command that must succeed, and returns its output.
sub output ($self, @command)
{
	return $self->start(@command)->output;
}

# Writes to a command that is started once and kept running.  Returns what it
# prints before the line $last, or nothing if it ends instead.
sub converse ($self, $command, $input, $last)
{
	my ($outcome, $output) = $self->_ask($self->{boots},
		'converse', $self->_path, $input, $last, time_limit(), @$command);
	croak "timed out waiting for \"@$command\" on $self->{name} to answer: $input"
	  if $outcome eq 'timeout';
	return if $outcome ne 'ok';
	return $output =~ s/\n\z//r;
}

sub power_cut ($self) { return $self->_disconnect; }

sub _disconnect ($self)
{
	my $process = delete $self->{process} // return;
	$process->end;
	close delete $self->{channel};
	return;
}

# Boots this host and any others that are named, all at once.
sub boot (@hosts)
{
	for my $host (@hosts)
	{
		croak "$host->{name} is already running" if $host->{process};
		$host->{boots}++;
		$host->_power_on;
	}
	$_->_await_agent for @hosts;
	$_->output for map { $_->_set_up } @hosts;
	return;
}

sub _power_on ($self) { return $self->_connect; }

sub _connect ($self)
{
	socketpair($self->{channel}, my $far_end, AF_UNIX, SOCK_STREAM, 0)
	  or croak "could not create a socket: $!";
	$self->{process} = $self->_launch($far_end);
	return;
}

sub _await_agent ($self) { return $self->_agent_greets || $self->_give_up; }

# A login script that prints would be taken for the start of a huge message.
sub _agent_greets ($self)
{
	return 0 if !$self->_has_news;
	recv($self->{channel}, my $start, 200, MSG_PEEK);
	croak "what starts the agent on $self->{name} must print nothing, but printed: $start"
	  if ($start // '') =~ /\A[^\0]/;
	($self->{agent_uid}) = @{ read_message($self->{channel}) // [] };
	return defined $self->{agent_uid};
}

sub _set_up { return; }

sub _path { return $ENV{PATH}; }

sub _script ($self, $name)
{
	return "$scripts/$name";
}

# The database user is the one who runs the lab.
sub _owner
{
	croak 'PostgreSQL does not run as root; use tools/build/unprivileged'
	  if $> == 0;
	return $>, (split ' ', $))[0];
}

sub _ask ($self, $boot, @request)
{
	croak "$self->{name} has lost its power"
	  if !$self->{process} || $boot != $self->{boots};
	local $SIG{PIPE} = 'IGNORE';
	write_message($self->{channel}, @request);
	return $self->_reply;
}

# The margin lets the agent report a command that timed out.
sub _has_news ($self) { return IO::Select->new($self->{channel})->can_read(time_limit() + 10); }

sub _reply ($self)
{
	my $reply = $self->_has_news && read_message($self->{channel});
	return $reply ? @$reply : $self->_give_up;
}

sub _give_up ($self)
{
	$self->_disconnect;
	print STDERR "The end of $self->{name}'s log:\n";
	system 'sh', '-c', 'tail -n 30 "$0" >&2', $self->{own_log};
	croak "$self->{name} does not answer";
}

1;
