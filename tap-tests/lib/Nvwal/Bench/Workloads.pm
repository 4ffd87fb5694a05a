# The schema and the workloads that several parts share.
#
# A workload has a name, clients, and either a script or pgbench's options.  It
# may have commits (for each transaction of pgbench), for_latency (a workload
# to run in its place for those) and tidy_up (SQL for after each run).  For
# Nvwal::Bench::Pgbench it may have turns (how many in a round) and counters (for
# each metric, a query for a total whose growth is divided by the commits), launcher
# (a command that runs pgbench), synchronous_commit, exact_cpu (true to count
# nanoseconds, which needs lasting sessions) and await_replay (true if a turn lasts
# until the standby has replayed it).

package Nvwal::Bench::Workloads;

use v5.36;

use Exporter 'import';

our @EXPORT_OK = qw(add_tables commit_loop fill inserts SCHEMA start_with_tables workloads);

sub SCHEMA
{
	return <<~'SQL';
		CREATE TABLE t (n int, filler text);
		CREATE PROCEDURE commit_loop(commits int) LANGUAGE plpgsql AS $$ BEGIN
			FOR i IN 1..commits LOOP
				INSERT INTO t VALUES (i, 'nineteen bytes here');
				COMMIT;
			END LOOP;
		END $$;
		SQL
}

sub _calls ($commits)
{
	return { script => "CALL commit_loop($commits)", clients => 1, commits => $commits };
}

# Long calls leave the client out of the rate; short ones give enough latencies.
sub commit_loop ($name, $commits = 1000)
{
	return { name => $name, %{ _calls($commits) }, for_latency => _calls(100) };
}

# A row's bytes are its integer, and its text with a header of one byte or four.
sub inserts ($name, $clients, $row_bytes = 24)
{
	my $filler = 'x' x ($row_bytes - ($row_bytes < 132 ? 5 : 8));

	return {
		name => "$name, $clients client" . ($clients == 1 ? '' : 's'),
		script => "INSERT INTO t VALUES (1, '$filler')",
		clients => $clients
	};
}

# SQL that writes about so much WAL, as small inserts with a commit every 64 kB.
sub fill ($megabytes)
{
	return <<~"SQL";
		DO \$\$ BEGIN FOR i IN 1 .. 16 * $megabytes LOOP
			INSERT INTO t SELECT n, repeat('x', 100) FROM generate_series(1, 410) n;
			COMMIT;
		END LOOP; END \$\$;
		SQL
}

# Servers that have pgbench's own tables, and the workloads on them.

my $TIDY_UP = 'TRUNCATE pgbench_history; VACUUM pgbench_branches, pgbench_tellers';

sub workloads ($name, $scripts, @clients)
{
	return map {
		+{  name => "$name, $_ clients",
			clients => $_,
			options => [ map { "--builtin=$_" } @$scripts ],
			tidy_up => $TIDY_UP
		}
	} @clients;
}

sub start_with_tables ($bench, $contender, %settings)
{
	return add_tables($bench, $bench->start($contender, settings => \%settings));
}

sub add_tables ($bench, $server)
{
	$server->host->output(
		[
			qw(pgbench --initialize --quiet),
			'--scale=' . $bench->option('scale'),
			$server->{unlogged} ? '--unlogged-tables' : (),
			$server->connstr
		]);
	$server->settle;
	return $server;
}

1;
