# pgbench's TPC-B, alone and mixed 1:3 with select-only.

package Nvwal::Bench::Part::Tpcb;

use v5.36;

use POSIX qw(ceil);

use Nvwal::Bench::TpcbTables qw(fill_page_cache start_with_tables workloads);

# Connecting and filling each backend's caches would take all of a short run.
# Short runs are the noisiest, and there is time for more of them.
sub _measure ($bench, $workload, $servers)
{
	my $stretch = ceil(sqrt($workload->{clients} / 36));
	my $seconds = $stretch * $bench->option('seconds');
	my $rounds = $stretch > 2 ? $bench->long_rounds : $bench->option('rounds');

	return $bench->pgbench(
		$workload, $servers,
		seconds => $seconds,
		rounds => $stretch == 1 ? 2 * $rounds : $rounds,
		latency_rounds => ceil($rounds / 4),
		prepare => sub { fill_page_cache(@$servers) }
	)->note("Runs of $seconds s at scale ${\$bench->option('scale')}; the targets are for scale 50.");
}

sub run ($bench)
{
	my $full = $bench->option('full');
	my @servers = map { start_with_tables($bench, $_, max_connections => 420) }
	  $bench->contenders_with_release('ceiling', 'same medium');
	my @workloads = (
		workloads('TPC-B', ['tpcb-like'], $full ? (8, 18, 36, 54, 96) : 8),
		workloads('TPC-B 1:3 select', [qw(tpcb-like@1 select-only@3)], $full ? (8, 96, 200, 400) : 96));

	return map { $bench->holds_speed($_) }
	  map { $bench->at_least(_measure($bench, $_, \@servers), ceiling => 0.97, 'same medium' => 1) }
	  @workloads;
}

1;
