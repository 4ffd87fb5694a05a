# nvwalctl inspect copies no more of a ring than pg_waldump will read, and a signal
# ends it wherever it is.

use v5.36;
use warnings FATAL => 'all';

use Config;
use IPC::Run;
use Nvwal::Wait qw(wait_until);
use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Node;
use POSIX qw(WNOHANG);
use PostgreSQL::Test::Utils;
use Test::More;

my $MB = 2**20;

my $node = Nvwal::Test::Node->small('node', allows_streaming => 0);
$node->use_ring(Nvwal::Test::Node::no_drainer(), nvwal_size => '32MB', autovacuum => 'off', bgwriter_lru_maxpages => 0);
$node->start;
$node->sql('CREATE TABLE t AS SELECT 0 AS n; CHECKPOINT');
$node->sql('INSERT INTO t SELECT generate_series(1, 5000)');
$node->write_wal(10);
my $middle = $node->lsn('insert');
$node->sql('INSERT INTO t SELECT generate_series(1, 100)');
my $after_middle = $node->lsn('insert');
$node->write_wal(10);
$node->crash;

my @inspect = ('inspect', '--nvwal-path=' . $node->ring, '--');
my $ring = ctl(@inspect, '--quiet')->{ring};
cmp_ok($ring->{undrained_bytes}, '>', 20 * $MB, 'the ring holds much WAL');

# What pg_waldump prints from real segments is what inspect has to print.
my $drained = $node->basedir . '/drained';
mkdir $drained;
system_or_bail('cp', glob($node->data_dir . '/pg_wal/0*'), $drained);
is(ctl('drain', $inspect[1], -o => $drained)->{exit}, 0, 'which is drained for comparison');

local $ENV{TMPDIR} = PostgreSQL::Test::Utils::tempdir();

# The kernel adds a child's counts to those of the process that waits for it.
sub bytes_moved ()
{
	my %count = slurp_file("/proc/$$/io") =~ /(\w+): (\d+)/g;
	return $count{rchar} + $count{wchar};
}

sub prints_as_waldump ($options, $most_megabytes = undef)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $ok = IPC::Run::run(
		[ 'pg_waldump', -p => $drained, -s => $ring->{drained}, -e => $ring->{durable}, @$options ],
		'>' => \my $dump, '2>' => \my $ignored);
	my $before = bytes_moved();
	my $seen = ctl(@inspect, @$options);
	my $moved = bytes_moved() - $before;

	is_deeply([ @$seen{qw(exit records)} ], [ $ok ? 0 : 1, [ split /\n/, $dump ] ], "@$options: as pg_waldump");
	cmp_ok($moved, '<', $most_megabytes * $MB, "@$options: reads and writes little") if $most_megabytes;
	return;
}

prints_as_waldump([ -n => 1 ], 1);
prints_as_waldump([ '--lim=3', '-b' ], 1);
prints_as_waldump([ '-zn4000' ], 5);
prints_as_waldump([ '--rmgr=Transaction', -n => 1 ], 5);
prints_as_waldump([ -s => $middle, -n => 2 ], 1);
prints_as_waldump([ -s => $middle, -e => $after_middle ], 1);
prints_as_waldump([ -r => 'Transaction', -r => 'Btree', -n => 3 ]);
prints_as_waldump([ '-w', -n => 1000 ]);
prints_as_waldump([ '--stats=record' ]);
prints_as_waldump([ -n => 1, -n => 0, -r => 'Transaction' ]);
prints_as_waldump([ -n => 1, '--timeline=1' ]);
prints_as_waldump([ -n => 'many' ]);
prints_as_waldump([ -s => $middle, -e => $middle ]);
prints_as_waldump([ -s => $ring->{durable}, -n => 1 ]);

my $pages = $node->basedir . '/pages';
is(ctl(@inspect, '-w', -n => 1, "--save-fullpage=$pages")->{exit}, 0, 'a page can be saved');
is(scalar(() = glob "$pages/*"), 1, 'and is saved once');
is_deeply([ glob "$ENV{TMPDIR}/*" ], [], 'no copy is left');

# Start inspect with an output that nobody reads.  Returns its ID and that output.
sub start_inspect ($signal, $disposition, @options)
{
	local $SIG{$signal} = $disposition;
	my $pid = open my $output, '-|', 'nvwalctl', @inspect, @options    ## no critic (RequireBriefOpen)
	  or die "could not run nvwalctl: $!";
	return $pid, $output;
}

# Its pg_waldump, once that is asleep.
sub sleeping_child ($pid)
{
	return wait_until(
		'pg_waldump sleeps',
		sub {
			my ($child) = Nvwal::Test::Node::children_of($pid);
			return $child && (eval { slurp_file("/proc/$child/stat") } // '') =~ /\(pg_waldump\) S/ && $child;
		});
}

sub ends_by ($signal, $pid, $stage, @children)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $status;

	kill $signal => $pid;
	my $has_ended = sub { return waitpid($pid, WNOHANG) == $pid && defined($status = $?) };
	if (!eval { wait_until('inspect ends', $has_ended) })
	{
		kill KILL => Nvwal::Test::Node::children_of($pid), $pid;
		die "SIG$signal did not end it $stage\n";
	}
	return is_deeply(
		[ (split ' ', $Config{sig_name})[ $status & 127 ], glob("$ENV{TMPDIR}/*"), grep { -e "/proc/$_" } @children ],
		[$signal], "SIG$signal ends it $stage, and no file or process is left");
}

# With --follow and an end that is never reached, pg_waldump goes on for ever.
my @endless = ('--quiet', '--follow', '--end=FF/0');
for my $signal (qw(TERM INT HUP))
{
	my ($pid, $output) = start_inspect($signal, 'DEFAULT', @endless);
	ends_by($signal, $pid, 'while pg_waldump is silent', sleeping_child($pid));

	($pid, $output) = start_inspect($signal, 'DEFAULT');
	ends_by($signal, $pid, 'while its reader stalls', sleeping_child($pid));

	($pid, $output) = start_inspect($signal, 'DEFAULT', @endless);
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	1 while !(() = glob "$ENV{TMPDIR}/*/*") && time < $deadline;
	ends_by($signal, $pid, 'as the copy begins');
}

my ($pid, $output) = start_inspect('HUP', 'IGNORE', @endless);
my $child = sleeping_child($pid);
kill HUP => $pid;
ends_by('TERM', $pid, 'after an ignored SIGHUP', $child);

done_testing();
