# One workload's figures, round by round, and the targets that they are held to.

package Nvwal::Bench::Result;

use v5.36;

use List::Util qw(shuffle);

use Nvwal::Bench::Metrics qw(paired_ratio);

sub new ($class, $workload, @servers)
{
	return bless {
		workload => $workload,
		servers => \@servers,
		derived => [],
		figures => {},
		targets => [],
		notes => []
	}, $class;
}

sub workload ($self) { return $self->{workload}; }
sub contenders ($self) { return (map { $_->label } @{ $self->{servers} }), @{ $self->{derived} }; }
sub has ($self, $contender) { return scalar grep { $_ eq $contender } $self->contenders; }
sub targets ($self) { return @{ $self->{targets} }; }
sub notes ($self) { return @{ $self->{notes} }; }

# A result that is left out measures nothing and has no targets.
sub leave_out ($self) { $self->{left_out} = 1; return $self; }
sub is_left_out ($self) { return $self->{left_out}; }

sub before_each_round ($self, $action) { $self->{before_round} = $action; return $self; }

# For each contender its figures by round, or undef if this was not measured.
sub figures ($self, $metric) { return $self->{figures}{$metric}; }

# Machines drift, so every round runs each server once, in a new order.  $trial
# takes the server and returns metrics and their values.  Options: what (for the
# progress line) and prepare (called before each round).
sub measure ($self, $rounds, $trial, %options)
{
	my $round = sub {
		map { $_->label => { $trial->($_) } } shuffle @{ $self->{servers} };
	};

	return $self->measure_together($rounds, $round, %options);
}

# The same, with a $trial of the whole round, which returns labels and their figures.
sub measure_together ($self, $rounds, $trial, %options)
{
	return $self if $self->{left_out} || !$rounds;
	print STDERR "  $self->{workload}: ", $options{what} // 'round';
	for my $round (1 .. $rounds)
	{
		print STDERR " $round";
		$options{prepare}->() if $options{prepare};
		$self->{before_round}->() if $self->{before_round};
		my %figures = $trial->();
		while (my ($label, $figure) = each %figures)
		{
			push @{ $self->{figures}{$_}{$label} }, 0 + $figure->{$_} for keys %$figure;
		}
	}
	print STDERR "\n";
	return $self;
}

# Adds a contender that is no server.  %figures has its rounds for each metric.
sub derive ($self, $label, %figures)
{
	push @{ $self->{derived} }, $label;
	$self->{figures}{$_}{$label} = $figures{$_} for keys %figures;
	return $self;
}

# How a commit's time divides: for each contender, microseconds by what they go to.
sub breakdown ($self) { return $self->{breakdown}; }
sub set_breakdown ($self, $breakdown) { $self->{breakdown} = $breakdown; return $self; }

sub ratio ($self, $metric, $contender, $rival)
{
	return paired_ratio(@{ $self->{figures}{$metric} }{ $contender, $rival });
}

# Holds the median ratio to at_least, at_most or both.  A verdict is "firm" if
# both quartiles have it too, and there are enough rounds to have quartiles.
# With or_level_with, a ratio of at least 1 to that second rival meets it as well.
sub target ($self, $metric, $contender, $rival, %bounds)
{
	return $self if $self->{left_out};
	my $ratio = $self->ratio($metric, $contender, $rival);
	my $second = $bounds{or_level_with} && $self->ratio($metric, $contender, $bounds{or_level_with});
	my ($met, @quartiles) =
	  map { $second && $second->{$_} >= 1 ? 1 : _within($ratio->{$_}, %bounds) } qw(median q1 q3);
	my $rounds = @{ $self->{figures}{$metric}{$contender} };

	push @{ $self->{targets} },
	  {
		metric => $metric,
		contender => $contender,
		rival => $rival,
		ratio => $ratio,
		verdict => $met ? 'met' : 'missed',
		firm => $rounds >= 3 && !grep({ $_ != $met } @quartiles),
		%bounds
	  };
	return $self;
}

# Holds a figure to a constant, which stands in as the rival $name.
sub target_below ($self, $metric, $contender, $name, $most)
{
	my $figures = $self->figures($metric) // return $self;

	$figures->{$name} = [ ($most) x @{ $figures->{$contender} } ];
	return $self->target($metric, $contender, $name, at_most => 1);
}

sub _within ($value, %bounds)
{
	return $value >= ($bounds{at_least} // $value) && $value <= ($bounds{at_most} // $value) ? 1 : 0;
}

sub note ($self, $text)
{
	push @{ $self->{notes} }, $text;
	return $self;
}

sub TO_JSON ($self)
{
	return {
		%{ $self->{figures} },
		%$self{qw(workload part notes)},
		$self->{breakdown} ? (breakdown_us => $self->{breakdown}) : (),
		targets => [ map { +{ %$_, firm => $_->{firm} ? \1 : \0 } } $self->targets ]
	};
}

1;
