# The benchmark runs, and draws the right conclusions from its figures.  Nothing
# here depends on how fast anything is.

use v5.36;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use List::Util qw(sum0);
use Nvwal::Bench::Result;
use Nvwal::Bench::Server;
use Nvwal::Bench::Session;
use PostgreSQL::Test::Utils;
use Test::More;

# A result with figures that are given, round by round.
sub result_of (%rounds)
{
	my @servers = map { bless { label => $_ }, 'Nvwal::Bench::Server' } keys %rounds;

	return Nvwal::Bench::Result->new('given', @servers)->measure(scalar @{ $rounds{ours} },
		sub ($server) { commits_per_second => shift @{ $rounds{ $server->label } } });
}

# The target "at least 2".
sub judged (%rounds)
{
	my ($target) =
	  result_of(%rounds)->target(commits_per_second => 'ours', 'theirs', at_least => 2)->targets;
	return [ @{ $target->{ratio} }{qw(q1 median q3)}, $target->{verdict}, !!$target->{firm} ];
}

# A session that starts no server.  $release is the release's install, if it has one.
sub session ($release, %option)
{
	my $site = bless { release => $release }, 'Nvwal::Bench::Site';

	return bless { option => \%option, site => $site, mode => 'ours' }, 'Nvwal::Bench::Session';
}

sub speed_verdict (%rates)
{
	my $result = result_of(map { $_ => [ $rates{$_} ] } keys %rates);

	return join ' ', map { $_->{verdict} } session('built')->holds_speed($result)->targets;
}

sub chosen (@arguments)
{
	return join ', ', session(@arguments)->contenders_with_release('ceiling', 'disk');
}

is_deeply(judged(ours => [ 30, 400, 2 ], theirs => [ 10, 100, 1 ]),
	[ 2.5, 3, 3.5, 'met', !!1 ], 'only figures of the same round are divided');
is_deeply(judged(ours => [ 1, 3, 12 ], theirs => [ 1, 2, 2 ]),
	[ 1.25, 1.5, 3.75, 'missed', !!0 ], 'one lucky round does not meet a target');
is_deeply(judged(ours => [3], theirs => [1]),
	[ 3, 3, 3, 'met', !!0 ], 'and one round alone is not firm');

is(speed_verdict(ours => 98, release => 100, ceiling => 200), 'met', 'speed holds near the release');
is(speed_verdict(ours => 96, release => 100, ceiling => 96), 'met', 'or at the ceiling');
is(speed_verdict(ours => 96, release => 100, ceiling => 97), 'missed', 'but not below both');
is(speed_verdict(ours => 96, ceiling => 97), '', 'and is not judged without the release');

is(chosen('built'), 'release, disk, ceiling, ours', 'the release joins the rivals');
is(chosen(undef), 'disk, ceiling, ours', 'if it is built');
is(chosen('built', with => [qw(release ceiling)]),
	'ceiling, release, ours', '--with leaves out the others, and runs nobody twice');

is( join(' ',
		map { $_->{verdict} }
		  map { result_of(ours => [ 1, 9, 30 ])->target_below(commits_per_second => 'ours', 'bound', $_)->targets }
		  8, 10),
	'missed met',
	'a figure is held to a constant');

local $ENV{NVWAL_RESULTS} = my $results = PostgreSQL::Test::Utils::tempdir();
my @bench = ('tap-tests/bench/bench', '--only=receivewal', '--rounds=1', '--ring-size=2');

command_fails_like([ @bench, '--only=nothing' ], qr/no part "nothing"; the parts are primary/,
	'an unknown part is refused');
command_fails_like([ @bench, '--with=nobody' ], qr/no contender "nobody"; the contenders are release/,
	'and so is an unknown contender');
command_fails_like([ @bench, '--workload=(' ], qr/is not a regular expression/, 'and a malformed pattern');
command_fails_like([ @bench, '--workload=nothing' ], qr/no workload of these parts matches/,
	'a pattern that matches nothing is no success');
delete local $ENV{NVWAL_RELEASE};
command_checks_all(\@bench, 0,
	[ qr/EMULATED/, qr/last release is not built/, qr/Targets: \d of 4 met/ ],
	[qr/8 clients: latency round 1/], 'a part runs, shows progress, and names the stand-in');

my ($one, $eight) = @{ decode_json(slurp_file("$results/bench.json"))->{results} };
for my $metric (qw(commits_per_second cpu_us_per_commit latency_p50_us latency_worst_us))
{
	is(scalar(grep { $_ > 0 } map { @$_ } @{ $eight->{$metric} }{ 'pg_receivewal', 'ring', 'no standby' }),
		3, "each contender has its $metric");
}
cmp_ok(
	abs($one->{targets}[0]{ratio}{median} -
		  $one->{commits_per_second}{ring}[0] / $one->{commits_per_second}{pg_receivewal}[0]),
	'<', 1e-6, 'the ratio is that of the rates');
cmp_ok(
	abs(8e6 / $eight->{commits_per_second}{limit}[0] - 8e6 / $eight->{commits_per_second}{'no standby'}[0] -
		  $eight->{round_trip_us}{limit}[0]),
	'<', 1e-3, "at the limit, each client's commit takes a round trip more than a local one");
cmp_ok(abs(sum0(values %{ $one->{breakdown_us}{ring} }) - 1e6 / $one->{commits_per_second}{ring}[0]),
	'<', 1e-3, "the shares add up to a commit's time");
like(slurp_file("$results/commit-time.svg"), qr/EMULATED.*round trip.*replica, 1 client/s, 'and are plotted');
like(slurp_file("$results/$_.svg"), qr{\A<svg .*EMULATED.*pg_receivewal.*</svg>\n\z}s, "$_ is plotted")
  for qw(targets replica-8-clients);

# This build stands in for the other installs, which a test cannot count on.
local @ENV{qw(NVWAL_STOCK NVWAL_RELEASE)} = ($ENV{NVWAL_INSTALL}) x 2;
command_checks_all(
	[ qw(tap-tests/bench/bench --only=eviction --rounds=1 --ring-size=2 --scale=1) ], 0,
	[ qr/ 10\.\d times shared_buffers/, qr/x release +x ceiling/, qr{/ ceiling .* >= 0\.95} ],
	[qr/eviction, 8 clients: round 1/], 'the part "eviction" runs, against the release too');

my $dirty = decode_json(slurp_file("$results/bench.json"))->{results}[0]{dirty_evictions_per_commit};
is(scalar(grep { $_->[0] > 0.1 } values %$dirty), 3, "each contender's clients evict dirty pages");

command_ok(
	[
		qw(tap-tests/bench/bench --rounds=1 --ring-size=2 --with=release --no-latency --commits=1),
		'--only=standby,adverse,stalls', '--workload=asynchronous loop|relay, 1|changing'
	],
	'the parts with a standby run');
my @picked = @{ decode_json(slurp_file("$results/bench.json"))->{results} };
is_deeply([ map { $_->{workload} } @picked ], [ 'asynchronous loop', '1 ms relay, 1 client', 'changing load' ],
	'--workload picks by name');
ok(!$picked[0]{replay_lag_ms}, '--no-latency leaves the further rounds out');
is(scalar(grep { $_->[0] > 0 } values %{ $picked[1]{cpu_us_per_commit} }), 2, 'nanoseconds of CPU are counted');
cmp_ok($picked[2]{latency_worst_us}{$_}[0], '>', 0, 'the slowest commit is found')
  for keys %{ $picked[2]{commits} };

done_testing();
