# pg_basebackup --format=nvwal: the backup, and what becomes of the ring.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use File::Path qw(rmtree);
use IPC::Run;
use Nvwal::Test::Node;
use PostgreSQL::Test::RecursiveCopy;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $MB = 1024 * 1024;
my $scratch = PostgreSQL::Test::Utils::tempdir;
my $target = "$scratch/target";
my $ring = "$ENV{NVWAL_SHM}/target.ring";

my $primary = Nvwal::Test::Node->primary('primary', nvwal_size => '3MB');
$primary->start;
$primary->sql('CREATE TABLE t (filler text)');

sub connect_to ($source)
{
	return ('pg_basebackup', '-Ncfast', -d => $source->connstr);
}

# A later option overrides an earlier one.
sub backup (@options)
{
	return [
		connect_to($primary), '-Fn', "-D$target", "--nvwal-path=$ring",
		'--nvwal-emulate', @options
	];
}

sub magic ($path)
{
	return substr slurp_file($path), 0, 8;
}

sub verifies ($directory, $name)
{
	return command_ok([ "$ENV{NVWAL_STOCK}/bin/pg_verifybackup", $directory ],
		"$name: stock pg_verifybackup accepts it");
}

# Start a backup, and return once it is copying files.
sub start_backup ($command, $directory, $stderr)
{
	my $run = IPC::Run::start($command, '2>', $stderr);
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	until (-e "$directory/backup_label")
	{
		BAIL_OUT("no backup began: $$stderr") if time > $deadline || !$run->pumpable;
		usleep(1000);
	}
	return $run;
}

# The WAL streamer goes on while the process that copies the files is stopped.
sub backup_during ($command, $directory, $action)
{
	my $run = start_backup([ @$command, '-r16M' ], $directory, \my $stderr);

	$run->signal('STOP');
	$action->();
	$run->signal('CONT');
	return $run->finish || diag($stderr);
}

sub start_copy ($node)
{
	$node->append_conf('postgresql.conf', 'port = ' . $node->port);
	return $node->start;
}

sub refuses ($command, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $before = -f $ring ? slurp_file($ring) : 'none';

	command_fails_like($command, $pattern, $name);
	return ok(!-e $target && $before eq (-f $ring ? slurp_file($ring) : 'none'),
		"$name: nothing has changed");
}

note 'Options';
refuses([ connect_to($primary), '-Fn', "-D$target" ],
	qr/needs --nvwal-path/, 'no ring path');
refuses([ connect_to($primary), "-D$target", $_ ],
	qr/need --format=nvwal/, "$_ alone")
  for "--nvwal-path=$ring", '--nvwal-size=2', '--nvwal-emulate',
  '--nvwal-overwrite';
refuses(backup('-Ft'), qr/need --format=nvwal/, 'tar');
refuses(backup('--target=blackhole'), qr/both format and/, '--target');
refuses(backup('--incremental=x'), qr/cannot be incremental/, 'incremental');
refuses(backup("--nvwal-size=$_"), qr/invalid value/, "size \"$_\"")
  for '', '1', '2.5', '-4', 'big';
refuses([ grep { $_ ne '--nvwal-emulate' } @{ backup() } ],
	qr/volatile memory/, 'tmpfs without emulation');
refuses(backup("--nvwal-path=$scratch/no/ring"),
	qr/could not open ring/, 'a ring in a missing directory');
refuses(backup("--nvwal-path=$scratch/"),
	qr/Name a file in that directory/, 'a directory for a ring');
refuses(backup('--nvwal-size=15TB'), qr/could not allocate/, 'a huge ring');
refuses(backup('--nvwal-path=PG_VERSION'),
	qr/is not a ring.*came from the source/s, 'a ring named as a data file');

note 'A backup with many times more WAL than the ring holds';
my $copy = Nvwal::Test::Node->new('copy');
my $loaded;
ok( backup_during(
		backup(-D => $copy->data_dir, '--nvwal-path' => $copy->ring),
		$copy->data_dir,
		sub {
			$primary->sql(
				"INSERT INTO t SELECT repeat('x', 1000) FROM generate_series(1, 20000)");
			$loaded = $primary->lsn('flush');
		}),
	'the backup succeeds');
verifies($copy->data_dir, 'under load');
is(-s $copy->ring, (2 + 3) * $MB, "the ring is as large as the source's");
is(magic($copy->ring), 'NVWALRNG', 'it is sealed');
my ($durable, $drained) = unpack '@12288 Q @16384 Q', slurp_file($copy->ring);
cmp_ok($durable, '>=', $primary->sql("SELECT '$loaded'::pg_lsn - '0/0'"),
	'the WAL went through it');
is($drained, $durable, 'it is drained');
ok(!-e $copy->marker, 'there is no marker');
my ($first_segment) =
  slurp_file($copy->data_dir . '/backup_label') =~ /\(file (\w+)\)/;
ok(-f $copy->data_dir . "/pg_wal/archive_status/$first_segment.done",
	'a whole segment is marked as archived');

my $stock = Nvwal::Test::Node->stock('stock');
PostgreSQL::Test::RecursiveCopy::copypath($copy->data_dir, $stock->data_dir);
chmod 0700, $stock->data_dir;
system_or_bail('sed', '-i', '/^nvwal_/d', glob $stock->data_dir . '/postgresql*.conf');
start_copy($stock);
is($stock->sql('SELECT count(*) FROM t'),
	20000, 'stock PostgreSQL starts it without the settings');

start_copy($copy);
is( $copy->stat_nvwal('path, size, (SELECT count(*) FROM t)'),
	join('|', $copy->ring, 3 * $MB, 20000),
	'nvwal starts it on the new ring');
$primary->sql('TRUNCATE t');

note 'An existing ring';
$ring = $copy->ring;
command_fails_like(backup('--nvwal-overwrite'),
	qr/in use by another process/, 'a ring that is held is never overwritten');
$copy->stop;
refuses(backup(), qr/belongs to data directory.*--nvwal-overwrite/s,
	'a clean ring whose directory exists');
$copy->start;
$copy->crash;
rmtree($copy->data_dir);
refuses(backup(), qr/not shut down cleanly.*--nvwal-overwrite/s,
	'the ring of a crashed server');
command_ok(backup('--nvwal-overwrite', '--nvwal-size= 2 mb'),
	'--nvwal-overwrite replaces it');
is(-s $ring, (2 + 2) * $MB, 'at the size that was asked for');

rmtree($target, { keep_root => 1 });
command_ok(backup(), "the target's own clean ring is reused");
rmtree($target, { keep_root => 1 });
command_ok(backup("-D$scratch/second"), 'so is that of an empty directory');
rmtree([ $target, "$scratch/second" ]);
command_ok(backup(), 'and that of a directory that is gone');
rmtree($target);

unlink $ring;
system_or_bail('initdb', '-N', $target, "--nvwal-path=$ring", '--nvwal-emulate',
	'--nvwal-size=2');
rmtree($target);
refuses(backup(), qr/another cluster.*--nvwal-overwrite/s,
	"another cluster's clean ring");
copy($ring, "$scratch/old.ring");
truncate $ring, 3 * $MB;
refuses(backup(), qr/is damaged.*--nvwal-overwrite/s, 'a damaged ring');
command_ok(backup('--nvwal-overwrite'), '--nvwal-overwrite replaces that too');
rmtree([ $target, $ring ]);
append_to_file($ring, 'a letter');
refuses(backup('--nvwal-overwrite'), qr/is not a ring/, 'some other file');
unlink $ring;

note 'Interruption';
for my $signal (qw(INT TERM))
{
	local $SIG{INT} = 'DEFAULT';
	my $run = start_backup(backup('-r32k', '-CSslot'), $target, \my $stderr);

	$run->signal($signal);
	ok(!$run->finish, "SIG$signal stops the backup");
	like($stderr, qr/\A[^\n]*error: interrupted/, 'it says why');
	ok(!-e $target && !-e $ring, 'neither directory nor ring is left');
	is($primary->sql('SELECT count(*) FROM pg_replication_slots'),
		0, 'nor the slot');
}

my $killed = start_backup(backup('-r32k'), $target, \my $ignored);
$killed->signal('KILL');
$killed->finish;
is(magic($ring), 'NVWALNEW', 'a killed backup leaves no ring that passes for one');
rmtree($target);
command_ok(backup(), 'running it again works');
rmtree([ $target, $ring ]);

note 'Paths';
my $odd = "$scratch/it's a \\ \"café\" #1";
mkdir $_ for $odd, $primary->data_dir . '/sub dir';
symlink $odd, "$scratch/link";
my %paths = (
	"$odd/ring" => "$odd/ring",
	"$scratch/link//other/" => "$scratch/link/other",
	'./sub dir/ring' => 'DATA/sub dir/ring',
	'pg_wal/ring' => 'DATA/pg_wal/ring');
my $count = 0;
for my $path (sort keys %paths)
{
	my $node = Nvwal::Test::Node->new('path' . ++$count);
	my $data = $node->data_dir;

	command_ok(
		[
			connect_to($primary), '--format=nvwal',
			"-D$data/", "--nvwal-path=$path",
			"--waldir=$scratch/wal$count"
		],
		"ring $path");
	verifies($data, $path);
	start_copy($node);
	is( $node->stat_nvwal('path, medium'),
		($paths{$path} =~ s/^DATA/$data/r) . '|file',
		"the server uses it, and does not inherit the source's emulation");
	$node->stop('immediate');
}

note 'A stock source, which sends an old ring';
copy("$scratch/old.ring", $stock->data_dir . '/ring');
my $heir = Nvwal::Test::Node->new('heir');
command_ok(
	[
		connect_to($stock), '-Fn', -D => $heir->data_dir,
		qw(--nvwal-path=ring --nvwal-size=2 --nvwal-emulate)
	],
	'the backup succeeds');
verifies($heir->data_dir, 'with an old ring');
start_copy($heir);
is($heir->stat_nvwal('size'), 2 * $MB, 'the server replaces the old ring');
$heir->stop('immediate');

command_ok(
	[ connect_to($stock), '-Fn', "-D$target", "--nvwal-path=$scratch/large" ],
	'a backup of a stock source with no size given');
is(-s "$scratch/large", (2 + 1024) * $MB, 'has a ring of the default size');
rmtree([ $target, "$scratch/large" ]);
$stock->stop('immediate');

note 'A timeline switch during the backup';
my $middle = Nvwal::Test::Node->standby('middle', $primary);
$middle->start;
my $leaf = Nvwal::Test::Node->standby('leaf', $middle);
$leaf->start;
my $switched = Nvwal::Test::Node->new('switched');
ok( backup_during(
		backup(-d => $leaf->connstr, -D => $switched->data_dir, '-R'),
		$switched->data_dir,
		sub {
			$middle->promote;
			$middle->sql("INSERT INTO t VALUES ('second timeline'); CHECKPOINT");
			$middle->wait_for_replay_catchup($leaf);
			$leaf->sql('CHECKPOINT');
		}),
	'a backup of a cascading standby succeeds');
ok(-f $switched->data_dir . "/pg_wal/$_", "it has $_")
  for '00000002.history', 'archive_status/00000002.history.done';
$leaf->stop;
start_copy($switched);
is($switched->sql('TABLE t'),
	'second timeline', "it reaches the new timeline on the backup's WAL alone");

done_testing();
