#!/usr/bin/perl
# With direct write, a failover slot on the primary can be ahead of all that the
# standby's processes have seen.  Synchronizing it must wait for them, not fail.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings);
use Nvwal::Wait qw(wait_until);

my $SYNC = 'SELECT pg_sync_replication_slots()';
my $POSITION = "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = 'feed'";
my $CHANGES = "SELECT string_agg(data, ',') FROM pg_logical_slot_get_changes('feed', NULL, NULL)"
  . " WHERE data LIKE 'table%'";

my ($alpha) = Nvwal::Lab::guests(qw(alpha));
my $primary = new_primary($alpha, wal_level => 'logical', wal_sender_timeout => 0);
my $standby = new_standby(
	$alpha, $primary,
	name => 'standby',
	hot_standby_feedback => 'on',
	method_settings('direct_write'));

$standby->configure(primary_conninfo => $primary->connstr . ' dbname=postgres');
$standby->start;
$primary->configure(synchronized_standby_slots => 'standby');
$primary->reload;
$primary->sql('CREATE TABLE t (n int)');
$standby->catch_up_with($primary);
$primary->sql("SELECT pg_create_logical_replication_slot('feed', 'test_decoding', failover => true)");
wait_until(
	'the standby has a lasting copy of the slot',
	sub {
		$primary->sql($_) for 'SELECT pg_log_standby_snapshot()', $CHANGES;
		$standby->sql($SYNC);
		return $standby->sql('SELECT count(*) FROM pg_replication_slots WHERE NOT temporary');
	});

# Stop the walreceiver, let the primary's slot pass a new row, and synchronize.
# Returns that job, once it has ended or is waiting.
sub sync_while_stalled ($receiver, $row)
{

	$standby->signal(STOP => $receiver);
	$primary->sql("INSERT INTO t VALUES ($row)");
	like($primary->sql($CHANGES), qr/:$row$/, "row $row is decoded on the word of the standby's adapter");
	my $position = $primary->sql($POSITION);
	is($standby->sql("SELECT flushed_lsn < '$position' FROM pg_stat_wal_receiver"),
		't', 'which the walreceiver has not seen');

	my $sync = $standby->start_sql($SYNC);
	wait_until(
		'the synchronization ends or waits',
		sub {
			return !$sync->is_running
			  || $standby->sql('SELECT count(*) FROM pg_stat_activity'
				  . " WHERE query = '$SYNC' AND wait_event = 'NvwalRingFlush'");
		});
	return $sync;
}

my $receiver = $standby->connection('receive')->{pid};
my $sync = sync_while_stalled($receiver, 1);
$standby->signal(CONT => $receiver);
is($sync->result->{stderr}, '', 'the synchronization succeeds once the walreceiver runs');
is($standby->sql($POSITION), $primary->sql($POSITION), "and the slot is where the primary's is");

$sync = sync_while_stalled($receiver, 2);
$standby->sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query = '$SYNC' AND state = 'active'");
like($sync->result->{stderr}, qr/canceling statement/, 'the wait can be cancelled');

# WAL that is not in the ring may never come, so nothing may wait for it.
$primary->configure(synchronized_standby_slots => '');
$primary->reload;
$primary->commit_wal(3);
$primary->sql("INSERT INTO t VALUES (3); $CHANGES");
like($standby->start_sql($SYNC)->result->{stderr},
	qr/is ahead of the standby position/, 'a slot beyond the ring is refused, as in PostgreSQL');

$standby->signal(CONT => $receiver);
$standby->catch_up_with($primary);
$standby->sql($SYNC);
$primary->sql('INSERT INTO t VALUES (4)');
$standby->catch_up_with($primary);
$standby->promote;
is($standby->sql($CHANGES), 'table public.t: INSERT: n[integer]:4',
	'after a promotion, the slot goes on with the next row');

done_testing();
