package Nvwal::Test::Sysfs;

# A made-up sysfs, in which every file system lies on one region of persistent
# memory.  Programs see it while environment() is in theirs.

use v5.36;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use File::Path qw(make_path);
use PostgreSQL::Test::Utils qw(append_to_file);

my $BLOCK_DEVICE = 'region0/pfn0.1/block/pmem0';

# Two sound modules, on a real machine.  The names are relative to the bus.
my %SOUND = (
	provider => 'ACPI.NFIT',
	'region0/devtype' => 'nd_pmem',
	'region0/pfn0.1/devtype' => 'nd_pfn',
	'region0/persistence_domain' => 'memory_controller',
	'region0/read_only' => 0,
	'region0/badblocks' => '',
	'region0/mapping0' => 'nmem0,0,1073741824,0',
	'region0/mapping1' => 'nmem1,0,1073741824,1',
	'nmem0/nfit/flags' => '',
	'nmem1/nfit/flags' => 'smart_notify ',
	'../cpuinfo' => "flags\t: fpu clwb");

sub new ($class)
{
	my $self = bless { faults => PostgreSQL::Test::Utils::tempdir() }, $class;

	make_path("$self->{faults}/ndbus0/$BLOCK_DEVICE");
	symlink "ndbus0/$BLOCK_DEVICE", "$self->{faults}/device" or die "symlink: $!";
	return $self->is;
}

sub environment ($self)
{
	return NVWAL_FAULTS => $self->{faults}, LD_PRELOAD => "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";
}

# Make it sound but for these files.  One that is undefined is not there.
sub is ($self, %changes)
{
	my %files = ((map { $_ => undef } keys $self->{files}->%*), %SOUND, %changes);

	while (my ($name, $text) = each %files)
	{
		my $path = "$self->{faults}/ndbus0/$name";

		make_path(dirname($path));
		append_to_file("$path.new", ($text // '') . "\n");
		rename "$path.new", $path or die "rename: $!";
		unlink $path if !defined $text;
	}
	$self->{files} = \%files;
	return $self;
}

# From now on, file systems lie on a volume that the block device is a part of.
sub add_volume ($self)
{
	make_path("$self->{faults}/dm-0/slaves");
	symlink "../../ndbus0/$BLOCK_DEVICE", "$self->{faults}/dm-0/slaves/pmem0" or die "symlink: $!";
	unlink "$self->{faults}/device";
	return symlink 'dm-0', "$self->{faults}/device";
}

1;
