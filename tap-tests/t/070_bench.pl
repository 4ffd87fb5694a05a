# The benchmark runs, and draws the right conclusions from its figures.  Nothing
# here depends on how fast anything is.

use v5.36;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use Nvwal::Bench::Result;
use Nvwal::Bench::Server;
use PostgreSQL::Test::Utils;
use Test::More;

# The target "at least 2" for figures that are given, round by round.
sub judged (%rounds)
{
	my @servers = map { bless { label => $_ }, 'Nvwal::Bench::Server' } keys %rounds;
	my $result = Nvwal::Bench::Result->new('given', @servers);

	$result->measure(scalar @{ $rounds{ours} },
		sub ($server) { rate => shift @{ $rounds{ $server->label } } });
	my ($target) = $result->target(rate => 'ours', 'theirs', at_least => 2)->targets;
	return [ @{ $target->{ratio} }{qw(q1 median q3)}, $target->{verdict}, !!$target->{firm} ];
}

is_deeply(judged(ours => [ 30, 400, 2 ], theirs => [ 10, 100, 1 ]),
	[ 2.5, 3, 3.5, 'met', !!1 ], 'only figures of the same round are divided');
is_deeply(judged(ours => [ 1, 3, 12 ], theirs => [ 1, 2, 2 ]),
	[ 1.25, 1.5, 3.75, 'missed', !!0 ], 'one lucky round does not meet a target');
is_deeply(judged(ours => [3], theirs => [1]),
	[ 3, 3, 3, 'met', !!0 ], 'and one round alone is not firm');

local $ENV{NVWAL_RESULTS} = my $results = PostgreSQL::Test::Utils::tempdir();
my @bench = ('tools/bench/bench', '--only=receivewal', '--rounds=1', '--ring-size=2');

command_fails_like([ @bench, '--only=nothing' ], qr/no part "nothing"; the parts are primary/,
	'an unknown part is refused');
command_checks_all(\@bench, 0, [ qr/EMULATED/, qr/Targets: \d of 2 met/ ],
	[qr/8 clients: latency round 1/], 'a part runs, shows progress, and names the stand-in');

my ($one, $eight) = @{ decode_json(slurp_file("$results/bench.json"))->{results} };
for my $metric (qw(commits_per_second cpu_us_per_commit latency_p50_us latency_worst_us))
{
	is(scalar(grep { $_ > 0 } map { @$_ } values %{ $eight->{$metric} }),
		2, "each contender has its $metric");
}
cmp_ok(
	abs($one->{targets}[0]{ratio}{median} -
		  $one->{commits_per_second}{ring}[0] / $one->{commits_per_second}{pg_receivewal}[0]),
	'<', 1e-6, 'the ratio is that of the rates');
like(slurp_file("$results/$_.svg"), qr{\A<svg .*EMULATED.*pg_receivewal.*</svg>\n\z}s, "$_ is plotted")
  for qw(targets replica-8-clients);

done_testing();
