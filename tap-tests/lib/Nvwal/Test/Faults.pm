package Nvwal::Test::Faults;

# Turning a server's faults on and off, which tap-tests/faults/faults.c lists, and
# damaging or forging its files.

use v5.36;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(start_with_faults overwrite move_into_records);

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

sub overwrite ($path, $offset, $bytes)
{
	open my $file, '+<:raw', $path or die "could not open $path: $!";
	seek $file, $offset, 0;
	print {$file} $bytes;
	return close $file;
}

sub crc32c ($bytes)
{
	my $crc = 0xFFFFFFFF;

	for my $byte (unpack 'C*', $bytes)
	{
		$crc ^= $byte;
		$crc = ($crc >> 1) ^ ($crc & 1 ? 0x82F63B78 : 0) for 1 .. 8;
	}
	return $crc ^ 0xFFFFFFFF;
}

sub sealed ($bytes)
{
	return $bytes . pack 'L<', crc32c($bytes);
}

# Make a ring of format 1 into what direct write leaves of a stalled standby: its
# header tells of no WAL, and its records of all of it.  The numbers here are the
# format's, and must not follow a change in the code.
sub move_into_records ($path)
{
	my $ring = slurp_file($path);
	my ($durable, $drained) = unpack '@12288 Q< @16384 Q<', $ring;
	my $data = 2 * 1024 * 1024;
	my @ends = map { $drained + int(($durable - $drained) * $_ / 3) } 1 .. 3;

	# In use and with records, in place of in use and a primary's
	substr $ring, $_ + 36, 4, pack 'L<', 0x05 for 4096, 8192;
	substr $ring, $_, 1400, sealed(substr $ring, $_, 1396) for 4096, 8192;
	substr $ring, 12288, 8, pack 'Q<', $drained;

	# The first batch has lost its record, and the last lies in slot 0 again.
	for my $batch (1, 2)
	{
		my ($start, $end) = @ends[ $batch - 1, $batch ];
		my $wal = substr $ring, $data + $start % (length($ring) - $data), $end - $start;

		substr $ring, $data - 4096 + 64 * ((14 + $batch) % 16), 32,
		  sealed(pack 'Q< Q< Q< L<', $ends[0], $start, $end, crc32c($wal));
	}
	unlink $path;
	append_to_file($path, $ring);
	return;
}

1;
