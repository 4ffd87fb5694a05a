# The parts that write much WAL at once.

package Nvwal::Bench::Part::Bulk;

use v5.36;

use JSON::PP qw(decode_json);
use POSIX qw(ceil);
use Time::HiRes qw(time);

use Nvwal::Bench::Pgbench qw(rate_of start_pgbench);
use Nvwal::Bench::Workloads qw(fill inserts);

# COPY and wide updates that write ten times the ring, and so go at the pace of
# the drain.

my $ROW_BYTES = 1000;

# $prepare is called before each round.
sub _measure_bulk ($bench, $servers, $name, $set_up, $statement, $prepare = undef)
{
	my $result = $bench->result($name, @$servers)->measure(
		$bench->long_rounds,
		sub ($server) {
			$server->settle($set_up) if $set_up;
			my %figures = $bench->timed_sql($server, $statement);
			$server->settle('TRUNCATE t');
			return %figures;
		},
		prepare => $prepare);

	return $bench->same_wal_bytes($result->target(seconds => $bench->mode, 'disk', at_most => 1));
}

sub run_bulk ($bench)
{
	my $megabytes = $bench->option('bulk-size');
	my $rows = int(($megabytes << 20) / $ROW_BYTES);
	my $file = $bench->site->host->disk . '/rows';
	my $select = "SELECT n, repeat('x', $ROW_BYTES) FROM generate_series";
	my $read_file = sub { $bench->site->host->output([ 'cp', $file, '/dev/null' ]) };
	my @servers =
	  map { $bench->start($_, ring_mb => int($megabytes / 10), warm_up_mb => int(1.2 * $megabytes)) }
	  $bench->contenders_with_release('disk');

	$servers[0]->sql("COPY ($select(1, $rows) n) TO '$file'");
	$bench->site->host->output([ 'sync', $file ]);

	# An update logs each old page whole as well as each new row.
	return _measure_bulk($bench, \@servers, 'COPY', undef, "COPY t FROM '$file'", $read_file),
	  _measure_bulk(
		$bench, \@servers, 'wide update',
		"INSERT INTO t $select(1, $rows / 2) n",
		"UPDATE t SET filler = repeat('y', $ROW_BYTES)");
}

# With wal_level = minimal, a table that is truncated and filled in one
# transaction skips the WAL and is synced instead.  Other commits must not suffer.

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

sub run_minimal ($bench)
{
	my @servers = map {
		$bench->start($_, settings => { wal_level => 'minimal', max_wal_senders => 0 })
		  ->define('CREATE TABLE loaded (n int, filler text)')
	} $bench->contenders('disk');

	# This comes first, while all the catalogs have the same history.  A load is
	# over so soon that it takes more rounds to get past the noise.
	my $alone = $bench->result('minimal load', @servers)
	  ->measure(15 * $bench->option('rounds'), sub ($server) { _alone($bench, $server) });
	my $beside = $bench->result('minimal load beside pgbench', @servers)
	  ->measure($bench->long_rounds, sub ($server) { _beside_pgbench($server, $bench->option('seconds')) });

	$beside->note('The plain commits/s are those during the loads.');
	$beside->target("commits_per_second$_", $bench->mode, 'disk', at_least => 1)
	  for '_before', '', '_after';
	return $bench->same_wal_bytes($alone->target(seconds => $bench->mode, 'disk', at_most => 1)),
	  $beside;
}

# Crash recovery, from the start of pg_ctl until connections are accepted.  nvwal
# is allowed one sequential write of the WAL that only its ring held.

sub _undrained ($server)
{
	return 0 if !$server->has_ring;
	my $status = $server->host->run([ qw(nvwalctl status --json -D), $server->data_dir ]);

	return decode_json($status->{stdout})->{ring}{undrained_bytes}
	  // die "nvwalctl does not say what is undrained:\n$status->{stdout}\n";
}

sub _seconds_to_write ($bench, $bytes)
{
	return 0 if !$bytes;
	my $host = $bench->site->host;
	my $file = $host->disk . '/sequential';
	my @dd = (qw(dd if=/dev/zero bs=64K conv=fsync), "of=$file", 'count=' . ceil($bytes / 65536));
	my $seconds = $bench->seconds_for(sub { $host->output(\@dd) });

	$host->output([ 'rm', $file ]);
	return $seconds;
}

# The time comes from the log, since pg_ctl looks only ten times a second.
sub _seconds_to_start ($server)
{
	my $start = time;
	my @ready = $server->start->log_content =~ /^([\d.]+) .*ready to accept connections/mg;

	return $ready[-1] - $start;
}

sub _crash_and_recover ($bench, $server)
{
	$server->sql(fill($bench->option('bulk-size')));
	$server->stop('immediate');

	my $undrained = _undrained($server);
	$server->fill_page_cache;
	my $seconds = _seconds_to_start($server);
	$server->settle('TRUNCATE t');
	return
	  seconds => $seconds,
	  undrained_bytes => $undrained,
	  seconds_less_write => $seconds - _seconds_to_write($bench, $undrained);
}

sub run_recovery ($bench)
{
	my @servers = map { $bench->start($_) } 'disk', $bench->mode;

	return $bench->result('crash recovery', @servers)
	  ->measure($bench->long_rounds, sub ($server) { _crash_and_recover($bench, $server) })
	  ->target(seconds_less_write => $bench->mode, 'disk', at_most => 1.05);
}

1;
