# Both base backups with a memory ring at either end: the copy has the kind of ring that
# was asked for, and needs nothing that a reboot takes.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use Nvwal::Test::Node;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir;
my $shm = $ENV{NVWAL_SHM};
my $copies = 0;

my %source = (
	memory => Nvwal::Test::Node->small('memory')->use_ring(Nvwal::Test::Node::memory(), nvwal_drain_interval => '10s'),
	emulated => Nvwal::Test::Node->small('emulated')->use_ring,
	ringless => Nvwal::Test::Node->small('ringless'),
	stock => Nvwal::Test::Node->stock('stock'));
$source{stock}->init(allows_streaming => 1, extra => ['--wal-segsize=1']);
for my $source (values %source)
{
	$source->start;
	$source->sql('CREATE TABLE t AS SELECT generate_series(1, 1000)');
}

# What "--nvwal-memory" means in a host's file, and so on.  A "file" has no such setting.
my %switch = (memory => 'memory', emulated => 'emulate');

sub ring_for ($medium, $name)
{
	return { memory => "$shm/run/$name/ring", emulated => "$shm/$name.ring", file => "$scratch/$name.ring" }->{$medium};
}

sub host_file ($name, $text)
{
	append_to_file("$scratch/$name.conf", $text);
	return "$scratch/$name.conf";
}

# Back up, reboot, and start.
sub check_copy ($way, $from, $medium)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $copy = Nvwal::Test::Node->new('copy' . ++$copies);
	my $ring = ring_for($medium, $copy->name);
	my @switches = $switch{$medium} // ();
	my @ring = ("--nvwal-path=$ring", '--nvwal-size=2', map { "--nvwal-$_" } @switches);
	my $file = host_file($copy->name, join '', "nvwal_path = '$ring'\nnvwal_size = 2\n", map { "nvwal_$_ = on\n" } @switches);
	my %command = (
		pg_basebackup => [ qw(pg_basebackup -Fn), @ring ],
		'nvwal-basebackup' => [ 'nvwal-basebackup', @ring ],
		'--nvwal-settings' => [ 'nvwal-basebackup', "--nvwal-settings=$file" ]);
	my $name = "$way, from $from to $medium";

	command_ok([ $command{$way}->@*, '-Ncfast', -d => $source{$from}->connstr, -D => $copy->data_dir ], $name);
	ok(-s $ring && !-e $copy->marker, "$name: the ring is made, and is not needed");
	remove_tree("$shm/run");

	# Nothing may come from the source any more.
	$copy->append_conf('postgresql.conf', "include '$file'") if $way eq '--nvwal-settings';
	$copy->append_conf('postgresql.auto.conf', "primary_conninfo = ''\nport = " . $copy->port);
	$copy->start;
	is($copy->stat_nvwal('medium, path, forgotten, (SELECT count(*) FROM t)'),
		"$medium|$ring|f|1000", "$name: it starts after a reboot");
	return $copy->stop('immediate');
}

check_copy('pg_basebackup', memory => 'file');
check_copy('pg_basebackup', emulated => 'memory');
check_copy('pg_basebackup', stock => 'memory');
check_copy('nvwal-basebackup', memory => 'memory');
check_copy('nvwal-basebackup', memory => 'emulated');
check_copy('nvwal-basebackup', ringless => 'memory');
check_copy('--nvwal-settings', memory => 'file');
check_copy('--nvwal-settings', emulated => 'memory');

# The source may have the setting in either file.
$source{memory}->sql('ALTER SYSTEM SET nvwal_memory = on');
check_copy('--nvwal-settings', memory => 'emulated');

# More WAL than the ring holds passes through it, and the last of it is not a whole segment.
{
	my $load = $source{memory}->start_load(row_bytes => 2000);
	my $copy = "$scratch/loaded";

	$load->wait_for_commits(100);
	command_ok(
		[
			qw(pg_basebackup -Fn -cfast --nvwal-memory), "--nvwal-path=$shm/run/ring",
			-d => $source{memory}->connstr, -D => $copy
		],
		'a backup of a busy server');
	$load->signal('TERM');
	remove_tree("$shm/run");
	command_ok([ "$ENV{NVWAL_STOCK}/bin/pg_verifybackup", $copy ], '... has all its WAL in files');
}

{
	my $plain = Nvwal::Test::Node->standby('plain', $source{memory}, Nvwal::Test::Node::memory());

	$plain->start;
	$plain->catch_up_with($source{memory});
	is($plain->stat_nvwal('medium, forgotten, may_lead'), 'memory|f|t', 'a plain backup of a memory server follows it');

	$source{memory}->make_synchronous($plain);
	wait_until('the standby is exposed', sub { $source{memory}->sql('INSERT INTO t VALUES (0)'); $plain->is_exposed });
	$plain->lose_memory;
	$plain->configure(primary_conninfo => '')->start;
	for my $program ([qw(pg_basebackup -Fn)], ['nvwal-basebackup'])
	{
		my $copy = "$scratch/copy of $program->[0]";

		command_ok([ @$program, qw(-Ncfast --nvwal-memory), "--nvwal-path=$shm/$program->[0]", -d => $plain->connstr, -D => $copy ],
			"$program->[0] copies a standby that has forgotten");
		command_fails_like([ qw(nvwalctl may-lead -D), $copy ], qr/has not caught up/, '... and the copy must not lead either');
	}
	$source{memory}->sql("ALTER SYSTEM SET synchronous_standby_names = ''");
	$source{memory}->reload;
}

sub fails ($command, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	command_fails_like([ @$command, '-Ncfast', -d => $source{memory}->connstr, -D => "$scratch/failed" ], $pattern, $name);
	return is_deeply([ grep { -e } "$scratch/failed", "$shm/run", "$scratch/ring" ], [], "$name: nothing is left");
}

my @memory = ('--nvwal-memory', "--nvwal-path=$shm/run/nvwal/ring");
for my $program ([qw(pg_basebackup -Fn)], ['nvwal-basebackup'])
{
	my $name = $program->[0];

	fails([ @$program, @memory, '--nvwal-emulate' ], qr/exclude each other/, "$name with emulation too");
	fails([ @$program, @memory, "--nvwal-path=$scratch/ring" ], qr/not on a memory file system/, "$name on a disk");
	fails([ @$program, @memory, '--nvwal-path=ring' ], qr{/failed/ring" is not on a memory file system},
		"$name in the data directory");
	fails([ @$program, @memory, '--nvwal-size=16TB' ], qr/No space left.*Lower --nvwal-size.*remount/s,
		"$name with too little memory");
	fails([ @$program, @memory, qw(-C --slot=Wrong) ], qr/contains invalid character/, "$name with a bad slot");
	fails([ @$program, "--nvwal-path=$shm/ring" ], qr/volatile memory.*--nvwal-memory/s, "$name does not inherit it");
}
fails([qw(pg_basebackup --nvwal-memory)], qr/need --format=nvwal/, 'the plain format');

my $both = host_file('both', "nvwal_path = '$shm/run/ring'\nnvwal_memory = yes\nnvwal_emulate = 1\n");
fails([ 'nvwal-basebackup', "--nvwal-settings=$both" ], qr/both.conf" sets nvwal_memory and nvwal_emulate/,
	'a file with both settings');
fails([ 'nvwal-basebackup', "--nvwal-settings=$both", '--nvwal-memory' ], qr/cannot be combined with .*--nvwal-memory/,
	'a file and the option');

done_testing();
