# The manual's commands, for the tests that run them as they are printed.

package Nvwal::Manual;

use v5.36;

use Carp;
use Cwd qw(abs_path);
use Exporter 'import';
use File::Basename qw(dirname);

our @EXPORT_OK = qw(code_blocks);

my $DOCS = abs_path(dirname(__FILE__) . '/../../../docs');

# The blocks in this language between a heading of docs/$page and the next heading.
sub code_blocks ($page, $heading, $language = 'sh')
{
	open my $file, '<', "$DOCS/$page" or croak "could not open docs/$page: $!";
	my $text = do { local $/ = undef; <$file> };
	my ($section, @blocks) = ('');

	close $file;

	# A block is matched whole, so that a comment in it is not taken for a heading.
	while ($text =~ /^#+ (?<heading>\N+)|^(?<indent> *)```(?<language>\w*)\n(?<code>.*?)^ *```$/msg)
	{
		my %found = %+;

		$section = $found{heading} // $section;
		push @blocks, $found{code} =~ s/^$found{indent}//mgr
		  if $section eq $heading && ($found{language} // 'none') eq $language;
	}
	return @blocks ? @blocks : croak "docs/$page has no $language block under \"$heading\"";
}

1;
