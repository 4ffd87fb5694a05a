# Messages between a host object and its agent: lists of byte strings.

package Nvwal::Lab::Wire;

use strict;
use warnings;

use Exporter 'import';
our @EXPORT_OK = qw(read_message write_message);

sub _read_exactly
{
	my ($channel, $length) = @_;
	my $bytes = '';
	while (length $bytes < $length)
	{
		sysread($channel, $bytes, $length - length $bytes, length $bytes)
		  or return;
	}
	return $bytes;
}

# Returns a reference to the list, or nothing once the other end is gone.
sub read_message
{
	my ($channel) = @_;
	my $header = _read_exactly($channel, 4) // return;
	my $body = _read_exactly($channel, unpack('N', $header)) // return;
	return [ unpack('(N/a*)*', $body) ];
}

# If the other end is gone, the next read says so.
sub write_message
{
	my ($channel, @fields) = @_;
	my $bytes = pack('N/a*', pack('(N/a*)*', @fields));
	while (length $bytes)
	{
		my $written = syswrite($channel, $bytes) or last;
		substr($bytes, 0, $written, '');
	}
	return;
}

1;
