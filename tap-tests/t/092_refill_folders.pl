# nvwalctl refill from archives and compressed folders, and when it is cut short.

use v5.36;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use File::Compare qw(compare);
use File::Copy qw(copy);
use IO::Compress::Gzip qw(gzip);
use IPC::Run;
use Nvwal::Wait qw(wait_until);
use Nvwal::Test::Faults qw(overwrite);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use Nvwal::Test::Refill qw(small_primary from refill refuses lose_ring copy_of);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = small_primary('primary', nvwal_size => '16MB', synchronous_standby_names => 'lz4',
	synchronous_commit => 'local');
$primary->stop_background_writer;
my $lz4 = Nvwal::Test::Receiver->new('lz4')->start($primary, '--compress=lz4');
my $plain = Nvwal::Test::Receiver->new('plain')->start($primary);
$_->catch_up_with($primary) for $lz4, $plain;

# One record is longer than two segments.
$primary->write_wal(2);
$primary->sql("SELECT pg_logical_emit_message(true, 'long', repeat('x', 2500000))");
$primary->write_wal(1);
$primary->sql('INSERT INTO t VALUES (1)');
my $end = $plain->catch_up_with($primary);
$lz4->catch_up_with($primary);
lose_ring($primary);
$_->finish('TERM') for $lz4, $plain;

my $wal = $primary->data_dir . '/pg_wal';
my $crashed = copy_of($wal);
my @segments = $plain->files(qr/^[0-9A-F]{24}$/);
my ($partial) = $plain->files(qr/partial$/);

sub start_over ()
{
	system_or_bail('rm', '-r', $wal);
	return system_or_bail('cp', '-a', $crashed, $wal);
}

sub folder_of (@names)
{
	my $folder = PostgreSQL::Test::Utils::tempdir();

	copy($plain->folder . "/$_", "$folder/$_") or BAIL_OUT("could not copy $_: $!") for @names;
	return $folder;
}

sub is_whole ($result, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @faulty = grep { compare("$wal/$_", $plain->folder . "/$_") || !-e "$wal/archive_status/$_.ready" } @segments;

	push @faulty, $partial if -e "$wal/archive_status/" . basename($partial, '.partial') . '.ready';
	return is("@$result{qw(exit to)} @faulty", "0 $end ", "$name: every segment is whole, and ready to be archived");
}

cmp_ok(scalar $lz4->files(qr/\.lz4$/), '>=', 5, 'the receiver has compressed its segments');
is_whole(refill($primary, from($lz4, 'lz4')), 'lz4');

# pg_receivewal compresses the last segment too, and a kill leaves that stream with no end.
my $gzipped = PostgreSQL::Test::Utils::tempdir();
gzip($plain->folder . "/$_", "$gzipped/" . s/(\.partial)?$/'.gz' . ($1 \/\/ '')/er) for @segments, $partial;
truncate $_, (-s) - 8 for glob "$gzipped/*.partial";
start_over();
is_whole(refill($primary, from($gzipped, 'lz4')), 'gzip');

start_over();
my $archive = folder_of(@segments[ 0 .. 2 ]);
my $recent = folder_of(@segments[ 3 .. $#segments ], $partial);
refuses($primary, [ from($recent, 'lz4') ], qr/gap in the WAL.*archive/, 'a source that begins too late');
refuses($primary, [ from($archive) ], qr/Missing: "lz4"/, 'an archive proves nothing');
is_whole(refill($primary, from($recent, 'lz4'), from($archive)), 'an archive that ends within a record, and the rest');

start_over();
refuses($primary, [ from(folder_of(@segments[ 0, 1, 3 .. $#segments ]), 'lz4') ], qr/gap in the WAL/, 'an archive with a hole');

my $damaged = copy_of($plain->folder);
overwrite("$damaged/$segments[1]", 500_000, 'damage');
refuses($primary, [ from($damaged, 'lz4') ], qr/gap in the WAL.*\Q$damaged\E/, 'a damaged segment');
is_whole(refill($primary, from($damaged, 'lz4'), from($archive)), 'another source makes up for the damage');
start_over();

my $garbled = folder_of($segments[0]);
append_to_file("$garbled/$segments[1].lz4", 'this is not compressed');
refuses($primary, [ from($garbled) ], qr/could not decompress file .*$segments[1]/, 'a damaged compressed file');

# Kill it at a sync in each of its steps.
my @command = ('nvwalctl', 'refill', -D => $primary->data_dir, from($plain, 'lz4'));
my $kills = 0;
for (my $sync = 1;; $sync += 3)
{
	start_over();
	last if IPC::Run::run([ qw(strace -o /dev/null -e trace=fdatasync -e), "inject=fdatasync:signal=KILL:when=$sync", @command ], '&>' => \my $output);
	BAIL_OUT("refill does not finish: $output") if ++$kills > 20;
	ok(-e $primary->marker, "killed at sync $sync, it leaves the start refused");
	is_whole(refill($primary, from($plain, 'lz4')), 'run again');
}
cmp_ok($kills, '>=', 5, 'it was killed at several points');

start_over();
my $result = refill($primary, from($archive), '--force');
is("@$result{qw(exit enough)}", '0 0', '--force goes on with what was found');
ok(!-e $primary->marker, 'and lifts the refusal');
is_whole(refill($primary, from($plain)), 'a source that turns up before the start');
$primary->start;
is($primary->sql('TABLE t') . ' ' . $primary->stat_nvwal('timeline'), '1 2', 'the primary has the commit, on a new timeline');

done_testing();
