# A place to run contenders: a host of the lab, its installs and its medium.

package Nvwal::Bench::Site;

use v5.36;

use File::Temp qw(tempdir);

use Nvwal::Bench::Server;
use Nvwal::Lab::Local;
use Nvwal::Lab::Machine;

sub this_machine ($class, $pmem)
{
	return $class->new(
		host => Nvwal::Lab::Local->new('bench'),
		nvwal => $ENV{NVWAL_INSTALL},
		stock => $ENV{NVWAL_STOCK},
		release => $ENV{NVWAL_RELEASE},
		medium => tempdir(DIR => $pmem // $ENV{NVWAL_SHM}, CLEANUP => 1),
		emulated => !$pmem,
		logs => $ENV{NVWAL_SHM});
}

# The lab's machines 1 and 2, on which stock PostgreSQL is installed in $stock.
sub lab_machines ($class, $stock)
{
	my @hosts =
	  Nvwal::Lab::Machine::take($ENV{NVWAL_RESULTS}, map { { name => "machine$_" } } 1, 2);

	return map { $class->_lab_machine($hosts[ $_ - 1 ], "NVWAL_LAB_$_", $stock) } 1, 2;
}

sub _lab_machine ($class, $host, $variables, $stock)
{
	my $fsdax = $ENV{"${variables}_FSDAX"};

	die "${\$host->name} has no $stock/bin/postgres; copy build/stock/install there, "
	  . "or say where it is with --machine-stock\n"
	  if $host->run([ 'test', '-x', "$stock/bin/postgres" ])->{status} != 0;
	return $class->new(
		host => $host,
		nvwal => $host->output('command -v nvwalctl') =~ s{/bin/nvwalctl\z}{}r,
		stock => $stock,
		medium => $fsdax ? $host->fsdax : $host->tmpfs,
		emulated => !$fsdax,
		devdax => $ENV{"${variables}_ERASE_DEVDAX"},
		logs => $host->tmpfs);
}

# Arguments: host; the installs nvwal and stock; medium, a directory, and whether
# it is emulated; logs, a directory on tmpfs; optionally devdax, and the install release.
sub new ($class, %args)
{
	return bless { %args, servers => [], cores => $args{host}->output(['nproc']) }, $class;
}

sub host ($self) { return $self->{host}; }
sub has_release ($self) { return defined $self->{release}; }

sub describe ($self)
{
	return {
		cores => 0 + $self->{cores},
		cpu => $self->host->output(q{sed -n '/^model name/ { s/.*: //p; q }' /proc/cpuinfo}),
		kernel => $self->host->output([qw(uname -r)])
	};
}

# A server that is yet to be made; see Nvwal::Bench::Server for the arguments.
sub server ($self, $contender, %args)
{
	my $server = Nvwal::Bench::Server->new($self, $contender, %args);

	push @{ $self->{servers} }, $server;
	return $server;
}

# Removes every server, so that the next part has the site to itself.
sub clear ($self)
{
	$_->remove for reverse splice @{ $self->{servers} };
	return;
}

1;
