# nvwalctl refill beside a real archive, and with rings that are there but
# cannot be used.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use IPC::Run;
use Nvwal::Test::Node;
use Nvwal::Test::Refill qw(small_primary from refill refuses lose_ring copy_of rows_after_promotion);
use PostgreSQL::Test::Utils;
use Test::More;

my $archive = PostgreSQL::Test::Utils::tempdir();
my $primary = small_primary('primary', nvwal_size => '16MB', archive_mode => 'on',
	archive_command => qq{cp "%p" "$archive/%f"});
my $laggard = Nvwal::Test::Node->standby('laggard', $primary);
my $standby = Nvwal::Test::Node->standby('standby', $primary, archive_mode => 'off');
$standby->start;
$primary->make_synchronous($standby);

sub commit_a_row ()
{
	$primary->write_wal(3);
	return $primary->sql('INSERT INTO t VALUES (1)');
}

sub leads_with ($rows, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$primary->start;
	$primary->make_synchronous($standby);
	return is($primary->sql('SELECT count(*) FROM t'), $rows, $name);
}

sub refill_and_lead ($rows, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is("@{ refill($primary, from($standby)) }{qw(exit ring)}", '0 lost', $name);
	return leads_with($rows, '... and the primary has every commit');
}

commit_a_row();
lose_ring($primary);
refill_and_lead(1, 'a missing ring');

commit_a_row();
$primary->crash;
my $ring = $primary->ring;
copy($ring, "$ring.kept");
command_ok([ 'nvwalctl', 'discard', '--force', "--nvwal-path=$ring" ], 'the ring is made blank');
my @killed_after_a_segment = (qw(strace -o /dev/null -e trace=fdatasync -e inject=fdatasync:signal=KILL:when=3));
ok(!IPC::Run::run([ @killed_after_a_segment, 'nvwalctl', 'refill', -D => $primary->data_dir, from($standby) ], '2>' => \my $progress),
	'refill is killed');
like($progress, qr/writing WAL/, 'while it writes');
copy("$ring.kept", $ring);
is("@{ refill($primary, from($standby)) }{qw(exit ring bytes)}", '0 sound 0', 'and then the ring turns up');
leads_with(2, 'the primary has every commit');

commit_a_row();
$primary->crash;
open my $file, '+<', $ring or BAIL_OUT("could not open the ring: $!");
truncate $file, 100_000;
close $file;
refill_and_lead(3, 'a damaged ring');

copy($ring, "$ring.kept");
commit_a_row();
$primary->sql('CHECKPOINT; INSERT INTO t VALUES (1)');
$primary->crash;
copy("$ring.kept", $ring);
refill_and_lead(5, 'an older copy of the ring');

# The ring goes on from a segment that pg_wal and the standby both lack.
$standby->stop;
$primary->sql("SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'x', repeat('x', 1500000))");
my $segment = $primary->data_dir . '/pg_wal/' . $primary->sql('SELECT pg_walfile_name(pg_switch_wal())');
$primary->sql('SET synchronous_commit = local; INSERT INTO t VALUES (1)');
$primary->crash;
rename $segment, "$segment.away";
$standby->start;
refuses($primary, [ from($standby), '--force' ], qr/does not continue/, 'a ring with WAL that no source has is not given up');
rename "$segment.away", $segment;

$primary->configure(nvwal_path => "$ring.gone/ring");
unlink $ring;
like("@{ refill($primary, from($standby))->{messages} }", qr/start would still be refused.*ring\.gone/,
	'it says so if the next ring has no place');
$primary->configure(nvwal_path => 'ring', nvwal_emulate => 'off');
my $faults = PostgreSQL::Test::Utils::tempdir();
{
	local @ENV{qw(LD_PRELOAD NVWAL_FAULTS)} = ("$ENV{NVWAL_TEST_PROGRAMS}/faults.so", $faults);

	append_to_file("$faults/shutdowns", 1);
	leads_with(5, 'the primary starts with a new ring');
	commit_a_row();
	$primary->crash;
	append_to_file("$faults/shutdowns", 1);
	refill_and_lead(6, 'a ring that had an unsafe shutdown');
}

my $last = $primary->sql('SELECT pg_walfile_name(pg_switch_wal())');
$primary->wait_until("NOT EXISTS (SELECT FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready')"
	  . " AND last_archived_wal >= '$last' FROM pg_stat_archiver");

# The primary now removes what only the archive then has.
$standby->stop;
$primary->configure(synchronous_standby_names => '', wal_keep_size => 0)->restart;
$primary->sql('CHECKPOINT; INSERT INTO t VALUES (1)');
refuses($laggard, [ from($primary) ], qr/gap in the WAL/, 'a server that has removed the WAL which is needed');

my $incomplete = copy_of($archive);
unlink "$incomplete/00000003.history";
refuses($laggard, [ from($incomplete) ], qr/No source has the history file of timeline 3/,
	'a timeline that recovery would not find');

my $result = refill($laggard, from($primary), from($archive));
is("@$result{qw(exit ring timeline)}", '0 not_needed 7', 'the archive has no hole, and leads over six timeline switches');
$primary->stop;
is(rows_after_promotion($laggard->configure(archive_mode => 'off')), 7, 'to the last commit, which only the primary had');

done_testing();
