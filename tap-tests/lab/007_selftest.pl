#!/usr/bin/perl
# nvwalctl selftest passes on an NVDIMM, and fails on memory that only looks like one.

use v5.36;

use JSON::PP qw(decode_json);
use Test::More;

use Nvwal::Lab;
use Nvwal::Wait qw(wait_until);

my ($tested, $other) = Nvwal::Lab::emulated_guests({ name => 'tested', lookalikes => 1 }, 'other');
my $secret = '--secret-file=' . $tested->disk . '/secret';
$_->output('cat >' . $_->disk . '/secret; sync', stdin => "sixteen characters or more\n") for $tested, $other;

# A twin serves one test, so each medium has one of its own.
sub start_twin ($port)
{
	my $twin = $other->start([ qw(nvwalctl selftest), '--listen=' . $other->address, "--port=$port", $secret ]);

	wait_until('the twin listens', sub { $other->output("ss -Hltn sport = :$port") });
	return qw(nvwalctl selftest --json --rdma), '--peer=' . $other->address, "--port=$port", $secret;
}

sub report (@command)
{
	my $run = $tested->run(\@command);

	note $run->{stdout}, $run->{stderr};
	return { decode_json($run->{stdout})->%*, status => $run->{status} };
}

# The exit status, and the results of local flushes and of direct write
sub verdict (@command)
{
	my $report = report(@command);

	return join ' ', $report->{status}, map { $_->{result} } $report->{power_cut}->@{qw(local_flushes direct_write)};
}

my $measured = report(start_twin(7001), $tested->devdax, '--disk=' . $tested->disk);
is("@$measured{qw(status medium)}", '0 devdax', 'an NVDIMM is measured');
is_deeply(
	[ map { [ @$_{qw(method result)}, $_->{bytes_verified} > 8 * 2**20, $_->{median_ns} > 0 ] } $measured->{round_trips}->@* ],
	[ map { [ $_, 'passed', 1, 1 ] } qw(tcp standby_persists direct_write) ],
	'over TCP and by both methods, with every byte verified');

my %cut = (
	nvdimm => [ start_twin(7002), '--power-cut', $tested->devdax ],
	memmap => [ start_twin(7003), '--power-cut', $tested->make_namespace('e820', 'devdax') ]);
for my $name (sort keys %cut)
{
	my $log = $tested->log_dir . "/$name.log";

	$tested->start([ 'sh', '-c', 'exec "$@" 2>"$0"', $log, $cut{$name}->@* ]);
	wait_until("$name asks for the cut", sub { $tested->run([ qw(grep -q), 'power now', $log ])->{status} == 0 });
}
$tested->power_cut;
$tested->boot;
wait_until('the twins have noticed', sub { !$other->output('ss -Htn state established') });

$cut{memmap}[-1] = $tested->make_namespace('e820', 'devdax');
is(verdict($cut{memmap}->@*), '1 failed failed', 'memory that was only reserved fails');

# Turn over the bits of the second lane's data, which begins at 14 MB.  A device can only be mapped.
my @invert = (qw(perl -e), <<'END', $tested->devdax);
open my $device, '+<', $ARGV[0] or die "open: $!";
my $address = syscall(9, 0, 16 * 2**20, 3, 1, fileno $device, 0) + 14 * 2**20;
pipe my $out, my $in;
for my $page (map { $address + $_ * 4096 } 0 .. 63)
{
	syswrite $in, ~unpack 'P4096', pack 'Q', $page;
	syscall(0, fileno $out, $page, 4096) == 4096 or die "read: $!";
}
END
$tested->output(\@invert);
is(verdict($cut{nvdimm}->@*), '1 passed failed', 'a loss by direct write alone is told apart');
$tested->output(\@invert);
is(verdict($cut{nvdimm}->@*), '0 passed passed', 'an NVDIMM passes');
like($tested->output([ qw(nvwalctl check --nvwal-size=8MB), $tested->devdax ]), qr/contents +blank/, 'and is blank afterwards');

done_testing();
