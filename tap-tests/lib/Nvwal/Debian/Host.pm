# A Nvwal::Lab::Host that is a set of namespaces in the system of a test in
# tap-tests/debian/.  It has its own /etc, clusters, logs, memory and address, and
# no systemd.  Its power cut kills its processes and empties its memory.

package Nvwal::Debian::Host;

use v5.36;

use parent 'Nvwal::Lab::Host';

use Nvwal::Debian ();
use Nvwal::Debian::Node;
use Nvwal::Lab::Process;

# Returns two booted hosts on one wire.  Each starts with a copy of this system's /etc.
sub pair ($class, @names)
{
	my @hosts = map { $class->_new($names[$_], '192.0.2.' . ($_ + 1)) } keys @names;

	Nvwal::Debian::output("ip link add eth0 netns $names[0] type veth peer name eth0 netns $names[1]");
	Nvwal::Debian::output(<<~"END") for @hosts;
		ip -netns $_->{name} address add $_->{address}/24 dev eth0
		ip -netns $_->{name} link set eth0 up
		ip -netns $_->{name} link set lo up
		echo $_->{address} $_->{name} >>/etc/hosts
		END
	Nvwal::Lab::Host::boot(@hosts);
	return @hosts;
}

sub _new ($class, $name, $address)
{
	Nvwal::Debian::output("ip netns add $name; mkdir -p /srv/$name");
	return bless {
		name => $name,
		address => $address,
		disk => '/var/tmp',
		log_dir => '/var/log/postgresql',
		own_log => "$ENV{NVWAL_RESULTS}/$name.agent",
	}, $class;
}

# Its cluster 18/main
sub node ($self, %args) { return Nvwal::Debian::Node->new(host => $self, %args); }

sub _launch ($self, $socket)
{
	my $name = $self->{name};

	return Nvwal::Lab::Process->new(
		command => [
			'nsenter', "--net=/run/netns/$name", qw(unshare --mount --uts --ipc),
			'/nvwal/tap-tests/debian/boot-host', $name, "/srv/$name", "$ENV{NVWAL_RESULTS}/$name",
			$self->_script('agent'), 'postgres'
		],
		directory => '/',
		log => $self->{own_log},
		channel => $socket,
		signal => 'TERM');
}

1;
