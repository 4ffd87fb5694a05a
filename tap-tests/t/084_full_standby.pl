# A standby whose pg_wal is full makes room by replaying, as a stock one does,
# although its ring holds WAL that cannot be drained.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Faults qw(start_with_faults);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $FULL = qr/No space left on device/;
my $COUNT = 'SELECT count(*) FROM t';

my $primary = Nvwal::Test::Node->small('primary');
$primary->use_ring(shared_buffers => '16MB', wal_keep_size => '256MB', autovacuum => 'off',
	wal_retrieve_retry_interval => '100ms', checkpoint_completion_target => 0)->start;
$primary->sql('CREATE TABLE t (n int)');

my $standby = Nvwal::Test::Node->standby('standby', $primary, nvwal_size => '8MB');
my $stock = Nvwal::Test::Node->stock('stock');
$stock->init_from_backup($primary, 'standby', has_streaming => 1);
$stock->adjust_conf('postgresql.conf', $_, undef) for qw(nvwal_path nvwal_size nvwal_emulate nvwal_insert_mode);
for my $node ($stock, $standby)
{
	$node->append_conf('postgresql.conf', "max_wal_size = 4MB\nmin_wal_size = 4MB\nwal_keep_size = 0");
	start_with_faults($node)->on(wal_room => 16);
}

sub send_wal ($megabytes)
{
	for (1 .. $megabytes / 2)
	{
		$primary->write_wal(2);
		$primary->sql('INSERT INTO t VALUES (1); CHECKPOINT');
	}
	return;
}

# Pause replay until pg_wal is full, and the ring as well.
sub overflow (@nodes)
{
	my %offset = map { $_->name => -s $_->logfile } @nodes;

	$_->sql('SELECT pg_wal_replay_pause()') for @nodes;
	send_wal(26);
	$_->wait_for_log(qr/(?:FATAL|PANIC): [^\n]*$FULL/, $offset{ $_->name }) for @nodes;
	return;
}

# Send WAL until the drain fails with so much left, and not so fast that the ring fills first.
sub strand ($bytes)
{
	while ($standby->stat_nvwal("drain_failing AND durable - drained > $bytes") ne 't')
	{
		my $end = $primary->write_wal(1);

		$standby->wait_until("durable >= '$end' AND (drain_failing OR drained >= '$end') FROM pg_stat_nvwal");
	}
	return;
}

sub catches_up ($node, $name)
{
	$primary->wait_for_catchup($node);
	return is($node->sql($COUNT), $primary->sql($COUNT), $name);
}

overflow($stock, $standby);
for my $node ($stock, $standby)
{
	$node->sql('SELECT pg_wal_replay_resume()');
	catches_up($node, $node->name . ' replays, recycles and catches up');
}
$stock->stop;

overflow($standby);
my $received = $standby->sql('SELECT pg_last_wal_receive_lsn()');
$standby->stop;
ok(!$standby->log_contains(qr/abnormal/) && -e $standby->marker, 'it stops normally, and still needs its ring');
start_with_faults($standby);
is($standby->sql("SELECT pg_last_wal_receive_lsn() >= '$received'"), 't', 'it starts, and knows what the ring holds');
catches_up($standby, 'and catches up');

# With the stream alive, only a recycled segment can take the ring's WAL.
my $faults = $standby->{faults};
$standby->configure(max_wal_size => '64MB', min_wal_size => '64MB')->reload;
send_wal(8);
$primary->wait_for_catchup($standby);
$faults->off('wal_room');
$faults->on(wal_room => 0);
strand(3e6);
$standby->sql('CHECKPOINT');
$standby->wait_until('NOT drain_failing FROM pg_stat_nvwal');
catches_up($standby, 'a restartpoint recycles segments for the drain');

my $other = Nvwal::Test::Node->standby('other', $primary);
$other->start;
$other->stop;
$primary->wait_for_catchup($standby);
$standby->sql('CHECKPOINT');

# The ring alone has the last commit, and no restartpoint can make room for it.
strand(2e6);
$primary->sql('INSERT INTO t VALUES (1)');
my $expected = $primary->sql($COUNT);
$primary->wait_for_catchup($standby, 'flush', $primary->lsn('flush'));
$primary->stop('immediate');
$standby->stop;
rename $standby->ring, $standby->ring . '.away';
$standby->refuses_to_start(qr/there is no ring/, 'after a stop with an undrained ring, it does not start without');
rename $standby->ring . '.away', $standby->ring;
start_with_faults($standby);

$standby->wait_until("count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'RecoveryRetrieveRetryInterval'");
command_fails_like([ 'nvwalctl', 'refill', '--dry-run', -D => $other->data_dir, '--from' => $standby->connstr ],
	qr/could not get all the WAL/, 'refill knows that it holds more than it can send');
is($standby->sql('SELECT pg_promote(wait_seconds => 1)'), 'f', 'a promotion waits for the WAL in the ring');
$faults->off('wal_room');
$standby->wait_until('NOT pg_is_in_recovery()');
is($standby->sql($COUNT), $expected, 'and then has every commit');

# Where writes fail in a file that exists, pg_wal ends within a page and not at a missing file.
my $midway = Nvwal::Test::Node->standby('midway', $standby);
$faults = start_with_faults($midway);
$standby->sql('INSERT INTO t VALUES (1)');
$standby->wait_for_catchup($midway);
$midway->wait_until('drained = durable FROM pg_stat_nvwal');
$faults->on('disk_full');
$standby->sql('INSERT INTO t VALUES (1)');
$expected = $standby->sql($COUNT);
$standby->wait_for_catchup($midway);
$standby->stop('immediate');
$midway->stop;
start_with_faults($midway);
is($midway->sql('SELECT pg_promote(wait_seconds => 1)'), 'f', 'a promotion also waits if pg_wal ends within a page');
$faults->off('disk_full');
$midway->wait_until('NOT pg_is_in_recovery()');
is($midway->sql($COUNT), $expected, 'and loses nothing');

done_testing();
