# A page of the manual, as steps that a test can follow.
#
# A step is a block of sh.  It is for the host that the text before it named last,
# as in "On `alpha`" or "on both hosts".  A plain block just after it shows lines
# that it prints.

package Nvwal::Debian::Manual;

use v5.36;

use Carp;

use Nvwal::Manual qw(page_blocks);

sub new ($class, $page)
{
	my %steps;

	for my $block (page_blocks($page))
	{
		my $steps = $steps{ $block->{heading} } //= [];
		my $host = ($block->{prose} =~ /\bon\s+`?(alpha|beta|both)\b/gi)[-1];

		if ($block->{language} eq 'sh')
		{
			$host //= @$steps ? $steps->[-1]{host} : croak "\"$block->{heading}\" names no host";
			push @$steps, { host => $host, script => $block->{code}, shown => [] };
		}
		else
		{
			$steps->[-1]{shown} = [ split /\n/, $block->{code} ];
		}
	}
	return bless { steps => \%steps }, $class;
}

# Returns a { host, script, shown } for each step under that heading.
sub steps ($self, $heading)
{
	my @steps = @{ $self->{steps}{$heading} // [] } or croak "the manual has no steps under \"$heading\"";

	$self->{taken}{$heading} = 1;
	return @steps;
}

# The headings whose steps nobody has asked for
sub untaken ($self)
{
	return grep { !$self->{taken}{$_} } sort keys $self->{steps}->%*;
}

1;
