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

# The parts of a header, as offset and length, in the order that fuzz_header.c takes them
my @parts = ([ 0, 12 ], [ 12288, 8 ], [ 16384, 8 ], [ 16448, 40 ], [ 4096, 1400 ], [ 16512, 40 ], [ 8192, 1400 ]);

my %valid = (
	header => join('', "\1", map { substr $ring, $_->[0], $_->[1] } @parts),
	marker => slurp_file("$scratch/pg_wal/nvwal_marker"),
	message => "\1B" . "\0" x 32);

for my $target (sort keys %valid)
{
	mkdir "$scratch/$target";
	append_to_file("$scratch/$target/valid", $valid{$target});
	command_checks_all(
		[
			"$ENV{NVWAL_TEST_PROGRAMS}/fuzz_$target", "-runs=$runs", "-seed=$seed",
			'-use_value_profile=1', '-timeout=10', "-artifact_prefix=$ENV{NVWAL_RESULTS}/",
			"$scratch/$target"
		],
		0, [qr/^$/], [qr/^Done $runs runs/m], "$target parser");
}

done_testing();
