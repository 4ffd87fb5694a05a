#!/usr/bin/perl
# nvwalctl check on device DAX, file-system DAX and Soft-RoCE.

use v5.36;

use JSON::PP qw(decode_json);
use Test::More;

use Nvwal::Lab;

my ($guest) = Nvwal::Lab::emulated_guests({ name => 'alpha', fsdax => 1 });
my $file = $guest->fsdax . '/ring';

# The exit status, the medium, and each finding as "RESULT: MESSAGE; REMEDY".
sub check ($path, $size, @wrapper)
{
	my $run = $guest->run([ @wrapper, qw(nvwalctl check --json --rdma), "--nvwal-size=$size", $path ]);
	note $run->{stdout}, $run->{stderr};
	my $json = decode_json($run->{stdout});
	my %found = map { $_->{name} => "$_->{result}: $_->{message}; " . ($_->{remedy} // '') }
	  @{ $json->{findings} };
	return { %found, status => $run->{status}, medium => $json->{medium} };
}

my $device = check($guest->devdax, '8MB');
is("@$device{qw(status medium)}", '0 devdax', 'a DAX device is fit to receive over RDMA');
like($device->{alignment}, qr/^ok: .* 2048 kB/, 'it has huge pages');
like($device->{rdma_device}, qr/^ok: \w+0 is up, connects to itself/, 'the RDMA device is tried');
like($device->{registration}, qr/^ok: .* 8 MB/, 'and registers it');

my $limited = check($guest->devdax, '1GB', 'prlimit', '--memlock=1048576');
is($limited->{contents}, 'ok: blank; ', 'checking has left the device blank');
like($limited->{size}, qr/^problem: .* room for 124 MB/, 'a ring can be too large for it');
like($limited->{registration}, qr/^problem: .*ulimit -l/, 'or for the locked-memory limit');

like(
	$guest->output([ qw(prlimit --memlock=1048576 nvwalctl check --nvwal-size=2), $guest->devdax ]),
	qr/^warning +locked_memory +the limit is 1024 kB.* needs 3072 kB\n.*ulimit -l/m,
	'which without --rdma is a warning');

my $new = check($file, '8MB', 'prlimit', '--memlock=2097152');
is($new->{medium}, 'fsdax', 'file-system DAX is recognized before there is a file');
like($new->{alignment}, qr/blocks are (not )?aligned/, 'its blocks are looked at');
like($new->{registration}, qr/^problem: .*on-demand paging.*DAX device/, 'Soft-RoCE cannot write to it');

like($new->{locked_memory}, qr/^ok/, 'it would be paged, and not locked');

$guest->output("test ! -e $file; touch $file");
is(check($file, '8MB')->{medium}, 'fsdax', 'so is an empty file, which cannot be mapped');

# As with EFA, the device is up and registers memory.
$guest->output('rm /dev/infiniband/rdma_cm', root => 1);
my $unconnected = check($guest->devdax, '8MB');
like($unconnected->{registration}, qr/^ok/, 'an adapter without a connection manager can register the medium');
like("@$unconnected{qw(status rdma_device)}", qr/^1 problem: .*cannot connect to itself/, 'but is not fit');

done_testing();
