# pgbench's TPC-B, alone and mixed 1:3 with select-only.

package Nvwal::Bench::Part::Tpcb;

use v5.36;

use List::Util qw(shuffle);
use POSIX qw(ceil);

my $TIDY_UP = 'TRUNCATE pgbench_history; VACUUM pgbench_branches, pgbench_tellers';

sub _workloads ($name, $scripts, @clients)
{
	return map {
		+{  name => "$name, $_ clients",
			clients => $_,
			options => [ map { "--builtin=$_" } @$scripts ],
			tidy_up => $TIDY_UP
		}
	} @clients;
}

# The tables outgrow shared_buffers, and a kernel may evict a file that has been
# idle for a minute.  Whoever had lost the most would lose the round.  The same goes
# for recycled segments on disk, where a write would have to allocate its pages.
sub _fill_page_cache ($server)
{
	return $server->host->output(
		[ 'sh', '-c', 'cat "$0"/base/*/* "$0"/pg_wal/0* >/dev/null', $server->data_dir ]);
}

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
		prepare => sub { _fill_page_cache($_) for shuffle @$servers }
	)->note("Runs of $seconds s at scale ${\$bench->option('scale')}; the targets are for scale 50.");
}

sub _start ($bench, $contender)
{
	my $server = $bench->start($contender, settings => { max_connections => 420 });

	$server->host->output(
		[
			qw(pgbench --initialize --quiet),
			'--scale=' . $bench->option('scale'),
			$contender eq 'unlogged' ? '--unlogged-tables' : (),
			$server->connstr
		]);
	$server->settle;
	return $server;
}

sub run ($bench)
{
	my $full = $bench->option('full');
	my @servers = map { _start($bench, $_) } $bench->contenders('same medium', 'ceiling');
	my @workloads = (
		_workloads('TPC-B', ['tpcb-like'], $full ? (8, 18, 36, 54, 96) : 8),
		_workloads('TPC-B 1:3 select', [qw(tpcb-like@1 select-only@3)], $full ? (8, 96, 200, 400) : 96));

	return
	  map { $bench->at_least(_measure($bench, $_, \@servers), ceiling => 0.97, 'same medium' => 1) }
	  @workloads;
}

1;
