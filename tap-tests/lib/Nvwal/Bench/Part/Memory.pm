# The part that measures a pair on memory rings.  Everyone has pg_wal on disk at both
# ends, and a synchronous standby over loopback TCP.

package Nvwal::Bench::Part::Memory;

use v5.36;

use Nvwal::Bench::Pair qw(start_local_pair);
use Nvwal::Bench::Workloads qw(add_tables inserts workloads);

# Stock's walsender can miss a wake-up, and a lone client then stalls.  "ring off" is
# stock with that fixed, so each target is held against both.
my @STOCK = ('disk', 'ring off');

my $NEAR_PMEM = 0.9;

sub _at ($level, $workload, %targets)
{
	return { %$workload, name => "memory, $level, $workload->{name}", synchronous_commit => $level, %targets };
}

my @WORKLOADS = (
	_at(remote_write => inserts('inserts', 1), stock => 5, pmem => $NEAR_PMEM),
	_at(remote_write => inserts('inserts', 8), stock => 2.5, pmem => $NEAR_PMEM),
	(map { (_at($_ => inserts('inserts', 1), stock => 0.97), _at($_ => inserts('inserts', 8), stock => 0.97)) }
		  qw(on local)),
	_at(remote_write => workloads('TPC-B', ['tpcb-like'], 8), stock => 1.3, tables => 1));

sub _measure ($bench, $workload, $pair)
{
	my @servers = @$pair{ @STOCK, $workload->{pmem} ? $bench->mode : (), 'memory' };

	add_tables($bench, $_) for $workload->{tables} ? @servers : ();
	my $result = $bench->pgbench($workload, \@servers, $workload->{stock} > 1 ? () : (latency_rounds => 0));

	$result->target(commits_per_second => 'memory', $_, at_least => $workload->{stock}) for @STOCK;
	$result->target(commits_per_second => 'memory', $bench->mode, at_least => $workload->{pmem})
	  if $workload->{pmem};
	return $result;
}

sub run_memory ($bench)
{
	my @workloads = grep { $bench->wants($_->{name}) } @WORKLOADS or return;
	my %pair = map { $_ => start_local_pair($bench, $_) } @STOCK, 'memory',
	  grep({ $_->{pmem} } @workloads) ? $bench->mode : ();

	return map { _measure($bench, $_, \%pair) } @workloads;
}

1;
