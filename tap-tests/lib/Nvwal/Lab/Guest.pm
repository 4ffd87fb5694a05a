# A host that is a QEMU virtual machine, with NVDIMMs and Soft-RoCE.  Its disk
# and NVDIMMs are files, which outlast a power cut.  Nvwal::Lab makes guests.

package Nvwal::Lab::Guest;

use v5.36;

use parent 'Nvwal::Lab::Host';

use Carp;
use JSON::PP qw(decode_json);
use Nvwal::Lab::Process;

my $DISK_MB = 4096;
my $NVDIMM_MB = 128;

# Features that speed up or harden a real CPU slow an emulated one down.  Fixed
# addresses let QEMU use its translation of a program again in the next process.
my $CPU = 'max,-erms,-avx,-avx2,-la57,-smap,-smep,-pku,-pks,-mpx';
my @KERNEL_OPTIONS = qw(console=ttyS0 quiet panic=-1 no_timer_check
  cryptomgr.notests mitigations=off norandmaps randomize_kstack_offset=off
  init_on_alloc=0 audit=0 apparmor=0);

# Beside virtio-pmem: memory that passes for an old NVDIMM, and soft-reserved memory
my @LOOKALIKE_OPTIONS = qw(memmap=128M!512M memmap=128M%640M-1+0xefffffff);

# Arguments: name, number (from 1), directory (for its files), results (for its
# logs), link (the socket of its port on the switch), fsdax, lookalikes and nvdimm_mb.
sub new ($class, %args)
{
	my $self = bless {
		nvdimm_mb => $NVDIMM_MB,
		%args,
		address => "192.0.2.$args{number}",
		disk => '/run/lab/disk',
		log_dir => '/run/lab/logs',
		next_port => 5432,
		own_log => "$args{results}/$args{name}.console",
		nvdimms => [ 'devdax', $args{fsdax} ? 'fsdax' : () ],
	}, $class;

	$self->_create_file($_, $self->{nvdimm_mb}) for @{ $self->{nvdimms} };
	$self->_create_file('virtio', $NVDIMM_MB) if $args{lookalikes};
	$self->_make_disk;
	return $self;
}

sub _make_disk ($self)
{
	my $disk = $self->_create_file('disk', $DISK_MB);
	my $options = 'lazy_itable_init=0,root_owner=' . join(':', $self->_owner);
	system('mkfs.ext4', '-q', '-E', $options, $disk) == 0
	  or croak "could not make a file system in $disk";
	return;
}

# Its DAX device, blank at first.
sub devdax { return '/dev/dax'; }

# A directory in its memory, for emulated rings.
sub tmpfs { return '/dev/shm'; }

# The network interface that has its address, and the RDMA device on that.
sub interface { return 'eth0'; }
sub rdma_device { return ($ENV{LAB_DEVICE} || 'rxe') . '0'; }

# A directory on file-system DAX.
sub fsdax ($self)
{
	croak "$self->{name} was made without file-system DAX" if !$self->{fsdax};
	return '/run/lab/fsdax';
}

# Give the namespace of a provider's region this mode, and return the device.
sub make_namespace ($self, $provider, $mode, $alignment = '2M')
{
	my $made = decode_json($self->output(<<"END", root => 1));
bus=\$(dirname \$(grep -lx $provider /sys/bus/nd/devices/ndbus*/provider))
region=\$(cd \$bus/ && echo region*)
ndctl create-namespace --force --reconfig=namespace\${region#region}.0 --mode=$mode --map=mem --align=$alignment
END
	my $device = '/dev/' . ($made->{blockdev} // $made->{daxregion}{devices}[0]{chardev});

	$self->output("chown $> $device", root => 1);
	return $device;
}

# Soft-iWARP has no counter, so there it is the interface's, with libpq's packets.
sub rdma_packets_received ($self)
{
	return $ENV{LAB_DEVICE}
	  ? $self->output('cat /sys/class/net/eth0/statistics/rx_packets')
	  : $self->SUPER::rdma_packets_received;
}

# From the next boot on, its NVDIMMs say that they would not be saved.
sub disarm ($self) { return $self->{unarmed} = 1; }

sub _create_file ($self, $kind, $megabytes)
{
	my $path = "$self->{directory}/$self->{name}.$kind";
	open(my $file, '>', $path) or croak "could not create $path: $!";
	truncate($file, $megabytes << 20) or croak "could not extend $path: $!";
	close $file;
	return $path;
}

sub _machine_options ($self)
{
	my $image = $ENV{NVWAL_LAB_IMAGE}
	  // croak 'the lab has no image; run "make lab-image"';
	return (
		(-r '/dev/kvm' && -w _ ? qw(-accel kvm) : ()),
		qw(-accel tcg -smp 1 -nodefaults -display none -no-reboot),
		-cpu => $CPU,
		-machine => 'pc,nvdimm=on',
		-m => '1G,slots=2,maxmem=8G',
		-kernel => "$image/vmlinux",
		-initrd => "$image/initramfs",
		-append => join(' ', @KERNEL_OPTIONS, $self->{lookalikes} ? @LOOKALIKE_OPTIONS : (), $self->_boot_options));
}

# The end of the kernel's command line.  What follows "--" is for tap-tests/lab/bin/init.
sub _boot_options ($self) { return '--', '"' . $self->_script('agent') . '"', $self->_owner; }

# QEMU's standard input is the agent's socket, and its standard error the log.
sub _channel_options
{
	return (
		-chardev => 'file,id=console,path=/dev/stderr,append=on',
		-serial => 'chardev:console',
		-chardev => 'socket,id=agent,fd=0',
		-device => 'virtio-serial-pci,max_ports=2',
		-device => 'virtserialport,chardev=agent,nr=1');
}

# Only QEMU is ever killed, so the host need not sync the disk's file.
sub _storage_options ($self)
{
	my $results = $self->{results} =~ s/,/,,/gr;
	my @options = (
		-virtfs => 'local,path=/,mount_tag=root,security_model=none,'
		  . 'readonly=on,multidevs=remap',
		-virtfs => "local,path=$results,mount_tag=logs,security_model=none",
		-drive => "file=$self->{name}.disk,if=virtio,format=raw,cache=unsafe");
	while (my ($slot, $kind) = each @{ $self->{nvdimms} })
	{
		push @options,
		  -object => "memory-backend-file,id=$kind,share=on,align=$self->{nvdimm_mb}M,"
		  . "mem-path=$self->{name}.$kind,size=$self->{nvdimm_mb}M",
		  -device => "nvdimm,memdev=$kind,slot=$slot" . ($self->{unarmed} ? ',unarmed=on' : '');
	}
	push @options,
	  -object => "memory-backend-file,id=virtio,share=on,align=128M,mem-path=$self->{name}.virtio,size=${NVDIMM_MB}M",
	  -device => 'virtio-pmem-pci,memdev=virtio'
	  if $self->{lookalikes};
	return @options;
}

sub _network_options ($self)
{
	return (
		-netdev => "stream,id=link,addr.type=unix,addr.path=$self->{link}",
		-device => 'virtio-net-pci,netdev=link,romfile=,'
		  . sprintf('mac=52:54:00:00:00:%02x', $self->{number}));
}

sub _launch ($self, $socket)
{
	return Nvwal::Lab::Process->new(
		command => [
			'qemu-system-x86_64', $self->_machine_options,
			$self->_channel_options, $self->_storage_options,
			$self->_network_options
		],
		directory => $self->{directory},
		log => $self->{own_log},
		channel => $socket);
}

sub _set_up ($self)
{
	return $self->start(
		[
			$self->_script('guest-setup'),
			$self->{name}, $self->{address},
			join(':', $self->_owner),
			$self->{boots} == 1 ? 'first' : 'again',
			$ENV{LAB_DEVICE} ? "$ENV{NVWAL_LAB_IMAGE}/siw.ko" : '',
			$ENV{LAB_LIBRARY} // ''
		],
		root => 1);
}

1;
