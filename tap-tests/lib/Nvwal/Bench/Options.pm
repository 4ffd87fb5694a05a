# The benchmark's command line.

package Nvwal::Bench::Options;

use v5.36;

use Getopt::Long qw(GetOptionsFromArray);

use Nvwal::Bench::Contenders qw(SIX);

my $USAGE = <<'END';
Usage: make bench [BENCH_ARGS="OPTION..."]

  --full           every workload and contender, with more rounds (about 90 minutes);
                   without it, a sample of each part (about twenty minutes)
  --only=PART,...  only these parts:
%s
  --workload=REGEX only the workloads whose names match; add --only, or else the
                   other parts still set up their servers
  --no-latency     leave out the rounds for latency and replay lag, and their targets
  --rounds=N       rounds for each workload (3; with --only or --full 7); long
                   workloads stop at 5, and noisy ones take a multiple
  --seconds=N      each contender's time in a round of pgbench (1)
  --scale=N        scale of TPC-B (10; with --full 50)
  --commits=N      commits of "stalls" (100000; with --only or --full 1000000)
  --ring-size=MB   size of the rings (256)
  --bulk-size=MB   WAL that a long workload writes (160; with --full 640); the
                   rings of "bulk" and "flat" are a tenth of it
  --pmem=DIR       directory on file-system DAX, for the rings and for the pg_wal
                   of "same medium" (default: /dev/shm, as emulated persistent
                   memory).  It needs 2 GB (with --full 4), and if you are root,
                   to be open to "nobody".

For the parts "primary", "tpcb", "eviction", "standby", "receivewal", "connect"
and "bulk":
  --with=NAME,...  run only these contenders beside the default mode and the part's
                   own yardstick: release, disk, "same medium", ceiling, unlogged,
                   direct, staged

For the part "standby":
  --machines           run the primary on the lab's machine 1 and the standby on
                       its machine 2; docs/lab.md has their variables
  --machine-stock=DIR  their copy of build/stock/install (/usr/local/nvwal-stock)
  --transport=NAME     nvwal's: tcp (the default), or with --machines, rdma or
                       direct_write

Data directories go under $NVWAL_SCRATCH (default /var/tmp), which is "disk".
The exit status is 0 if every part ran, whether or not its targets were met.
END

my %QUICK = (rounds => 3, scale => 10, 'bulk-size' => 160, commits => 100_000);
my %FULL = (rounds => 7, scale => 50, 'bulk-size' => 640, commits => 1_000_000);
my %ALWAYS =
  (seconds => 1, 'ring-size' => 256, transport => 'tcp', 'machine-stock' => '/usr/local/nvwal-stock');
my %LEAST = (rounds => 1, seconds => 1, scale => 1, 'ring-size' => 2, 'bulk-size' => 20, commits => 1);

sub _refuse ($problem)
{
	die "bench: $problem\nTry \"make bench BENCH_ARGS=--help\".\n";
}

sub _check_machines (%option)
{
	_refuse("--transport must be tcp, rdma or direct_write, not \"$option{transport}\"")
	  if $option{transport} !~ /\A(?:tcp|rdma|direct_write)\z/;
	_refuse("--transport=$option{transport} needs --machines")
	  if $option{transport} ne 'tcp' && !$option{machines};
	return if !$option{machines};
	_refuse('--machines is for the part "standby", which --only leaves out')
	  if !grep { $_ eq 'standby' } @{ $option{only} };
	for my $variable (map { "NVWAL_LAB_${_}_COMMAND" } 1, 2)
	{
		_refuse("--machines needs $variable; see docs/lab.md") if !$ENV{$variable};
	}
	return;
}

sub _check_contenders (@given)
{
	my @names = ('release', SIX);

	for my $name (@given)
	{
		_refuse("--with has no contender \"$name\"; the contenders are " . join ', ', @names)
		  if !grep { $_ eq $name } @names;
	}
	return;
}

sub _check ($parts, %option)
{
	my @names = map { $_->{name} } @$parts;

	_refuse('--only names no part') if !@{ $option{only} };
	for my $name (@{ $option{only} })
	{
		_refuse("there is no part \"$name\"; the parts are " . join ', ', @names)
		  if !grep { $_ eq $name } @names;
	}
	for my $name (sort keys %LEAST)
	{
		_refuse("--$name must be at least $LEAST{$name}") if $option{$name} < $LEAST{$name};
	}
	_refuse("--pmem=$option{pmem} must be the absolute path of a directory in which "
		  . (getpwuid($>) // $>) . ' may write')
	  if defined $option{pmem} && !($option{pmem} =~ m{\A/} && -d $option{pmem} && -w _);
	_refuse("--workload=$option{workload} is not a regular expression")
	  if defined $option{workload} && !eval { qr/$option{workload}/ };
	_check_contenders(@{ $option{with} // [] });
	return _check_machines(%option);
}

# Returns every option, with "only" and "with" as lists of names.
sub parse ($parts, @arguments)
{
	my %given;

	GetOptionsFromArray(\@arguments, \%given, (map { "$_=i" } keys %LEAST),
		qw(only=s@ with=s@ pmem=s transport=s machine-stock=s workload=s no-latency full machines help))
	  or _refuse('the options are not understood');
	_refuse("\"$arguments[0]\" is not an option") if @arguments;
	if ($given{help})
	{
		printf $USAGE, join "\n", map { sprintf '      %-12s %s', @$_{qw(name about)} } @$parts;
		exit 0;
	}

	my %option = (%ALWAYS, $given{full} ? %FULL : (%QUICK, $given{only} ? %FULL{qw(rounds commits)} : ()), %given);
	$option{only} = [ $given{only} ? map { split /,/ } @{ $given{only} } : map { $_->{name} } @$parts ];
	$option{with} &&= [ map { split /,/ } @{ $option{with} } ];
	_check($parts, %option);
	return %option;
}

1;
