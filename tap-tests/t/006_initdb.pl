# initdb with a ring, and the errors for a ring that cannot be made.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir();
my $shm = $ENV{NVWAL_SHM};
my $ring = "$shm/new.ring";

my $node = Nvwal::Test::Node->new('primary');
my $odd_ring = "$shm/it's a \"ring\" \\ # \xc3\xa9";
{
	# A shell does not expand the tilde here.
	local $ENV{HOME} = $shm;
	my $typed = $odd_ring =~ s/^\Q$shm/~/r;
	$node->init(extra => [ "--nvwal-path=$typed", '--nvwal-size=4 mb', '--nvwal-emulate' ]);
}
is(-s $odd_ring, 6 * 2**20, 'initdb makes the ring');
$node->start;
is($node->stat_nvwal('path, size'), "$odd_ring|4194304", 'and the server uses it');

# Both initdb and a server with these settings fail, and leave nothing behind.
my $server = Nvwal::Test::Node->primary('server');

sub rejected ($name, $pattern, %changes)
{
	my %ring = (path => $ring, size => '2MB', emulate => 'on', memory => 'off', %changes);
	my @before = sort(slurp_dir($shm), slurp_dir($scratch));

	command_fails_like(
		[
			'initdb', '--no-sync', "$scratch/data",
			"--nvwal-path=$ring{path}", "--nvwal-size=$ring{size}",
			map { "--nvwal-$_" } grep { $ring{$_} eq 'on' } qw(emulate memory)
		],
		$pattern, "initdb: $name");
	$server->configure(map { ("nvwal_$_" => $ring{$_}) } keys %ring);
	$server->refuses_to_start($pattern, "server: $name");
	return is_deeply([ sort(slurp_dir($shm), slurp_dir($scratch), grep { -e } $server->marker) ],
		\@before, "$name: nothing is left behind");
}

mkdir "$scratch/closed", oct 500;
append_to_file("$scratch/notes", 'mine');

rejected('no such directory', qr/No such file.*directory exists/s, path => "$scratch/none/ring");
rejected('a directory', qr/Is a directory.*Name a file/s, path => $scratch);
rejected('no permission', qr/Permission denied.*server's user/s, path => "$scratch/closed/ring");
rejected('no such device', qr/No such file.*ndctl list/s, path => '/dev/dax9999.0');
rejected('not a DAX device', qr/neither a file nor a DAX device/, path => '/dev/null');
rejected('some other file', qr/not a ring, and is not blank/, path => "$scratch/notes");
rejected('tmpfs', qr/volatile memory.*nvwal.emulate/s, emulate => 'off');
rejected('a full disk', qr/No space left on device.*lower nvwal_size/s, size => '16TB');
rejected('a ring in use', qr/in use by another process/, path => $odd_ring);
is(slurp_file("$scratch/notes"), 'mine', 'the other file is intact');

my @memory = (emulate => 'off', memory => 'on');
rejected('memory on a disk', qr/not on a memory file system.*findmnt -t tmpfs/s,
	@memory, path => "$scratch/ring");
rejected('memory in no directory of a disk', qr/No such file.*findmnt -t tmpfs/s,
	@memory, path => "$scratch/none/ring");
rejected('too little memory', qr/No space left on device.*Lower nvwal_size.*remount/s,
	@memory, size => '16TB');
rejected('memory and emulation', qr/memory and .*emulate exclude each other.*for real data/s, memory => 'on');
command_fails_like([ 'initdb', "$scratch/data", '--nvwal-memory' ],
	qr/--nvwal-memory needs --nvwal-path/, 'a memory ring needs a path');
command_like([qw(initdb --help)], qr/--nvwal-memory +the ring is in ordinary memory/, '--help offers it');

mkdir "$shm/run";
command_fails_like(
	[ 'initdb', "$scratch/data", "--nvwal-path=$shm/run/nvwal/main/ring", qw(--nvwal-memory --nvwal-size=16TB) ],
	qr/No space left on device/, 'initdb fails after it has made folders for the ring');
is_deeply([ grep { -e } "$shm/run", "$shm/run/nvwal", "$scratch/data" ], ["$shm/run"], 'and removes just those');

my $volatile = Nvwal::Test::Node->new('volatile');
$volatile->init(extra => [ "--nvwal-path=$shm/run/nvwal/main/ring", qw(--nvwal-memory --nvwal-size=2) ]);
is(-s "$shm/run/nvwal/main/ring", 4 * 2**20, 'initdb makes a memory ring, and its folders');
remove_tree("$shm/run");
$volatile->start;
is($volatile->stat_nvwal('medium, forgotten'), 'memory|f', 'the server starts although a reboot has taken them');
$volatile->stop;

$node->stop;
rejected("another cluster's ring", qr/belongs to another cluster/, path => $odd_ring);
for my $variable (qw(PMEM_NO_FLUSH PMEM_IS_PMEM_FORCE))
{
	local $ENV{$variable} = 1;
	rejected($variable, qr/environment variable $variable is set/);
}
rejected('too small', qr/invalid value "1MB".*from 2MB|outside the valid range/s, size => '1MB');

command_fails_like([ 'initdb', "$scratch/data", '--nvwal-size=64' ],
	qr/--nvwal-size needs --nvwal-path/, 'a size needs a path');

$node->configure(nvwal_size => '16TB');
$node->refuses_to_start(qr/No space left on device/, 'a resize that does not fit');
is(-s $odd_ring, 6 * 2**20, 'leaves the ring as it was');
ok($node->configure(nvwal_size => 4)->start(fail_ok => 1), 'and usable');

done_testing();
