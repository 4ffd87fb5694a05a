package Nvwal::Test::Faults;

# Turning a server's faults on and off; tap-tests/faults/faults.c lists them.

use v5.36;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(start_with_faults);

# Start a node, stock or not, and return its faults.  They outlast a restart by this.
sub start_with_faults ($node, $start = sub { $node->start })
{
	my $self = $node->{faults} //= bless { directory => PostgreSQL::Test::Utils::tempdir() }, __PACKAGE__;

	local $ENV{NVWAL_FAULTS} = $self->{directory};
	local $ENV{LD_PRELOAD} = "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";
	$start->();
	return $self;
}

sub on ($self, $name, $value = '')
{
	return append_to_file("$self->{directory}/$name", $value);
}

sub off ($self, $name)
{
	return unlink "$self->{directory}/$name";
}

1;
