#!/usr/bin/perl
# Direct write between memory rings: the adapter confirms remote_write and nothing
# more, it cannot run away from the standby's disk, and a reboot loses nothing.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings MEMORY);
use Nvwal::Lab::Reboots qw(FORGETFUL);
use Nvwal::Wait qw(wait_until);

my $UNANSWERED = 16;
my $COMMITS = 100;

# A real machine's disk is not ours to freeze.
my ($alpha, $beta) = Nvwal::Lab::emulated_guests(qw(alpha beta));
my $primary = new_primary($alpha, MEMORY, FORGETFUL);
$primary->sql('CREATE TABLE small (n int)');
my $standby = new_standby($beta, $primary, MEMORY, method_settings('direct_write'), nvwal_drain_interval => '1ms');
$standby->start;
$primary->make_synchronous($standby);
is_deeply(
	[
		map { ($_->stat_nvwal('medium'), $_->sql('SELECT rdma_method FROM pg_stat_nvwal_connections')) } $primary,
		$standby
	],
	[ (qw(memory direct_write)) x 2 ],
	'both ends name the medium and the method');

# The adapter acknowledges whatever comes, so silence must not end the exposure.
my $sender = $primary->connection('send')->{pid};
$standby->catch_up_with($primary);
$primary->signal(STOP => $sender);
sleep 2;
is($standby->stat_nvwal('exposed'), 't', 'the standby is exposed for as long as its adapter may acknowledge');
$primary->signal(CONT => $sender);

sub batches { return $primary->connection('send')->{rdma_batches}; }

my $batches = batches();
$standby->catch_up_with($primary);
$beta->output([ 'fsfreeze', '--freeze', $beta->disk ], root => 1);
my $frozen_at = $primary->sql('SELECT pg_current_wal_insert_lsn()');

my $to_disk = $primary->start_sql("SET synchronous_commit = 'on'; INSERT INTO small VALUES (0)");
$primary->wait_until("count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
$primary->sql('INSERT INTO small VALUES (0)');
is( $primary->sql("SELECT write_lsn > '$frozen_at', greatest(flush_lsn, replay_lsn) > '$frozen_at' FROM pg_stat_replication"),
	't|f', "with the standby's disk frozen, a commit at remote_write is written, and neither flushed nor applied");
ok($to_disk->is_running, 'an earlier one at "on" still waits');

my $many = $primary->start_sql("DO 'BEGIN FOR n IN 1 .. $COMMITS LOOP INSERT INTO small VALUES (n); COMMIT; END LOOP; END'");
wait_until(
	'the stream has come to a halt',
	sub { my $before = batches(); sleep 1; $before >= $batches + $UNANSWERED && batches() == $before });
cmp_ok(batches() - $batches, '<=', 2 * $UNANSWERED, 'the adapter confirms only a few more');
ok($many->is_running && $to_disk->is_running, 'and then commits wait');

$beta->output([ 'fsfreeze', '--unfreeze', $beta->disk ], root => 1);
is_deeply([ map { $_->result->{status} } $to_disk, $many ], [ 0, 0 ], 'until the disk goes on');

Nvwal::Lab::Reboots->new(primary => $primary, standby => $standby, clients => $beta, method => 'direct_write')
  ->primary_is_refilled;

done_testing();
