# The primary is lost and nvwal-receivewal is killed.  A base backup and the
# replica's folder restore every acknowledged commit, as the manual says.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use Nvwal::Wait qw(wait_until);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use PostgreSQL::Test::Utils;
use Test::More;

my $faults = PostgreSQL::Test::Utils::tempdir();
my $replica = Nvwal::Test::Receiver->new('replica');
my $primary = Nvwal::Test::Node->small('primary');
$primary->use_ring(shared_buffers => '16MB')->start;

sub start_replica ()
{
	local $ENV{NVWAL_FAULTS} = $faults;
	local $ENV{LD_PRELOAD} = "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";

	return $replica->start($primary, qw(--slot=replica --nvwal-size=16MB));
}

sub folder_has ($text)
{
	return scalar grep { index(slurp_file($replica->folder . "/$_"), $text) >= 0 } $replica->files;
}

sub restore ($name)
{
	my $node = Nvwal::Test::Node->new($name);

	$node->init_from_backup($primary, 'base');
	$node->use_ring(
		restore_command => $replica->restore_command,
		synchronous_standby_names => '');
	$node->set_recovery_mode;
	$node->start;
	$node->wait_until('NOT pg_is_in_recovery()');
	return $node;
}

command_ok($replica->command($primary, qw(--slot=replica --create-slot)), 'the slot is made');
start_replica();
$primary->make_synchronous($replica);
$primary->backup('base');

my $load = $primary->start_load(row_bytes => 3000);
for my $round (1 .. 3)
{
	$load->wait_for_commits(300 * $round + int rand 200);
	$replica->finish('KILL');
	start_replica()->wait_for_output(qr/recovered \d+ bytes of WAL.*starting log streaming/s);
}
$replica->catch_up_with($primary);

# With room in the ring, a disk that stands still holds up no commit.  The
# clients wait meanwhile, since on a fast machine they would take all the room.
$load->signal('STOP');
$primary->sql('CREATE TABLE last (words text)');
my $segment = $primary->sql('SELECT pg_walfile_name(pg_switch_wal() - 1)');
wait_until("$segment is drained", sub { -e $replica->folder . "/$segment" });
append_to_file("$faults/sync_hangs", '');
$primary->sql("SELECT pg_switch_wal(); INSERT INTO last VALUES ('first words')") for 1 .. 2;
$primary->sql("INSERT INTO last VALUES ('famous last words')");

my $held = () = $load->held_by($primary);
$load->signal('CONT');
$load->wait_for_commits($held + 100);

$replica->finish('KILL');
$primary->crash;
remove_tree($primary->data_dir);
unlink $primary->ring, "$faults/sync_hangs";

ok(!folder_has('famous last words'), 'the last commit is only in the ring');
command_checks_all($replica->drain_command, 0, [qr/^$/],
	[qr/recovered [1-9]\d* bytes of WAL/], 'it is drained without a server');
ok(!-e $replica->marker, 'which removes the marker');
command_checks_all($replica->drain_command, 0, [qr/^$/], [qr/needs nothing/], 'a second time');

my $restored = restore('restored');
command_ok($replica->command($restored, qw(--slot=replica --create-slot)), 'the slot is made again');
is($restored->sql("SELECT count(*) FROM last WHERE words = 'famous last words'"),
	1, 'the last commit is restored');
is_deeply([ $load->lost_by($restored) ], [],
	'and so are all ' . $load->acknowledged . " of the clients'");

# The same folder and ring then serve the new primary, whose slot has kept the WAL.
$restored->sql('CHECKPOINT');
$replica->start($restored, '--slot=replica');
$restored->make_synchronous($replica);
$restored->sql("INSERT INTO last VALUES ('second thoughts')");
$restored->crash;
$replica->wait_for_output(qr/disconnected/);
ok(!-e $replica->marker, 'a replica that loses its primary drains by itself');
is(restore('again')->sql("SELECT count(*) FROM last WHERE words = 'second thoughts'"),
	1, 'a restore crosses the timeline switch');
is($replica->finish('TERM'), 0, 'it can be stopped while it waits to reconnect');

done_testing();
