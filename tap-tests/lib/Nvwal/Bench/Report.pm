# The benchmark's tables: one for each workload, then one of all the targets.

package Nvwal::Bench::Report;

use v5.36;

use List::Util qw(max);

use Nvwal::Bench::Metrics qw(bounds_text heading metrics_of number summary);

my %IS_RIVAL = map { $_ => 1 } 'disk', 'same medium', 'ceiling', 'unlogged', 'pg_receivewal',
  'pg_basebackup', 'base', 'release';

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

sub text (@results)
{
	return join '', (map { _workload($_) } @results), _targets(@results);
}

1;
