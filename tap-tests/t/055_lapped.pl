# Walsenders that the writer has lapped send the right bytes.

use v5.36;
use warnings FATAL => 'all';

use Digest::MD5 qw(md5_hex);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $MEGABYTES = 6;

my $primary =
  Nvwal::Test::Node->primary('primary', wal_keep_size => '128MB', Nvwal::Test::Node::no_drainer());
$primary->configure(wal_sender_timeout => 0)->start;
my $standby = Nvwal::Test::Node->standby('standby', $primary);
$standby->start;
my $cascade = Nvwal::Test::Node->standby('cascade', $standby);
$cascade->start;

$primary->sql("SELECT pg_create_logical_replication_slot('slot', 'test_decoding')");
my $decoded = $primary->basedir . '/decoded';
my $decoder = IPC::Run::start(
	[
		'pg_recvlogical', '--start', '--no-loop', '--slot=slot', '--status-interval=1',
		'--fsync-interval=1', "--file=$decoded", '--dbname=' . $primary->connstr('postgres')
	]);

# Stop a walsender while it is idle, and so holds no lock.
sub pause_sender ($node, $wait_event)
{
	my $sender = "FROM pg_stat_activity WHERE wait_event = '$wait_event'";
	my $pid;

	$node->wait_until("count(*) = 1 $sender") until $pid = $node->sql("SELECT pid $sender");
	kill STOP => $pid;
	return $pid;
}

$standby->wait_for_catchup($cascade, 'replay', $primary->lsn('flush'));
my @paused =
  (pause_sender($primary, 'WalSenderWaitForWal'), pause_sender($standby, 'WalSenderMain'));
my $start = $primary->lsn('insert');
my $segment = $primary->sql("SELECT pg_walfile_name('$start')");
$primary->write_wal($MEGABYTES);
$primary->wait_for_replay_catchup($standby);
is( $_->stat_nvwal(
		"durable - size > (SELECT min(sent_lsn) FROM pg_stat_replication), durable > drained"),
	't|t',
	$_->name . ' has lapped its walsender, and has its newest WAL only in the ring'
) for $primary, $standby;

# The senders catch up through files and ring while the writer goes on lapping.
kill CONT => @paused;
$primary->write_wal($MEGABYTES);
my $end = $primary->lsn('flush');

$primary->wait_until("confirmed_flush_lsn >= '$end' FROM pg_replication_slots");
$decoder->signal('INT');
$decoder->finish;
is_deeply(
	[ map { md5_hex($_) } slurp_file($decoded) =~ /content:(\w+)/g ],
	[ (map { md5_hex(md5_hex($_) x 2048) } 1 .. 16 * $MEGABYTES) x 2 ],
	'the logical walsender sends every message intact');

$primary->sql('SELECT pg_switch_wal()');
$standby->wait_for_catchup($cascade, 'flush', $primary->lsn('flush'));
$cascade->stop;
is( md5_hex(slurp_file($cascade->data_dir . "/pg_wal/$segment")),
	md5_hex(slurp_file($primary->data_dir . "/pg_wal/$segment")),
	"the cascading walsender sends the primary's segment byte for byte");
is(scalar(() = slurp_file($cascade->logfile) =~ /started streaming/g), 1, 'at the first attempt');

done_testing();
