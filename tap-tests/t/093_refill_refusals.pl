# What nvwalctl refill takes for proof, and what it refuses.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use JSON::PP qw(encode_json);
use Nvwal::Test::Faults qw(overwrite);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use Nvwal::Test::Refill qw(small_primary from refill refuses copy_of);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = small_primary('primary');
my $stranger = small_primary('stranger');
my $replica = Nvwal::Test::Receiver->new('replica');

command_fails_like([ qw(nvwalctl refill -D . --name=a --from=.) ], qr/--name must follow a --from/, 'a stray --name');
command_fails_like([ 'nvwalctl', 'refill', -D => $primary->data_dir, from($stranger) ], qr/is running/, 'a running server');

# A twin goes on from the same clean stop, on the same timeline.
$primary->stop;
$primary->backup_fs_cold('cold');
my $twin = Nvwal::Test::Node->new('twin');
$twin->init_from_backup($primary, 'cold');
$twin->use_ring->start;
$twin->sql('INSERT INTO t VALUES (-1)');
refuses($primary, [ from($twin) ], qr/running as a primary.*rejoin/, 'a source that leads');
$twin->crash;
refuses($primary, [ from($twin->data_dir) ], qr/after this primary's clean stop/, 'WAL beyond a clean stop');

$primary->start;
$replica->start($primary)->catch_up_with($primary);
$primary->sql('INSERT INTO t VALUES (1)');
$replica->catch_up_with($primary);
$primary->crash;
$replica->finish('TERM');

refuses($primary, [ from($twin->data_dir) ], qr/twin.* has another history.*differs at/, "WAL that differs from the ring's");
my $result = refill($primary, from($replica), '-n');
is("@$result{qw(exit ring bytes new_timeline)}", '0 sound 0 0', 'a primary that has its ring lacks nothing');

my $ring = $primary->ring;
refuses($primary, [ from($replica), '--force', "--nvwal-path=$ring.typo" ], qr/ring is still at "\Q$ring\E"/,
	'a wrong path is not a lost ring');
refuses($primary, [ from($replica), '--force', -D => copy_of($primary->data_dir) ], qr/another data directory/,
	"nor is the ring of a copy's original");
copy($ring, "$ring.kept");
overwrite($ring, 8, pack 'L', 99);
refuses($primary, [ from($replica), '--force' ], qr/version/, 'a ring of a newer format is not given up');
copy("$ring.kept", $ring);
overwrite($ring, $_, 'damage') for 4096, 8192;
is(refill($primary, from($replica), '-n')->{ring}, 'lost', 'a damaged ring is lost');
overwrite($ring, 0, 'no magic');
is(refill($primary, from($replica), '-n')->{ring}, 'lost', 'and so is one that has been written over');
unlink $ring;

my $bad_history = copy_of($replica->folder);
append_to_file("$bad_history/00000002.history", "nonsense\n");
my $promoted = copy_of($replica->folder);
append_to_file("$promoted/00000002.history", "1\t0/FFFFF0\tno recovery target specified\n");
my $port = $stranger->port;
for my $case (
	[ [ $stranger->connstr . ' password=sesame' ], qr/port=$port" belongs to another cluster/, "another cluster's server" ],
	[ [ $stranger->data_dir ], qr/stranger.* belongs to another cluster/, "another cluster's folder" ],
	[ [ $replica, $twin->data_dir ], qr/sources .* have different histories/, 'sources that disagree' ],
	[ [$promoted], qr/promotion past this primary.*rejoin/, 'an archive that has seen a promotion' ],
	[ [$bad_history], qr/history file of timeline 2 .* is damaged/, 'a damaged history file' ],
	[ [ $primary->data_dir ], qr/own WAL/, 'the directory itself' ],
	[ [ PostgreSQL::Test::Utils::tempdir() ], qr/holds no WAL segments/, 'an empty folder' ],
	[ [ $replica->folder . '/none' ], qr/could not read directory/, 'a missing folder' ],
	[ [ $twin->connstr . ' password=sesame' ], qr/could not read WAL from.*leave that source out/s, 'a server that is down' ],
	[ ['postgres://me:sesame@[oops'], qr/source number 1 is neither/, 'a wrong connection string' ])
{
	my ($sources, $pattern, $name) = @$case;

	$result = refuses($primary, [ (map { from($_) } @$sources), '--force' ], $pattern, $name);
	unlike(encode_json($result), qr/sesame/, '... and no password is shown') if $sources->[0] =~ /sesame/;
}

kill STOP => $stranger->postmaster_pid;
refuses($primary, [ from($stranger->connstr . ' connect_timeout=1') ], qr/timeout/, 'a server that is frozen');
kill CONT => $stranger->postmaster_pid;

my @folders = map { copy_of($replica->folder) } 1 .. 3;

sub is_enough ($setting, @options)
{
	$primary->configure(synchronous_standby_names => $setting);
	return refill($primary, @options, '--dry-run')->{enough} ? 1 : 0;
}

for my $case (
	[ 1, 'a', 'a' ],
	[ 0, 'a', 'b' ],
	[ 0, 'a, b', 'a' ],
	[ 1, 'a, b', 'b', 'a' ],
	[ 0, 'a, b', 'a', 'A' ],
	[ 1, 'a, A', 'a' ],
	[ 1, '2 (a, b)', 'b' ],
	[ 0, 'ANY 2 (a, b, c)', 'a', 'async' ],
	[ 1, 'any 2(a,b,c)', 'c', 'a' ],
	[ 0, 'FIRST 1 (a, b, c)', 'a', 'b' ],
	[ 1, 'FIRST 3 (a, b, c)', 'c' ],
	[ 1, '"Wal, ""one""", 7', 'wal, "ONE"', '7' ],
	[ 1, '"any"', 'any' ],
	[ 0, '*', 'a' ],
	[ 0, 'ANY 2 (a, "*")', 'a', '*' ],
	[ 0, 'ANY 1 (a', 'a' ],
	[ 0, '', 'a' ])
{
	my ($enough, $setting, @names) = @$case;

	is(is_enough($setting, map { from($folders[$_], $names[$_]) } 0 .. $#names),
		$enough, "'$setting' " . ($enough ? 'is' : 'is not') . " satisfied by: @names");
}
is(is_enough('ANY 1 (a, b)', from($folders[0], 'a'), '--own-name=B'), 1, "the primary's own name needs no source");
is(is_enough('ANY 1 (a, b, c)', from($folders[0], 'a'), '--own-name=b'), 0, 'but the others still do');
is(is_enough('a, b', from($folders[0], 'a'), from("$folders[0]/.", 'b')), 0, 'a source that is given twice counts once');
append_to_file("$folders[1]/nvwal_forgotten", '');
is(is_enough('a', from($folders[1], 'a')), 0, 'a source that has forgotten does not count');
copy($primary->marker, $folders[2]);
is(is_enough('a', from($folders[2], 'a')), 0, 'nor one whose ring cannot be read');

overwrite($primary->marker, length 'NVWAL MARKER ', '1');
$result = refuses($primary, [ from($replica, 'a') ], qr/data pages may be newer.*--force/, 'a marker of version 1');
like("@{ $result->{messages} }", qr/may be left corrupt/, 'gets the warning of corruption');

# --nvwal-path says where to look for the directory's ring, and not what to blank.
$stranger->crash;
$result = refill($primary, from($replica, 'a'), '--force', '--nvwal-path=' . $stranger->ring);
is("@$result{qw(exit enough may_corrupt)}", '0 1 1', 'and needs --force');
ok($stranger->start(fail_ok => 1), "someone else's ring is left alone");
$primary->start;
is($primary->sql('TABLE t'), 1, 'the primary has its commit');

done_testing();
