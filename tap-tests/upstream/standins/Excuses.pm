package Excuses;

# Loaded ahead of one of PostgreSQL's tests, with the name of its suite.  Puts
# that suite's stand-in first in PATH, and marks the checks in "excuses" as TODO.

use v5.36;
use warnings FATAL => 'all';

use File::Basename;
use File::Temp qw(tempdir);
use Test2::API qw(test2_add_callback_post_load test2_stack);
use Test2::Event::Note;

my $HERE = dirname(__FILE__);

# The name of each check that cannot apply => the reason.
sub _excuses ($suite)
{
	my %reasons;

	open my $file, '<', "$HERE/excuses" or die "$HERE/excuses: $!\n";
	my @paragraphs = do { local $/ = ''; <$file> };
	close $file;
	for my $paragraph (@paragraphs)
	{
		my $reason = join ' ', $paragraph =~ /^\t(.+)/gm;

		$reasons{$_} = $reason for $paragraph =~ /^\Q$suite\E: (.+)/gm;
	}
	return %reasons;
}

# An excused check's diagnostics follow it, and belong only in the log.
sub _filter ($suite)
{
	my %reasons = _excuses($suite);
	my $reason;

	return sub ($, $event) {
		return Test2::Event::Note->new(%$event) if $reason && $event->isa('Test2::Event::Diag');
		return $event unless $event->isa('Test2::Event::Ok');
		$reason = $reasons{ $event->name // '' };
		$event->set_todo($reason) if $reason;
		return $event;
	};
}

sub import ($class, $suite, $program)
{
	my $bin = tempdir(DIR => $ENV{TESTDATADIR});

	symlink "$HERE/$program", "$bin/$program" or die "$bin/$program: $!\n";

	## no critic (RequireLocalizedPunctuationVars)
	@ENV{qw(NVWAL_STAND_IN PATH PERL5LIB)} = ($suite, "$bin:$ENV{PATH}", "$HERE:$ENV{PERL5LIB}");
	test2_add_callback_post_load(sub { test2_stack->top->pre_filter(_filter($suite)) });
	return;
}

1;
