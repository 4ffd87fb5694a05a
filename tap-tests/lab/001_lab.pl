#!/usr/bin/perl
# What the other lab tests take for granted about the lab itself.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Wait qw(wait_until);

my ($guest) = Nvwal::Lab::emulated_guests({ name => 'guest', fsdax => 1 });

is_deeply(
	$guest->run('cat; echo err >&2; exit 3', stdin => "o\0ut"),
	{ status => 3, stdout => "o\0ut", stderr => "err\n" },
	'a command gets its input and returns its status and output');
unlike($guest->output('ip route'), qr/default/, 'a guest has no route outside');

# Overwriting in place changes no metadata, so only the medium decides.
my ($disk, $fsdax) = ($guest->disk, $guest->fsdax);
$guest->output(
	"for d in $disk $fsdax; do echo old >\$d/file; sync \$d/file \$d; done;"
	  . "for d in $disk $fsdax; do echo new 1<>\$d/file; done");
$guest->power_cut;
$guest->boot;
is($guest->output("cat $disk/file"), 'old',
	'a power cut loses what was not synced to the disk');
is($guest->output("cat $fsdax/file"), 'new',
	'a power cut keeps what was stored in an NVDIMM');
$guest->power_cut;

sub is_alive ($pid)
{
	open(my $file, '<', "/proc/$pid/stat") or return 0;
	my $stat = <$file>;
	close $file;
	return $stat && $stat !~ /\) Z /;
}

sub qemus_of ($parent)
{
	my @pids;
	for my $path (glob '/proc/[0-9]*/stat')
	{
		open(my $file, '<', $path) or next;
		push @pids, $1 if (<$file> // '') =~ /^(\d+) \(qemu.*\) \S $parent /;
		close $file;
	}
	return @pids;
}

# The program ends while its guest boots, which spares the test that wait.
my $program = <<'END';
use Nvwal::Lab;
$SIG{USR1} = sub { close STDERR; die };
Nvwal::Lab::emulated_guests('doomed');
sleep;
END
for my $signal (qw(INT TERM KILL USR1))
{
	# A shell's background jobs inherit it ignored.
	local $SIG{INT} = 'DEFAULT';
	my $pid = fork() // die "could not fork: $!";
	exec $^X, '-e', $program if $pid == 0;
	my @qemus;
	wait_until('the switch and the guest run',
		sub { (@qemus = qemus_of($pid)) == 2 });

	kill $signal, $pid;
	wait_until('the program has ended', sub { !is_alive($pid) });
	waitpid($pid, 0);
	my $ending = $signal eq 'USR1' ? 'dies' : "gets SIG$signal";
	isnt($?, 0, "a program that $ending reports failure");
	ok( eval {
			wait_until('QEMU is gone', sub { !grep { is_alive($_) } @qemus });
		},
		"a program that $ending leaves no QEMU behind");
}

done_testing();
