# COPY and wide updates that write ten times the ring, and so go at the pace of
# the drain.

package Nvwal::Bench::Part::Bulk;

use v5.36;

use Nvwal::Bench::Result;

my $ROW_BYTES = 1000;

sub _measure ($bench, $servers, $name, $set_up, $statement)
{
	my $result = Nvwal::Bench::Result->new($name, @$servers)->measure(
		$bench->long_rounds,
		sub ($server) {
			$server->settle($set_up) if $set_up;
			my %figures = $bench->timed_sql($server, $statement);
			$server->settle('TRUNCATE t');
			return %figures;
		});

	return $bench->same_wal_bytes($result->target(seconds => $bench->mode, 'disk', at_most => 1));
}

sub run ($bench)
{
	my $megabytes = $bench->option('bulk-size');
	my $rows = int(($megabytes << 20) / $ROW_BYTES);
	my $file = $bench->site->host->disk . '/rows';
	my $select = "SELECT n, repeat('x', $ROW_BYTES) FROM generate_series";
	my @servers =
	  map { $bench->start($_, ring_mb => int($megabytes / 10), warm_up_mb => int(1.2 * $megabytes)) }
	  $bench->contenders_with_release('disk');

	$servers[0]->sql("COPY ($select(1, $rows) n) TO '$file'");
	$bench->site->host->output([ 'sync', $file ]);

	# An update logs each old page whole as well as each new row.
	return _measure($bench, \@servers, 'COPY', undef, "COPY t FROM '$file'"),
	  _measure(
		$bench, \@servers, 'wide update',
		"INSERT INTO t $select(1, $rows / 2) n",
		"UPDATE t SET filler = repeat('y', $ROW_BYTES)");
}

1;
