# With wal_level = minimal, a table that is truncated and filled in one
# transaction skips the WAL and is synced instead.  Other commits must not suffer.

package Nvwal::Bench::Part::Minimal;

use v5.36;

use Nvwal::Bench::Pgbench qw(rate_of start_pgbench);
use Nvwal::Bench::Result;
use Nvwal::Bench::Workloads qw(inserts);

my $LOAD = <<'SQL';
BEGIN;
TRUNCATE loaded;
INSERT INTO loaded SELECT n, repeat('x', 100) FROM generate_series(1, 100000) n;
COMMIT;
SQL

sub _beside_pgbench ($server, $seconds)
{
	my $commits = sub { rate_of(start_pgbench($server, inserts('beside', 8), $seconds)) };
	my %figures = (commits_per_second_before => $commits->());
	my $loader = start_pgbench($server, { script => $LOAD, clients => 1 }, $seconds);

	$figures{commits_per_second} = $commits->();
	$figures{loads_per_second} = rate_of($loader);
	$figures{commits_per_second_after} = $commits->();
	$server->settle('TRUNCATE t, loaded');
	return %figures;
}

sub _alone ($bench, $server)
{
	my %figures = $bench->timed_sql($server, $LOAD);

	$server->settle('TRUNCATE loaded');
	return %figures;
}

sub run ($bench)
{
	my @servers = map {
		$bench->start($_, settings => { wal_level => 'minimal', max_wal_senders => 0 })
		  ->define('CREATE TABLE loaded (n int, filler text)')
	} $bench->contenders('disk');

	# This comes first, while all the catalogs have the same history.  A load is
	# over so soon that it takes more rounds to get past the noise.
	my $alone = Nvwal::Bench::Result->new('minimal load', @servers)
	  ->measure(15 * $bench->option('rounds'), sub ($server) { _alone($bench, $server) });
	my $beside = Nvwal::Bench::Result->new('minimal load beside pgbench', @servers)
	  ->measure($bench->long_rounds, sub ($server) { _beside_pgbench($server, $bench->option('seconds')) });

	$beside->note('The plain commits/s are those during the loads.');
	$beside->target("commits_per_second$_", $bench->mode, 'disk', at_least => 1)
	  for '_before', '', '_after';
	return $bench->same_wal_bytes($alone->target(seconds => $bench->mode, 'disk', at_most => 1)),
	  $beside;
}

1;
