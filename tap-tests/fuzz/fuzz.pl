# Run each fuzz target from a valid input, for $FUZZ_RUNS inputs with a fixed seed.
# An input that fails is left among the results.

use v5.36;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;

my $runs = $ENV{FUZZ_RUNS} || 200_000;
my $seed = $ENV{SEED} || 1;

my $scratch = PostgreSQL::Test::Utils::tempdir();
system_or_bail('tar', '-xf', 'tap-tests/compat/format-1.tar.gz', '-C', $scratch);
my $ring = slurp_file("$scratch/ring");
my ($memory_marker) = run_command([qw(tar -xOf tap-tests/compat/format-1-marker-3.tar.gz pg_wal/nvwal_marker)]);
$memory_marker .= "\n";

# The parts of a header, as offset and length, in the order that fuzz_header.c takes them
my @parts = ([ 0, 12 ], [ 12288, 8 ], [ 16384, 8 ], [ 16448, 40 ], [ 4096, 1400 ], [ 16512, 40 ], [ 8192, 1400 ]);

my %valid = (
	header => join('', "\1", map { substr $ring, $_->[0], $_->[1] } @parts),
	marker => slurp_file("$scratch/pg_wal/nvwal_marker"),
	message => "\1B" . "\0" x 32,

	# Two batches, the second of which calls the first flushed
	records => "\3\xc0\xff\x1f" . "\0\0\1\x64\1" . "\1\x64\1\x64\1\xc8\1",

	# Direct write: a grant, a batch and its answer, a forged S and a forged B
	stream => "\1\0" . "\4\3\2" . "\0\1\x64\3\2\5\4\6\3\2" . "\x08" . "\1\0" x 4 . "\2" . "\7\1\0\1\1\5");

# An input of these is a whole history, and takes far longer.
my %share = (records => 0.25, stream => 0.1);

# Their rings are in ordinary memory.
local $ENV{PMEM_NO_FLUSH} = 1;

for my $target (sort keys %valid)
{
	my $count = int($runs * ($share{$target} // 1));

	mkdir "$scratch/$target";
	append_to_file("$scratch/$target/valid", $valid{$target});
	append_to_file("$scratch/$target/memory", $memory_marker) if $target eq 'marker';
	command_checks_all(
		[
			"$ENV{NVWAL_TEST_PROGRAMS}/fuzz_$target", "-runs=$count", "-seed=$seed",
			'-use_value_profile=1', '-timeout=10', "-artifact_prefix=$ENV{NVWAL_RESULTS}/",
			"$scratch/$target"
		],
		0, [qr/^$/], [qr/^Done $count runs/m], "$target: $count inputs");
}

done_testing();
