# What nvwal's patches cost a server that has no ring, in user-space instructions.
# A single-user server runs the commit loop at two lengths, and the difference
# leaves its start and its end out.

package Nvwal::Bench::Part::RingOff;

use v5.36;

use Nvwal::Bench::Result;
use Nvwal::Bench::Workloads qw(SCHEMA);

my ($FEW, $MANY) = (200, 2200);

# The first that works here is used.  Virtual machines often have no counters.
my @COUNTERS = (
	{
		name => "perf, from the processor's counters",
		command => [ qw(perf stat -e instructions:u), '-x,' ],
		pattern => qr/^([1-9]\d*),[^,]*,\S*instructions/m
	},
	{
		name => "valgrind's cachegrind, because perf has no counters here",
		command => [qw(valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null)],
		pattern => qr/I\s+refs:\s+([\d,]+)/
	});

# Returns undef if the counter or the command fails.
sub _count ($counter, $host, $command, $input = '')
{
	my $result = $host->run([ @{ $counter->{command} }, @$command ], stdin => $input);
	my ($count) = $result->{status} == 0 ? $result->{stderr} =~ $counter->{pattern} : ();

	return ($count && $count =~ tr/,//dr), $result->{stderr};
}

sub _instructions ($counter, $server, $commits)
{
	my ($count, $errors) = _count(
		$counter, $server->host,
		[ $server->program('postgres'), qw(--single -c exit_on_error=on -D), $server->data_dir, 'postgres' ],
		"CALL commit_loop($commits)\n");

	return $count // die "could not count the instructions of \"${\$server->label}\":\n$errors\n";
}

sub _per_commit ($counter, $server)
{
	my ($few, $many) = map { _instructions($counter, $server, $_) } $FEW, $MANY;

	return instructions_per_commit => ($many - $few) / ($MANY - $FEW);
}

# The call leaves behind what only the first one has to do.
sub _prepare ($server)
{
	$server->create->start->define(SCHEMA . "CALL commit_loop($FEW)")->stop;
	return $server;
}

sub run ($bench)
{
	my ($counter) = grep { (_count($_, $bench->site->host, ['true']))[0] } @COUNTERS;
	die "neither perf nor valgrind can count instructions here; install valgrind\n" if !$counter;
	my @servers = map { _prepare($bench->server($_)) } 'disk', 'ring off';

	return Nvwal::Bench::Result->new('ring off', @servers)
	  ->measure($bench->option('full') ? $bench->long_rounds : 1, sub ($server) { _per_commit($counter, $server) })
	  ->target(instructions_per_commit => 'ring off', 'disk', at_most => 1.01)
	  ->note("Counted by $counter->{name}.");
}

1;
