# nvwalctl on a standby, and on a backup that has inherited its source's ring.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl refusal_like);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $faults = PostgreSQL::Test::Utils::tempdir();
my $primary = Nvwal::Test::Node->primary('primary', Nvwal::Test::Node::no_drainer(), autovacuum => 'off');
$primary->start;

# An ordinary file, because emulation asks no hardware about its health.
my $standby = Nvwal::Test::Node->standby(
	'standby', $primary, Nvwal::Test::Node::no_drainer(),
	nvwal_path => 'ring',
	nvwal_size => '32MB',
	nvwal_emulate => 'off');
my $directory = $standby->data_dir;

my $backup = $primary->backup_dir . '/standby';
my $status = ctl('status', -D => $backup);
like("@$status{qw(exit safe_to_copy)} $status->{refusal}{message}",
	qr/^2 1 .*in use by another process/, "a backup is safe to copy, but cannot start on its source's ring");

# A snapshot also has its source's postmaster.pid.
system_or_bail('cp', $primary->data_dir . '/postmaster.pid', $backup);
$status = ctl('status', -D => $backup);
like("$status->{state} $status->{refusal}{message} @{ $status->{messages} }",
	qr/^stopped .*in use by another process.*was copied from/, "the source's server is not taken for the copy's");
refusal_like(ctl('disable', -D => $backup), qr/was copied from.*Remove it/, 'and nobody is told to stop it');
unlink "$backup/postmaster.pid";

is(ctl('disable', -D => $backup)->{exit}, 0, 'it can be disabled while the source runs');
is(ctl('status', -D => $backup)->{verdict}, 'safe', 'and is then a stock one');
is(ctl('status', -D => $primary->data_dir)->{verdict}, 'running', 'the source keeps its ring');

local @ENV{qw(NVWAL_FAULTS LD_PRELOAD)} = ($faults, "$ENV{NVWAL_TEST_PROGRAMS}/faults.so");
append_to_file("$faults/shutdowns", 1);
$standby->start;
$primary->sql('CREATE TABLE t AS SELECT 1 AS n');
my $full_segment = $primary->sql('SELECT pg_walfile_name(pg_switch_wal())');
$primary->sql('INSERT INTO t VALUES (2)');
$primary->wait_for_catchup($standby);
kill STOP => my $sender = $primary->sql('SELECT pid FROM pg_stat_replication');
my $received = $standby->sql('SELECT pg_last_wal_receive_lsn()');
$standby->crash;
kill CONT => $sender;
$primary->stop('immediate');

$status = ctl('status', -D => $directory);
is("@{ $status->{ring} }{qw(timeline end_of_wal)}", "1 $received", 'status tells how far a crashed standby got');

append_to_file("$faults/shutdowns", 0);
is(ctl('status', -D => $directory)->{exit}, 2, 'an unsafe shutdown is critical');
refusal_like(ctl('drain', @$_), qr/unsafe shutdown.*may be missing/, "and stops drain $_->[0]")
  for [ -D => $directory ], [ -o => "$faults/folder", "--nvwal-path=$directory/ring" ];
unlink "$faults/shutdowns";

# The marker names the original's ring, and the relative setting the copy's.
my $copy = "$directory.copy";
system_or_bail('cp', '-a', $directory, $copy);
is("@{ ctl('drain', -D => $copy) }{qw(exit ring_path)}", "0 $copy/ring", 'a copy drains the ring that came with it');
is(ctl('status', -D => $directory)->{verdict}, 'needs_ring', "and not the original's");

is(ctl('drain', -D => $directory)->{to}, $received, 'the original drains its own');
ok(-e "$directory/pg_wal/archive_status/$full_segment.done", 'and will not archive what it received');
is(ctl('status', -D => $directory)->{ring}{end_of_wal}, $received, 'the clean ring still knows the end');
$standby->start;
$standby->promote;
is($standby->sql('SELECT sum(n) FROM t'), 3, 'promoted without its primary, it has every commit');

done_testing();
