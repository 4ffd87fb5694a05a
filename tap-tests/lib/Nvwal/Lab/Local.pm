# A host that is only a family of processes on this machine.  Its "power cut"
# is kill -9 of them all, which spares the page cache.

package Nvwal::Lab::Local;

use v5.36;

use parent 'Nvwal::Lab::Host';

use Carp;
use File::Temp qw(tempdir);
use IO::Socket::INET;

use Nvwal::Lab::Process;

my %port_is_given;

# Returns a booted host.
sub new ($class, $name)
{
	my $disk = tempdir("$name.XXXXXX", TMPDIR => 1, CLEANUP => 1);
	my $log_dir = $ENV{NVWAL_RESULTS} // $disk;
	my $self = bless {
		name => $name,
		address => '127.0.0.1',
		disk => $disk,
		log_dir => $log_dir,
		own_log => "$log_dir/$name.agent",
	}, $class;
	$self->boot;
	return $self;
}

sub tmpfs { return $ENV{NVWAL_SHM}; }

# This machine may have other servers, and ours may not be listening yet.
sub _new_port ($self)
{
	my $socket = IO::Socket::INET->new(LocalAddr => $self->{address}, Listen => 1)
	  or croak "could not find a free port: $!";
	return $port_is_given{ $socket->sockport }++ ? $self->_new_port : $socket->sockport;
}

sub _launch ($self, $socket)
{
	return Nvwal::Lab::Process->new(
		command => [ $self->_script('agent'), $self->_owner ],
		directory => $self->{disk},
		log => $self->{own_log},
		channel => $socket,
		signal => 'TERM');
}

1;
