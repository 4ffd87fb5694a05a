#!/usr/bin/perl
# From device DAX to device DAX over RDMA: catch-up, synchronous commits, a
# power cut of the primary, promotion, and the old primary's own recovery.

use strict;
use warnings;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Load;
use Nvwal::Lab::Rdma qw(new_primary new_standby);

my ($alpha, $beta) = Nvwal::Lab::guests(qw(alpha beta));

# With no background drainer, on either node, WAL stays in a ring until it is
# full.  So the sender must wait for grants, and recovery must read the ring.
my $primary = new_primary($alpha, max_worker_processes => 0);
my $standby = new_standby($beta, $primary);

my $backup_end = $primary->wal_position;
$primary->sql(<<'END');
CREATE TABLE backlog AS
	SELECT n, rpad('', 1000, md5(n::text)) AS payload FROM generate_series(1, 16000) n;
END
my $backlog = $primary->wal_position - $backup_end;
cmp_ok($backlog, '>', $primary->ring->{size},
	"the standby needs WAL that has left the primary's ring");

$standby->start;
$standby->catch_up_with($primary);
is($_->ring->{medium}, 'devdax', $_->name . "'s ring is on device DAX")
  for $primary, $standby;
my $ring_size = $standby->ring->{size};
cmp_ok($backlog, '>', 5 * $ring_size, 'the standby was several rings behind');

my $digest = "SELECT count(*), sum(hashtext(n || payload)) FROM backlog";
is($standby->sql($digest), $primary->sql($digest), 'it has caught up intact');
my $stream = $standby->connection('receive');
is($stream->{transport}, 'rdma', 'its stream is RDMA');
cmp_ok($stream->{wal_bytes}, '>=', $backlog, 'which carried the whole backlog');

$primary->make_synchronous($standby);
my $before = $primary->connection('send');
is($before->{rdma_method}, 'standby_persists', 'the sender names its method');
my $packets = $beta->rdma_packets_received;

my $load =
  Nvwal::Lab::Load->start(node => $primary, from => $beta, row_bytes => 4000);
my $commits = 1200;
$load->wait_for_commits($commits);

my $after = $primary->connection('send');
is($after->{pid}, $before->{pid}, 'one connection serves the whole load');
cmp_ok($after->{wal_bytes} - $before->{wal_bytes},
	'>', 2 * $ring_size, "the load wraps the standby's ring twice");

# One acknowledgement can release at most one commit of each client.
my $rounds = $commits / $load->clients;
cmp_ok($after->{rdma_acks} - $before->{rdma_acks},
	'>=', $rounds, 'commits are acknowledged over RDMA');
cmp_ok($beta->rdma_packets_received - $packets,
	'>=', $commits, "the standby's kernel saw the RDMA traffic");

cmp_ok($primary->ring->{undrained}, '>', 0, 'commits are only in the ring');
$alpha->power_cut;
$standby->promote;
cmp_ok(scalar($load->acknowledged), '>=', $commits, 'clients kept their record');
is_deeply([ $load->lost_by($standby) ],
	[], 'the promoted standby has every acknowledged commit');
is($standby->ring->{timeline}, 2, 'its ring has moved to the new timeline');

$alpha->boot;
$primary->start;
is_deeply([ $load->lost_by($primary) ],
	[], 'the old primary recovers every acknowledged commit from its ring');

done_testing();
