# TPC-B on data of ten times shared_buffers.  Clients keep evicting dirty pages,
# and such a page may be written only after its WAL.

package Nvwal::Bench::Part::Eviction;

use v5.36;

use Nvwal::Bench::TpcbTables qw(fill_page_cache start_with_tables workloads);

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

sub run ($bench)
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
		prepare => sub {
			fill_page_cache(@servers);
			_dirty_buffers($_, $scale, $buffers) for @servers;
		});

	return $bench->at_least($result->note($sizes), ceiling => 0.95);
}

1;
