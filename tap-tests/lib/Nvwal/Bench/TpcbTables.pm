# Servers that have pgbench's own tables, and the workloads on them.

package Nvwal::Bench::TpcbTables;

use v5.36;

use Exporter 'import';
use List::Util qw(shuffle);

our @EXPORT_OK = qw(fill_page_cache start_with_tables workloads);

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

# The tables outgrow shared_buffers, and a kernel may evict a file that has been
# idle for a minute.  Whoever had lost the most would lose the round.  The same goes
# for recycled segments on disk, where a write would have to allocate its pages.
sub fill_page_cache (@servers)
{
	$_->host->output([ 'sh', '-c', 'cat "$0"/base/*/* "$0"/pg_wal/0* >/dev/null', $_->data_dir ])
	  for shuffle @servers;
	return;
}

sub start_with_tables ($bench, $contender, %settings)
{
	my $server = $bench->start($contender, settings => \%settings);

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

1;
