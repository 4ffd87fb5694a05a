# pg_resetwal and pg_waldump do not take pg_wal for all the WAL while it is not.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->primary('primary', Nvwal::Test::Node::no_drainer());
$node->start;
$node->sql('CHECKPOINT');
my $segment = $node->sql('SELECT pg_walfile_name(pg_current_wal_insert_lsn())');
$node->sql('CREATE TABLE t AS SELECT 1');
my $drained = $node->stat_nvwal('drained');

my @waldump = ('pg_waldump', '--quiet', $node->data_dir . "/pg_wal/$segment");
my @resetwal = ('pg_resetwal', '--force', $node->data_dir);
my $ring = $node->ring;
my $beyond = qr/WAL from $drained to \S+ lies beyond the files, in ring "\Q$ring\E"/;

command_fails_like(\@waldump, $beyond, 'pg_waldump says what a running server has in the ring');
command_like([ @waldump, '--limit=1' ], qr/^$/, 'but not when it had all that was asked for');

$node->crash;
command_fails_like(\@waldump, $beyond, 'and what a crashed one has');
rename $ring, "$ring.away";
command_fails_like(\@waldump, qr/more WAL may lie beyond the files/, 'or may have');
rename "$ring.away", $ring;
command_fails_like(\@resetwal, qr/only in ring "\Q$ring\E".*nvwalctl discard/s,
	'pg_resetwal refuses, even with --force');

$node->start;
$node->stop;
unlike((run_command(\@waldump))[1], qr/ring/, 'after a clean stop pg_waldump has nothing to add');
command_ok(\@resetwal, 'and pg_resetwal works');
$node->start;
is($node->sql('TABLE t'), 1, 'with the commit still there');

done_testing();
