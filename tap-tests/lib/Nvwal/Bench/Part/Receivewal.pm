# Commits that wait for a replica which holds only WAL.  The two primaries are
# alike, so that only their replicas differ.

package Nvwal::Bench::Part::Receivewal;

use v5.36;

use Nvwal::Bench::Workloads qw(inserts);

# $replica lends its name, its directory and its ring to the program.
sub _start ($bench, $label, $contender, $program, @options)
{
	my $primary = $bench->start($bench->mode, label => $label);
	my $replica = $bench->server($contender, label => $label, role => 'replica');

	$primary->host->output([ 'mkdir', $replica->data_dir ]);
	$primary->host->start(
		[
			'sh', '-c', 'exec "$@" >"$0" 2>&1', $replica->log_file,
			$replica->program($program), @options, $replica->wal_options,
			'--no-loop',
			'--directory=' . $replica->data_dir,
			'--dbname=' . $primary->connstr . ' application_name=' . $replica->name
		]);
	$primary->make_synchronous($replica);
	return $primary;
}

sub run ($bench)
{
	my @servers = (
		_start($bench, 'pg_receivewal', 'disk', 'pg_receivewal', '--synchronous'),
		_start($bench, 'ring', $bench->mode, 'nvwal-receivewal'));
	my @results =
	  map { $bench->pgbench(inserts('replica', $_), \@servers)->note("The CPU is the primary's alone.") }
	  1, 8;
	$_->target(commits_per_second => 'ring', 'pg_receivewal', at_least => 2) for @results;

	# The replicas end with their primaries, and so before their directories do.
	$_->stop for @servers;
	return @results;
}

1;
