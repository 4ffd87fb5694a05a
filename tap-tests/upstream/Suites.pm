package Suites;

# Which of PostgreSQL's tests there are, and the command that runs each.

use v5.36;
use warnings FATAL => 'all';

use File::Basename;
use List::Util qw(any pairkeys);

# The longest come first, so that the last to finish is a short one.
my @SUITES = (
	regress => 'src/test/regress',
	recovery => 'src/test/recovery',
	isolation => 'src/test/isolation',
	subscription => 'src/test/subscription',
	(map { $_ => "contrib/$_" } qw(test_decoding pg_walinspect)),
	(
		map { $_ => "src/bin/$_" }
		  qw(pg_basebackup pg_rewind pg_waldump pg_verifybackup pg_combinebackup)),
	(map { $_ => 'src/bin/pg_basebackup' } qw(format-nvwal nvwal-basebackup nvwal-receivewal)),
);

# These run the tests of one of PostgreSQL's programs against ours; see standins/.
my %STANDS_IN_FOR = (
	'format-nvwal' => [qw(pg_basebackup 010_pg_basebackup)],
	'nvwal-basebackup' => [qw(pg_basebackup 010_pg_basebackup)],
	'nvwal-receivewal' => [qw(pg_receivewal 020_pg_receivewal)]);
my %DIRECTORY = @SUITES;
my %ALSO_WITHOUT_RING = (regress => 1, recovery => 1);
my @MODES = qw(direct staged off);

my $HERE = dirname(__FILE__);

sub _read ($path)
{
	open my $file, '<', $path or die "$path: $!\n";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

sub _make_variable ($directory, $name)
{
	my ($value) = _read("$directory/Makefile") =~ s/\\\n//gr =~ /^$name = (.*)/m;
	return split ' ', $value // '';
}

# The runs of pg_regress and pg_isolation_regress, as name => command.
sub _regress_commands ($suite, $directory)
{
	my %driver = (
		regress => $ENV{PG_REGRESS},
		isolation => dirname($ENV{PG_REGRESS}) . '/../isolation/pg_isolation_regress');
	my %commands;

	return (schedule =>
		  [ $driver{regress}, '--schedule=parallel_schedule', "--dlpath=$ENV{NVWAL_INSTALL}/lib" ])
	  if $suite eq 'regress';
	return (schedule => [ $driver{isolation}, '--schedule=isolation_schedule' ])
	  if $suite eq 'isolation';

	for my $kind (keys %driver)
	{
		my @names = _make_variable($directory, uc $kind) or next;
		my @options = map { s{\$\(top_srcdir\)}{../..}r } _make_variable($directory, "\U${kind}_OPTS");

		$commands{$kind} = [ $driver{$kind}, @options, @names ];
	}
	return %commands;
}

# The tests that cannot apply to a server with a ring, as "suite/test" => reason.
sub _inapplicable ()
{
	return map { s/\s+/ /gr } _read("$HERE/inapplicable") =~ /^(\w\S+)\n\t(.+(?:\n\t.+)*)/gm;
}

# A suite's tests, as name => command.
sub _commands ($suite, $directory)
{
	if (my $stand_in = $STANDS_IN_FOR{$suite})
	{
		my ($program, $test) = @$stand_in;

		return ($test =>
			  [ 'perl', "-I$HERE/standins", "-MExcuses=$suite,$program", "$directory/t/$test.pl" ]);
	}
	return (_regress_commands($suite, $directory),
		map { basename($_, '.pl') => [ 'perl', '-I.', $_ ] } glob "$directory/t/*.pl");
}

sub _tests_of ($suite, $directory, $mode)
{
	my %reason = $mode eq 'off' ? () : _inapplicable();
	my %commands = _commands($suite, $directory);
	my @tests;

	for my $name (sort keys %commands)
	{
		my $reason = $reason{"$suite/$name"};

		push @tests,
		  {
			name => "$mode/$suite/$name" . ($reason ? '.twin' : ''),
			command => $reason ? [ 'perl', "-I$HERE/twins", "$HERE/twins/$name.pl" ] : $commands{$name},
			suite => $suite,
			mode => $mode,
			directory => $directory,
			reason => $reason,
			has_stand_in => exists $STANDS_IN_FOR{$suite},
		  };
	}
	return @tests;
}

sub _check_choice ($what, $chosen, @known)
{
	for my $name (@$chosen)
	{
		die "there is no $what \"$name\"; choose from: @known\n" unless any { $_ eq $name } @known;
	}
	return;
}

# The tests of these suites (all, if none is named) in these modes.
sub tests ($source, $suites, $modes)
{
	my @tests;

	_check_choice('suite', $suites, pairkeys @SUITES);
	_check_choice('mode', $modes, @MODES);
	for my $suite (@$suites ? @$suites : pairkeys @SUITES)
	{
		push @tests, map { _tests_of($suite, "$source/$DIRECTORY{$suite}", $_) }
		  grep { $_ ne 'off' || $ALSO_WITHOUT_RING{$suite} } @$modes;
	}
	return @tests;
}

1;
