# SVG plots: the ratios against their targets, each workload's figures, and
# where a synchronous commit's time goes.

package Nvwal::Bench::Plot;

use v5.36;

use List::Util qw(max min pairs sum0);

use Nvwal::Bench::Metrics qw(bounds_text heading metrics_of number quantiles summary);

my ($LINE, $MARGIN) = (20, 12);
my %COLOUR = (met => '#0072b2', missed => '#d55e00', bar => '#9ecae1', grid => '#dddddd');

sub _text ($x, $y, $text, $attributes = '')
{
	$text =~ s/([&<>])/'&#' . ord($1) . ';'/ge;
	return sprintf '<text x="%.1f" y="%.1f" %s>%s</text>', $x, $y + 4, $attributes, $text;
}

sub _box ($from, $to, $y, $height, $colour)
{
	return sprintf '<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>',
	  $from, $y - $height / 2, $to - $from, $height, $colour;
}

sub _document ($width, $height, $title, $caption, @elements)
{
	return join "\n",
	  qq{<svg xmlns="http://www.w3.org/2000/svg" width="$width" height="$height"}
	  . qq{ viewBox="0 0 $width $height" font-family="sans-serif" font-size="12">},
	  _box(0, $width, $height / 2, $height, 'white'),
	  _text($MARGIN, $LINE, $title, 'font-weight="bold"'),
	  _text($MARGIN, 2 * $LINE, $caption),
	  @elements, "</svg>\n";
}

# Where a ratio lies, as a multiple of its target, on a logarithmic axis.
sub _place ($multiple)
{
	return 740 + 130 * log(max(0.5, min(2, $multiple))) / log 2;
}

sub _target_row ($y, $result, $target)
{
	my $bound = $target->{at_least} // $target->{at_most};
	my ($median, $q1, $q3) = map { _place($_ / $bound) } @{ $target->{ratio} }{qw(median q1 q3)};
	my $colour = $COLOUR{ $target->{verdict} };

	return _text($MARGIN, $y, $result->workload),
	  _text(280, $y, heading($target->{metric}) . ", $target->{contender} / $target->{rival}"),
	  _box($q1, $q3, $y, 3, $colour), _box($median - 2, $median + 2, $y, 12, $colour),
	  _text(
		885, $y,
		sprintf('%.3f, %s (%s)', $target->{ratio}{median}, $target->{verdict}, bounds_text($target)),
		qq{fill="$colour"});
}

sub _grid_line ($multiple, $bottom)
{
	my ($x, $top) = (_place($multiple), 3.5 * $LINE);

	return _text($x, 3 * $LINE, $multiple == 1 ? 'target' : "x $multiple", 'text-anchor="middle"'),
	  _box($x - 0.5, $x + 0.5, ($top + $bottom) / 2, $bottom - $top, $multiple == 1 ? 'black' : $COLOUR{grid});
}

sub targets ($caption, @results)
{
	my ($y, @rows) = (3 * $LINE);

	for my $result (@results)
	{
		push @rows, _target_row($y += $LINE, $result, $_) for $result->targets;
	}
	return _document(
		1150, $y + 2 * $LINE,
		'Median ratios and their quartiles, placed relative to each target',
		$caption, (map { _grid_line($_, $y + $LINE / 2) } 0.5, 0.7, 1, 1.4, 2), @rows);
}

# Bars start at zero.
sub _panel ($left, $top, $result, $metric)
{
	my $rounds = $result->figures($metric);
	my $scale = 130 / (max(map { @$_ } values %$rounds) || 1);
	my ($y, @elements) = ($top, _text($left, $top, heading($metric), 'font-weight="bold"'));

	for my $contender (grep { $rounds->{$_} } $result->contenders)
	{
		my $value = summary($result, $metric, $contender);
		my ($q1, $q3, $end) =
		  map { $left + 115 + $scale * max(0, $_) } quantiles($rounds->{$contender}, 0.25, 0.75), $value;

		$y += $LINE;
		push @elements, _text($left, $y, $contender), _box($left + 115, $end, $y, 14, $COLOUR{bar}),
		  _box($q1, $q3, $y, 2, 'black'), _text(max($end, $q3) + 4, $y, number($value));
	}
	return @elements;
}

sub workload ($caption, $result)
{
	my @metrics = metrics_of($result);
	my $height = $LINE * (2 + (() = $result->contenders));
	my @panels =
	  map { _panel($MARGIN + 330 * ($_ % 3), 3.5 * $LINE + $height * int($_ / 3), $result, $metrics[$_]) }
	  0 .. $#metrics;
	my $y = 2.5 * $LINE + $height * (1 + int($#metrics / 3));
	my @notes = map { _text($MARGIN, $y += $LINE, $_) } $result->notes;

	return _document(
		1010, $y + $LINE,
		$result->workload . ': medians of the rounds (for "worst", the greatest), and quartiles',
		$caption, @panels, @notes);
}

my @SHARES = pairs(local_commit => '#9ecae1', round_trip => '#0072b2', the_rest => '#e69f00');

sub _stacked_bar ($y, $scale, $contender, $shares)
{
	my ($x, @elements) = (130, _text(2 * $MARGIN, $y, $contender));
	my @values = map { $shares->{ $_->key } } @SHARES;
	my $total = sum0 @values;

	# Processes that poll keep the cores awake, which can save more than the round trip costs.
	return @elements, _box($x, $x + $scale * $total, $y, 14, '#999999'),
	  _text($x + $scale * $total + 6, $y, number($total) . ' in all: less than the first two shares')
	  if $shares->{the_rest} < 0;
	for my $share (@SHARES)
	{
		my $from = $x;

		$x += $scale * $shares->{ $share->key };
		push @elements, _box($from, $x, $y, 14, $share->value);
	}
	return @elements,
	  _text($x + 6, $y, join(' + ', map { number($_) } @values) . ' = ' . number($total));
}

sub _legend ($x, $share)
{
	return _box($x, $x + 14, 3 * $LINE, 14, $share->value), _text($x + 20, 3 * $LINE, $share->key =~ tr/_/ /r);
}

# Each workload has a scale of its own.
sub breakdown ($caption, @results)
{
	my ($y, @elements) = (3 * $LINE, map { _legend(130 + 130 * $_, $SHARES[$_]) } 0 .. $#SHARES);

	for my $result (@results)
	{
		my $bars = $result->breakdown;
		my $scale = 560 / max map { sum0 grep { $_ > 0 } values %$_ } values %$bars;

		push @elements, _text($MARGIN, $y += 1.5 * $LINE, $result->workload, 'font-weight="bold"');
		push @elements, _stacked_bar($y += $LINE, $scale, $_, $bars->{$_})
		  for grep { $bars->{$_} } $result->contenders;
	}
	return _document(900, $y + $LINE, "Where a synchronous commit's microseconds go", $caption, @elements);
}

1;
