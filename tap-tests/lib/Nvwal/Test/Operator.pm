package Nvwal::Test::Operator;

# Someone who types the manual's commands on a host, and that host's server, which is a
# Nvwal::Lab::Node.  The package is a link to an install, and the device an emulated ring.

use v5.36;
use warnings FATAL => 'all';
use parent 'Nvwal::Lab::Node';

use Carp;
use Nvwal::Lab::Local;
use PostgreSQL::Test::Cluster ();
use Test::More;

my %nodes;

# $package is "new" or "old": this build, or the last release.
sub new ($class, $name, $package = 'new')
{
	my $host = Nvwal::Lab::Local->new($name);
	my $self = $class->SUPER::new(
		name => $name,
		host => $host,
		port => PostgreSQL::Test::Cluster::get_free_port(),
		install => $host->disk . '/package');

	$host->output($self->_install($package));
	return $nodes{$name} = $self;
}

sub _install ($self, $package)
{
	return "ln -sfn $ENV{ $package eq 'old' ? 'NVWAL_RELEASE' : 'NVWAL_INSTALL' } $self->{install}";
}

# The same, for another data directory in the manual's /var/lib/nvwal.
sub beside ($self, $directory) { return bless { %$self, directory => $directory }, ref $self; }

sub data_dir ($self) { return $self->host->disk . '/' . ($self->{directory} // 'main'); }

# Creates the cluster with the installed package.
sub create ($self, %settings)
{
	$self->type('initdb -D /var/lib/nvwal/main');
	return $self->configure(nvwal_path => $self->ring, nvwal_size => '4MB', nvwal_emulate => 'on', %settings);
}

sub _command ($self, $script)
{
	return [
		'env', "PATH=$self->{install}/bin:/usr/bin:/bin", "PGPORT=$self->{port}",
		qw(PGHOST=127.0.0.1 PGUSER=postgres bash -eo pipefail -c), $script
	];
}

# Returns { status, stdout, stderr }.
sub try_typing ($self, $script)
{
	my $disk = $self->host->disk;

	# Without the drainer, a crash leaves commits that are only in the ring.
	my $initdb = 'initdb -U postgres --no-locale -E UTF8 --no-sync -c listen_addresses=127.0.0.1 '
	  . "-c unix_socket_directories=$disk -c shared_buffers=16MB -c max_worker_processes=0 "
	  . "-c dynamic_shared_memory_type=mmap -c port=$self->{port}";

	for ($script)
	{
		s{^sudo apt install .*\./(new|old)/nvwal_\*\.deb$}{$self->_install($1)}mge;
		s{/var/lib/nvwal}{$disk}g;
		s{/usr/lib/nvwal}{$self->{install}}g;
		s{/dev/nvwal/main}{$self->ring}ge;
		s{^nvwal_size = .*}{nvwal_size = 4MB\nnvwal_emulate = on}mg;
		s{-l logfile}{-l ${\$self->logfile}}g;
		s{host=([a-z]+)}{host=127.0.0.1 port=$nodes{$1}{port}}g;
		s{^initdb}{$initdb}mg;
		s{^pg_upgrade}{'pg_upgrade --no-sync --new-port=' . PostgreSQL::Test::Cluster::get_free_port()}mge;
	}
	my $result = $self->host->run($self->_command($script));

	note "on $self->{name}:\n$script\n$result->{stdout}$result->{stderr}";
	return $result;
}

# The output of commands that must succeed.
sub type ($self, $script)
{
	my $result = $self->try_typing($script);

	croak "on $self->{name}, this failed:\n$script\n$result->{stdout}$result->{stderr}" if $result->{status};
	return $result->{stdout} =~ s/\n\z//r;
}

# Every process of the host is killed.
sub crash ($self)
{
	$self->host->power_cut;
	$self->host->boot;
	return;
}

1;
