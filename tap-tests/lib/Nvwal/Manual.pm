# The manual's commands, for the tests that run them as they are printed.

package Nvwal::Manual;

use v5.36;

use Carp;
use Cwd qw(abs_path);
use Exporter 'import';
use File::Basename qw(dirname);

our @EXPORT_OK = qw(code_blocks page_blocks);

my $DOCS = abs_path(dirname(__FILE__) . '/../../../docs');

# Each block of docs/$page, as { heading, language, code, prose }.  The prose is what
# stands between the block and the heading or block before it.
sub page_blocks ($page)
{
	open my $file, '<', "$DOCS/$page" or croak "could not open docs/$page: $!";
	my $text = do { local $/ = undef; <$file> };
	my ($heading, @blocks) = ('');

	close $file;

	# A block is matched whole, so that a comment in it is not taken for a heading.
	while ($text =~ /\G(?<prose>.*?)^(?:#+ (?<heading>\N+)|(?<indent> *)```(?<language>\w*)\n(?<code>.*?)^ *```$)/msg)
	{
		my %found = %+;

		$heading = $found{heading} // $heading;
		next if !defined $found{code};
		$found{code} =~ s/^$found{indent}//mg;
		push @blocks, { heading => $heading, %found{qw(language code prose)} };
	}
	return @blocks;
}

# The blocks in this language between a heading of docs/$page and the next heading.
sub code_blocks ($page, $heading, $language = 'sh')
{
	my @blocks = grep { $_->{heading} eq $heading && $_->{language} eq $language } page_blocks($page);

	return @blocks ? map { $_->{code} } @blocks : croak "docs/$page has no $language block under \"$heading\"";
}

1;
