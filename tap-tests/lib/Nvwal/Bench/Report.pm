# The files that a benchmark leaves: its JSON, its plots, and its tables, one for
# each workload and then one of all the targets.

package Nvwal::Bench::Report;

use v5.36;

use JSON::PP;
use List::Util qw(max);

use Nvwal::Bench::Metrics qw(bounds_text heading metrics_of number summary);
use Nvwal::Bench::Plot;

my %IS_RIVAL = map { $_ => 1 } 'disk', 'same medium', 'ceiling', 'unlogged', 'pg_receivewal',
  'pg_basebackup', 'base', 'release', 'no standby', 'limit';

sub _table (@rows)
{
	my @widths = map {
		my $column = $_;
		max map { length $_->[$column] } @rows
	} 0 .. $#{ $rows[0] };
	my $format = join '  ', map { "%-${_}s" } @widths;

	return join '', map { sprintf("  $format", @$_) =~ s/ *\z/\n/r } @rows;
}

sub _ratio_text ($ratio)
{
	return sprintf '%.3f [%.3f-%.3f]', @$ratio{qw(median q1 q3)};
}

sub _figures ($result)
{
	my @metrics = metrics_of($result);
	my @rows = [ '', map { heading($_) } @metrics ];

	for my $contender ($result->contenders)
	{
		push @rows, [ $contender, map { number(summary($result, $_, $contender)) } @metrics ];
	}
	return _table(@rows);
}

sub _ratios ($result)
{
	my ($metric) = metrics_of($result);
	my @rivals = grep { $IS_RIVAL{$_} } $result->contenders;
	my @rows = [ heading($metric), map { "x $_" } @rivals ];

	return '' if !@rivals;
	for my $ours (grep { !$IS_RIVAL{$_} } $result->contenders)
	{
		push @rows, [ $ours, map { _ratio_text($result->ratio($metric, $ours, $_)) } @rivals ];
	}
	return _table(@rows);
}

sub _workload ($result)
{
	return join '', "\n", $result->workload, "\n", _figures($result), "\n", _ratios($result),
	  map { "  $_\n" } $result->notes;
}

sub _target_row ($result, $target)
{
	return [
		$result->workload,
		heading($target->{metric}),
		"$target->{contender} / $target->{rival}",
		_ratio_text($target->{ratio}),
		bounds_text($target),
		($target->{verdict} eq 'met' ? 'met' : 'MISSED') . ($target->{firm} ? '' : ' ?')
	];
}

sub _targets (@results)
{
	my @rows;

	for my $result (@results)
	{
		push @rows, map { _target_row($result, $_) } $result->targets;
	}
	return '' if !@rows;
	my $met = grep { $_->{verdict} eq 'met' } map { $_->targets } @results;
	return "\nTargets: $met of ${\scalar @rows} met\n"
	  . _table([qw(workload figure of ratio target verdict)], @rows)
	  . "  ? The quartiles lie on both sides of the target, or there were under three rounds.\n";
}

sub _text (@results)
{
	return join '', (map { _workload($_) } @results), _targets(@results);
}

sub _write ($name, $content)
{
	open my $file, '>', "$ENV{NVWAL_RESULTS}/$name" or die "could not create $name: $!\n";
	print {$file} $content;
	close $file or die "could not write $name: $!\n";
	return;
}

sub _caption ($run)
{
	my $caption =
	  $run->{medium} eq 'emulated'
	  ? 'Persistent memory is EMULATED on DRAM (tmpfs): this is not a hardware figure.'
	  : "The ring's medium is $run->{medium}.";

	return $caption if !$run->{standby_machines};
	return "\"standby\" names its own media. Elsewhere: $caption";
}

sub _release_line ($run)
{
	return "The last release is not built, so nothing is compared with it.\n" if !$run->{has_release};
	return $run->{release_commit} ? "\"release\" is commit $run->{release_commit}.\n" : '';
}

# $run holds the JSON's fields.  Returns the tables.
sub save ($run)
{
	my @results = @{ $run->{results} };
	my $caption = _caption($run);
	my $text =
		"Medians of interleaved rounds, with $run->{seconds} s for each run of "
	  . "pgbench; in brackets, the quartiles of the ratio.\n$caption\n"
	  . _release_line($run)
	  . _text(@results);

	_write('bench.txt', $text);
	_write('bench.json', JSON::PP->new->canonical->pretty->convert_blessed->encode($run));
	_write('targets.svg', Nvwal::Bench::Plot::targets($caption, @results))
	  if map { $_->targets } @results;
	my @divided = grep { $_->breakdown } @results;
	_write('commit-time.svg', Nvwal::Bench::Plot::breakdown($caption, @divided)) if @divided;
	_write(lc($_->workload =~ s/\W+/-/gr) . '.svg', Nvwal::Bench::Plot::workload($caption, $_))
	  for @results;
	return $text;
}

1;
