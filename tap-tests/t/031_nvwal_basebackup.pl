# nvwal-basebackup: its checks, the standby that it builds, and its clean-up.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use IPC::Run;
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $PASSWORD = q{s3cret 'n\\ice};
my $scratch = PostgreSQL::Test::Utils::tempdir;
my $ring = "$ENV{NVWAL_SHM}/target.ring";

# Whatever a failed run makes is under $place, which has to end up as it began.
my $place = "$scratch/place";
my $target = "$place/new/data";
mkdir $_ for $place, "$place/wal", "$scratch/space";

program_help_ok('nvwal-basebackup');
program_version_ok('nvwal-basebackup');
program_options_handling_ok('nvwal-basebackup');

my $primary = Nvwal::Test::Node->primary(
	'primary',
	nvwal_rdma_listen => '127.0.0.1',
	recovery_target_name => 'long ago');
my $hba = $primary->data_dir . '/pg_hba.conf';
unlink $hba;
append_to_file($hba,
	"local replication guarded scram-sha-256\nlocal replication,all all trust\n");
$primary->start;
$primary->sql(<<"SQL");
CREATE ROLE copier LOGIN REPLICATION;
CREATE ROLE guarded LOGIN REPLICATION PASSWORD \$\$$PASSWORD\$\$;
CREATE ROLE reader LOGIN;
CREATE TABLESPACE space LOCATION '$scratch/space';
CREATE TABLE t (n int) TABLESPACE space;
SELECT pg_create_physical_replication_slot('theirs');
SQL

# A later option overrides an earlier one.
sub build (@options)
{
	return [
		'nvwal-basebackup', '-Ncfast',
		-d => $primary->connstr . ' user=copier',
		"-D$target", "--waldir=$place/wal", "-T$scratch/space=$place/space",
		"--nvwal-path=$ring", '--nvwal-emulate', @options
	];
}

sub left_nothing ($name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is_deeply(
		[
			glob("$place/* $place/wal/*"),
			-e $ring ? $ring : (),
			$primary->sql('SELECT slot_name FROM pg_replication_slots WHERE NOT temporary')
		],
		[ "$place/wal", 'theirs' ],
		"$name: no directory, ring or slot is left");
}

sub refuses ($options, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	command_checks_all(build(@$options), 1, [qr/\A\z/], [$pattern], $name);
	return left_nothing($name);
}

sub wait_for_file ($path)
{
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	until (-s $path)
	{
		BAIL_OUT("timed out waiting for $path") if time > $deadline;
		usleep(1000);
	}
	return;
}

# Returns the run, and its processes from parent to child, once files are coming.
sub start_copying ($options, $stderr)
{
	local $SIG{INT} = 'DEFAULT';
	my $run = IPC::Run::start(build('-r256k', @$options), '2>', $stderr);
	my @pids = $run->{KIDS}[0]{PID};

	wait_for_file("$target/backup_label");
	push @pids, Nvwal::Test::Node::children_of($pids[-1]) for 1 .. 2;
	return ($run, @pids);
}

# Build and start a standby, and test that it follows.  Returns it, and the output.
sub standby_follows ($name, $source, $source_space, @options)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $node = Nvwal::Test::Node->new($name);
	my $output;

	mkdir $node->data_dir;
	chmod 0755, $node->data_dir;
	IPC::Run::run(
		[
			'nvwal-basebackup', '-cfast',
			-d => $source->connstr . " user=copier application_name=$name",
			-D => $node->data_dir,
			"-T$source_space=$scratch/$name",
			'--nvwal-path' => $node->ring,
			'--nvwal-emulate', @options
		],
		'&>', \$output) or BAIL_OUT("could not build $name: $output");
	$node->configure(port => $node->port)->start;
	$node->wait_until("status = 'streaming' FROM pg_stat_wal_receiver");
	is($node->stat_nvwal('path, transport'),
		$node->ring . '|tcp', "$name streams into its own ring");
	return ($node, $output);
}

note 'Checks';
refuses(['--nvwal-transport=udp'], qr/invalid transport/, 'a bad transport');
refuses(['-Ft'], qr/cannot be built in format/, 'tar');
refuses(['-tblackhole'], qr/built on this host/, 'a target');
refuses(['-imanifest'], qr/cannot be incremental/, 'an incremental backup');
refuses(['-z'], qr/only tar mode backups can be compressed/, 'gzip');
refuses([ -D => '' ], qr/no data directory/, 'no directory');
refuses([ -h => $scratch ], qr/connection to server .* failed/, 'no server');
refuses(['-Ureader'], qr/permission denied.*REPLICATION/s, 'no privilege');
refuses([ '-Uguarded', '-w' ], qr/no password supplied/, 'no password');
refuses(['-Smine'], qr/does not exist.*--create-slot/s, 'a missing slot');
refuses(['-CStheirs'], qr/already exists/, 'a slot that exists');
refuses(['-CSBad name'], qr/invalid character/, 'a bad slot name');
refuses([ '-CSmine', "-D$scratch" ], qr/not empty/, 'a directory in use');
refuses(['-D/usr'], qr/belongs to another user/, "another user's directory");
refuses([ '-CSmine', '--nvwal-path=/dev/null' ],
	qr/neither a file nor a DAX device/, 'a bad medium');

command_fails_like([ grep { !/^-T/ } @{ build() } ],
	qr/space" exists but is not empty/, 'a tablespace that is not relocated');
left_nothing('that tablespace');
is($primary->sql('SELECT count(*) FROM t'), 0, 'the original is untouched');

my $sparse = $primary->data_dir . '/sparse';
system_or_bail('truncate', '--size=15T', $sparse);
refuses(['-CSmine'], qr/not enough room.*needs \d{8} MB/s, 'no room');
unlink $sparse;

SKIP:
{
	skip 'this host has an RDMA device', 1 if () = glob '/sys/class/infiniband/*';
	refuses(['--nvwal-transport=rdma'], qr/no RDMA device/, 'RDMA without a device');
}

note 'Failures';
my %signals = (INT => 2, TERM => 15);
for my $signal (sort keys %signals)
{
	my ($run) =
	  start_copying([ $signal eq 'INT' ? '-CSmine' : '-Stheirs' ], \my $stderr);

	$run->signal($signal);
	$run->finish;
	is($run->full_result, $signals{$signal}, "it ends by SIG$signal");
	left_nothing("SIG$signal");
}

my @roles = ('nvwal-basebackup', 'pg_basebackup', 'the WAL streamer');
for my $victim (keys @roles)
{
	my ($run, @pids) = start_copying(['-CSmine'], \my $stderr);

	kill KILL => $pids[$victim];
	ok(!$run->finish, "it fails if $roles[$victim] is killed");
	left_nothing("kill -9 of $roles[$victim]");
}

{
	my ($run, undef, $copier) = start_copying([ '-CSmine', '-r8M' ], \my $stderr);

	kill STOP => $copier;
	append_to_file("$target/backup_label", 'damage');
	kill CONT => $copier;
	$run->finish;
	is($run->result, 2, 'a damaged copy has its own exit status');
	like($stderr, qr/"backup_label" has size.*failed verification/s, 'it is named');
	left_nothing('a damaged copy');
}

{
	my ($run) = start_copying(['-CSmine'], \my $stderr);

	$primary->stop('immediate');
	$run->finish;
	is($run->result, 3, 'so has a slot that is left on a lost source');
	like($stderr, qr/pg_drop_replication_slot\('mine'\)/, 'it says what to run');
	$primary->start;
	$primary->sql("SELECT pg_drop_replication_slot('mine')");
	left_nothing('otherwise');
}

{
	my ($run) = start_copying(['--no-clean'], \my $stderr);

	$run->signal('TERM');
	$run->finish;
	ok(-e "$target/backup_label" && !-e $ring, '--no-clean keeps only directories');
	rmtree([ "$place/new", "$place/space", glob "$place/wal/*" ]);
}

note 'Passwords, and a terminal';
{
	my $quoted = $PASSWORD =~ s/(['\\])/\\$1/gr;
	my ($run, undef, $copier) = start_copying(
		[ -d => $primary->connstr . " user=guarded password='$quoted'" ],
		\my $stderr);

	unlike(slurp_file("/proc/$copier/cmdline"),
		qr/s3cret/, "a password is not on pg_basebackup's command line");
	$run->signal('TERM');
	$run->finish;
}

SKIP:
{
	skip 'IO::Pty is not installed', 3 if !eval { require IO::Pty };
	my $odd = "$place/it's \"\$HOME\" é/";
	my ($input, $screen) = ('', '');
	my $run = IPC::Run::start(
		[ 'setsid', '--wait', @{ build('-Uguarded', "-D$odd") } ],
		'<pty<', \$input, '>pty>', \$screen,
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

	$run->pump until $screen =~ /Password: /;
	$input = "$PASSWORD\n";
	ok($run->finish, 'it succeeds with a typed password and an odd directory')
	  or diag $screen;
	is(scalar(() = $screen =~ /Password: /g), 1, 'it asks once');
	like($screen, qr/\(100%\), 2\/2 tablespaces.*verified/s, 'it shows progress');
}

note 'Standbys';
my ($near, $output) = standby_follows('near', $primary, "$scratch/space",
	qw(-C -S near --nvwal-transport=prefer_rdma));
like($output, qr/pg_ctl -D \S+near\S+ -l logfile start/, 'it says how to start');
is( $near->sql(
		'SHOW nvwal_transport; SHOW primary_slot_name; SHOW nvwal_rdma_listen; '
		  . 'SHOW recovery_target_name; SHOW nvwal_size'),
	"prefer_rdma\nnear\n\n\n2MB",
	"it has its transport and slot, but not the source's address or recovery target");
$primary->make_synchronous($near);

my ($far) = standby_follows('far', $near, "$scratch/near");
is($far->sql('SHOW nvwal_transport; SHOW primary_slot_name; SELECT 1'),
	"tcp\n\n1", "a standby's standby inherits neither transport nor slot");
$primary->sql('INSERT INTO t VALUES (1)');
$near->wait_for_replay_catchup($far, $primary);
is($far->sql('TABLE t'), 1, 'a commit reaches both');
command_fails_like(
	build(-d => $near->connstr, '--nvwal-transport=rdma'),
	qr/does not offer it.*nvwal_rdma_listen/s,
	'RDMA from a source that offers none');

note "A host's own settings, and a standby that is built again";
my $managed = Nvwal::Test::Node->new('managed');
my $host_file = "$scratch/the host's é.conf";
my $host_ring = "$ENV{NVWAL_SHM}/the host's é.ring";

sub as_patroni ($source, $directory, @options)
{
	return [
		qw(nvwal-basebackup -Ncfast --scope=main --role=replica),
		"-T$scratch/space=$scratch/managed", "--nvwal-settings=$host_file",
		"--datadir=$directory", '--connstring=' . $source->connstr, @options
	];
}

my $rebuild = as_patroni($primary, $managed->data_dir);
command_fails_like($rebuild, qr/could not read file/, 'a missing file');
append_to_file($host_file, "nvwal_size = '3 MB'\r\nnvwal_emulate = yes # a trial\n");
command_fails_like($rebuild, qr/does not set nvwal_path/, 'a file without a ring');
append_to_file($host_file,
		"NVWAL_PATH '" . $host_ring =~ s/'/''/gr
	  . "'\nnvwal_transport = prefer_rdma\nnvwal_rdma_listen = '127.0.0.2'\n");
command_fails_like([ @$rebuild, '--nvwal-size=2' ],
	qr/cannot be combined/, 'a setting that is given twice');

$primary->sql("ALTER SYSTEM SET $_") for "nvwal_size = 2", "work_mem = '5MB'";
command_ok($rebuild, "Patroni's options build a standby");
is(-s $host_ring, 5 << 20, 'with the ring that the file describes');
$managed->configure(port => $managed->port, include => $host_file)->start;
is( $managed->sql(
		'SHOW nvwal_size; SHOW nvwal_transport; SHOW nvwal_rdma_listen; SHOW work_mem'),
	"3MB\nprefer_rdma\n127.0.0.2\n5MB",
	'nothing overrides the file, and other settings are kept');
$managed->wait_until("status = 'streaming' FROM pg_stat_wal_receiver");
$managed->stop('immediate');
rmtree([ $managed->data_dir, "$scratch/managed" ]);

my $stranger = Nvwal::Test::Node->primary('stranger');
$stranger->start;
command_fails_like($rebuild, qr/not shut down cleanly/, 'its crashed ring is kept');
command_fails_like(
	as_patroni($primary, "$scratch/elsewhere", '--nvwal-replace-own'),
	qr/not shut down cleanly/,
	'--nvwal-replace-own keeps it from another directory');
command_fails_like(
	as_patroni($stranger, $managed->data_dir, '--nvwal-replace-own'),
	qr/not shut down cleanly/,
	'and from another cluster');
symlink $managed->basedir, "$scratch/link" or die "could not make a link: $!";
{
	local $ENV{HOME} = $scratch;
	command_ok(
		as_patroni(
			$primary, '~/link/pgdata/',
			"--nvwal-settings=~/the host's é.conf", '--nvwal-replace-own'),
		'but replaces it for its own directory, by any name');
}

my $stock = Nvwal::Test::Node->stock('stock');
$stock->init(allows_streaming => 1);
$stock->start;
$stock->sql('CREATE ROLE copier LOGIN REPLICATION');
command_fails_like(
	build(-d => $stock->connstr, '--nvwal-transport=rdma'),
	qr/PostgreSQL without nvwal/,
	'RDMA from stock PostgreSQL');
standby_follows('third', $stock, '/none', '--nvwal-size=2');

done_testing();
