# The parts that measure small commits on a server alone.

package Nvwal::Bench::Part::Commits;

use v5.36;

use List::Util qw(max);
use POSIX qw(ceil);

use Nvwal::Bench::Contenders qw(SIX);
use Nvwal::Bench::Pgbench qw(memory_kb);
use Nvwal::Bench::Workloads qw(commit_loop inserts SCHEMA start_with_tables workloads);

# One-row commits on a server alone.
sub run_primary ($bench)
{
	my @servers = map { $bench->start($_) } $bench->contenders_with_release('ceiling', SIX);
	my @inserts = (
		(map { inserts('pgbench', $_) } 1, 8),
		(map { inserts('pgbench 328 B', $_, 328) } $bench->option('full') ? 1 : (), 8));
	my @results = $bench->at_least(
		$bench->pgbench(commit_loop('procedure loop'), \@servers),
		'same medium' => 1.4,
		ceiling => 0.92);

	for my $workload (@inserts)
	{
		push @results,
		  $bench->at_least(
			$bench->pgbench($workload, \@servers),
			'same medium' => 1.10,
			ceiling => 0.95,
			disk => 3);
	}
	return map { $bench->holds_speed($_) } @results;
}

# A new connection for each transaction, so that no backend has touched the ring.
# The server with its ring off has pg_wal on the medium, so that it differs from
# stock only in its program.
sub run_connect ($bench)
{
	my @servers = (
		(map { $bench->start($_) } $bench->contenders_with_release('same medium')),
		$bench->start('ring off', wal_on_medium => 1));
	my $workload = { %{ inserts('new connections', 1) }, options => ['--connect'] };
	my $result = $bench->pgbench($workload, \@servers, rounds => 2 * $bench->option('rounds'));

	return $bench->at_least($result, 'same medium' => 0.99)
	  ->target(commits_per_second => 'ring off', 'same medium', at_least => 0.99);
}

# The first lap of a new ring.  Every round has a new cluster, so stock has no
# segments to recycle either.

# A second of the procedure writes less than this.
my $MOST_MB_PER_SECOND = 100;

sub _renew (@servers)
{
	for my $server (@servers)
	{
		$server->remove;
		$server->create->start->define(SCHEMA);
	}
	return;
}

sub run_first_lap ($bench)
{
	my $ring_mb = max($bench->option('ring-size'), $MOST_MB_PER_SECOND * $bench->option('seconds'));
	my @servers = map { $bench->server($_, ring_mb => $ring_mb) } $bench->contenders('same medium');

	return $bench->at_least(
		$bench->pgbench(commit_loop('first lap'), \@servers, prepare => sub { _renew(@servers) }),
		'same medium' => 1);
}

# Latency and private memory must not grow with the ring, or with the WAL that a
# server has written.

my $FLAT = 1.10;

sub run_flat ($bench)
{
	my $wal = $bench->option('bulk-size');
	my $ring = int($wal / 10);
	my @servers =
	  map { $bench->start($bench->mode, label => $_->[0], ring_mb => $_->[1], warm_up_mb => $_->[2]) }
	  [ 'base', $ring, $wal ], [ '10x ring', 10 * $ring, $wal ], [ '10x WAL', $ring, 10 * $wal ];
	my $result =
	  $bench->pgbench(inserts('growth', 1), \@servers, latency_rounds => $bench->option('rounds'));

	# The session that wrote the WAL is still there, and is counted.
	$result->measure(1, \&memory_kb, what => 'memory round');
	for my $grown ('10x ring', '10x WAL')
	{
		$result->target($_, $grown, 'base', at_most => $FLAT)
		  for grep { $result->figures($_) } qw(latency_p50_us private_kb);
	}
	return $result->note("The base has a ring of $ring MB, and has written $wal MB of WAL.");
}

# pgbench's TPC-B, alone and mixed 1:3 with select-only.

# Connecting and filling each backend's caches would take all of a short run.
# Short runs are the noisiest, and there is time for more of them.
sub _measure_tpcb ($bench, $workload, $servers)
{
	my $stretch = ceil(sqrt($workload->{clients} / 36));
	my $seconds = $stretch * $bench->option('seconds');
	my $rounds = $stretch > 2 ? $bench->long_rounds : $bench->option('rounds');

	return $bench->pgbench(
		$workload, $servers,
		seconds => $seconds,
		rounds => $stretch == 1 ? 2 * $rounds : $rounds,
		latency_rounds => ceil($rounds / 4)
	)->note("Runs of $seconds s at scale ${\$bench->option('scale')}; the targets are for scale 50.");
}

sub run_tpcb ($bench)
{
	my $full = $bench->option('full');
	my @servers = map { start_with_tables($bench, $_, max_connections => 420) }
	  $bench->contenders_with_release('ceiling', 'same medium');
	my @workloads = (
		workloads('TPC-B', ['tpcb-like'], $full ? (8, 18, 36, 54, 96) : 8),
		workloads('TPC-B 1:3 select', [qw(tpcb-like@1 select-only@3)], $full ? (8, 96, 200, 400) : 96));

	return map { $bench->holds_speed($_) }
	  map { $bench->at_least(_measure_tpcb($bench, $_, \@servers), ceiling => 0.97, 'same medium' => 1) }
	  @workloads;
}

# TPC-B on data of ten times shared_buffers.  Clients keep evicting dirty pages,
# and such a page may be written only after its WAL.

# For each unit of scale, pgbench_accounts has these rows, and with its index these pages.
my ($ROWS, $PAGES) = (100_000, 1915);

# The timers of stopped processes run on, so a turn may begin with a drain, a flush
# by the WAL writer and a round of the background writer.  Short turns would thus
# do the very work that a client otherwise meets when it evicts a page.
my ($TURNS, $STRETCH) = (3, 3);

my $CLIENTS_IO = q{FROM pg_stat_io WHERE backend_type = 'client backend'}
  . q{ AND object = 'relation' AND context = 'normal'};
my %COUNTERS = (
	evictions_per_commit => "SELECT evictions $CLIENTS_IO",
	dirty_evictions_per_commit => "SELECT writes $CLIENTS_IO");

# After the last round's checkpoint every buffer is clean, and free to evict.
sub _dirty_buffers ($server, $scale, $buffers)
{
	return $server->sql('UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = ANY '
		  . "(ARRAY(SELECT random(1, $ROWS * $scale) FROM generate_series(1, $buffers)))");
}

sub _sizes ($server)
{
	return $server->sql(q{SELECT format('The accounts are %s, %s times shared_buffers.', }
		  . q{pg_size_pretty(bytes), round(1.0 * bytes / pg_size_bytes(current_setting('shared_buffers')), 1)) }
		  . q{FROM pg_total_relation_size('pgbench_accounts') bytes});
}

sub run_eviction ($bench)
{
	my $scale = $bench->option('scale');
	my $buffers = int($PAGES * $scale / 10);

	# wal_buffers would shrink with shared_buffers; this is what the other parts have.
	my @servers =
	  map { start_with_tables($bench, $_, shared_buffers => $buffers, wal_buffers => '8MB') }
	  $bench->contenders_with_release('ceiling');
	my $sizes = _sizes($servers[0]);
	my ($workload) = workloads('TPC-B with eviction', ['tpcb-like'], 8);
	my $result = $bench->pgbench(
		{ %$workload, turns => $TURNS, counters => \%COUNTERS },
		\@servers,
		seconds => $STRETCH * $bench->option('seconds'),
		latency_rounds => 1,
		prepare => sub { _dirty_buffers($_, $scale, $buffers) for @servers });

	return $bench->at_least($result->note($sizes), ceiling => 0.95);
}

# What nvwal's patches cost a server that has no ring, in user-space instructions.
# A single-user server runs the commit loop at two lengths, and the difference
# leaves its start and its end out.

my ($FEW, $MANY) = (200, 2200);

# The first that works here is used.  Virtual machines often have no counters.
my @COUNTERS = (
	{
		name => "perf, from the processor's counters",
		command => [ qw(perf stat -e instructions:u), '-x,' ],
		pattern => qr/^([1-9]\d*),[^,]*,\S*instructions/m
	},
	{
		name => "valgrind's cachegrind, because perf has no counters here",
		command => [qw(valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null)],
		pattern => qr/I\s+refs:\s+([\d,]+)/
	});

# Returns undef if the counter or the command fails.
sub _count ($counter, $host, $command, $input = '')
{
	my $result = $host->run([ @{ $counter->{command} }, @$command ], stdin => $input);
	my ($count) = $result->{status} == 0 ? $result->{stderr} =~ $counter->{pattern} : ();

	return ($count && $count =~ tr/,//dr), $result->{stderr};
}

sub _instructions ($counter, $server, $commits)
{
	my ($count, $errors) = _count(
		$counter, $server->host,
		[ $server->program('postgres'), qw(--single -c exit_on_error=on -D), $server->data_dir, 'postgres' ],
		"CALL commit_loop($commits)\n");

	return $count // die "could not count the instructions of \"${\$server->label}\":\n$errors\n";
}

sub _per_commit ($counter, $server)
{
	my ($few, $many) = map { _instructions($counter, $server, $_) } $FEW, $MANY;

	return instructions_per_commit => ($many - $few) / ($MANY - $FEW);
}

# The call leaves behind what only the first one has to do.
sub _prepare ($server)
{
	$server->create->start->define(SCHEMA . "CALL commit_loop($FEW)")->stop;
	return $server;
}

sub run_ring_off ($bench)
{
	my ($counter) = grep { (_count($_, $bench->site->host, ['true']))[0] } @COUNTERS;
	die "neither perf nor valgrind can count instructions here; install valgrind\n" if !$counter;
	my @servers = map { _prepare($bench->server($_)) } 'disk', 'ring off';

	return $bench->result('ring off', @servers)
	  ->measure($bench->option('full') ? $bench->long_rounds : 1, sub ($server) { _per_commit($counter, $server) })
	  ->target(instructions_per_commit => 'ring off', 'disk', at_most => 1.01)
	  ->note("Counted by $counter->{name}.");
}

1;
