#!/usr/bin/perl
# What a commit costs by each method, in requests and in the standby's CPU, and
# that what was acknowledged without that CPU survives a power cut of both nodes.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings);
use Nvwal::Wait qw(wait_until);

my $COMMITS = 100;
my $PAGE = 8192;

my ($alpha, $beta) = Nvwal::Lab::guests(qw(alpha beta));

# With no background drainer, on either node, WAL stays in a ring until it is
# full.  So the grant can be told from outside, and recovery must read the ring.
my $primary = new_primary(
	$alpha,
	nvwal_size => '16MB',
	nvwal_insert_mode => 'direct',
	max_worker_processes => 0,
	wal_sender_timeout => 0);
$primary->sql('CREATE TABLE small (n int)');
my $standby = new_standby($beta, $primary);

# The sender's counters, once every request has completed.
sub counters
{
	return wait_until(
		'no request is in flight',
		sub {
			my $row = $primary->connection('send');
			return $row->{rdma_completions} == $row->{rdma_flushes} + $row->{rdma_sends}
			  && $row;
		});
}

# One client commits, so each commit needs a batch of its own.  Returns the rise
# in each counter.
sub cost_of_commits
{
	my $before = counters();
	$primary->sql("DO 'BEGIN FOR n IN 1 .. $COMMITS LOOP"
		  . " INSERT INTO small VALUES (n); COMMIT; END LOOP; END'");
	my $after = counters();
	my %cost = map { $_ => $after->{"rdma_$_"} - $before->{"rdma_$_"} }
	  qw(batches writes flushes sends completions acks);
	note join ', ', map { "$cost{$_} $_" } sort keys %cost;
	return %cost;
}

sub is_between ($value, $low, $high, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($low <= $value && $value <= $high, $name)
	  || diag "$value is not between $low and $high";
}

# A process's state, its CPU time, and the context switches of its threads.
sub activity ($host, $pid)
{
	return $host->output(
		"cut -d ' ' -f 3,14,15 /proc/$pid/stat; grep ctxt /proc/$pid/task/*/status");
}

# PostgreSQL's own timers wake both ends every ten seconds.  Polling of any
# faster kind would leave no such gap between them.
sub falls_silent
{
	my @ends = (
		[ $alpha, $primary->connection('send')->{pid} ],
		[ $beta, $standby->connection('receive')->{pid} ]);
	my $look = sub {
		join "\n", map { activity(@$_) . " " . $_->[0]->rdma_packets_received } @ends;
	};
	return eval {
		wait_until('nothing happens for three seconds',
			sub { my $before = $look->(); sleep 3; $look->() eq $before });
	};
}

# Returns the walreceiver's process ID.
sub stream_by ($method)
{
	$standby->configure(method_settings($method));
	$standby->start;
	$primary->commit_wal(3);
	ok(eval { $standby->catch_up_with($primary) },
		"$method: without a drainer, a full ring still leads to a new grant");

	# A new stream begins with the ring drained.
	$standby->restart;
	$primary->make_synchronous($standby);
	my $receiver = $standby->connection('receive');
	is_deeply(
		[ map { $_->{rdma_method} } $primary->connection('send'), $receiver ],
		[ $method, $method ],
		"$method: both ends name the method");
	ok(falls_silent(), "$method: idle, it takes no CPU and no packet at either end");
	return $receiver->{pid};
}

sub waiting_commits ($count)
{
	return "(SELECT count(*) = $count FROM pg_stat_activity WHERE wait_event = 'SyncRep')";
}

# The background writer, and a page that fills, may add a few batches.  A batch
# that wraps round the ring takes one more write.
my $receiver = stream_by('standby_persists');
my $packets = $beta->rdma_packets_received;
my %cost = cost_of_commits();
is_between($cost{batches}, $COMMITS, 1.2 * $COMMITS, 'a commit is one batch');
is_between($cost{writes} - $cost{batches}, 0, 1, 'a batch is one write');
is_deeply(
	[ @cost{qw(sends completions flushes)} ],
	[ $cost{batches}, $cost{batches}, 0 ],
	'and one message, with one completion and no flush');
cmp_ok($cost{acks}, '>=', $COMMITS, "the standby's CPU answers each commit");
cmp_ok($beta->rdma_packets_received - $packets,
	'>=', 2 * $COMMITS, "the standby's kernel saw the traffic");

$standby->signal(STOP => $receiver);
my $confirmed = $primary->sql('SELECT pg_current_wal_insert_lsn()');
my $commit = $primary->start_sql('INSERT INTO small VALUES (0)');
$primary->wait_until('sent_lsn = pg_current_wal_flush_lsn() AND '
	  . waiting_commits(1)
	  . ' FROM pg_stat_replication');
counters();
is($primary->sql("SELECT flush_lsn <= '$confirmed' FROM pg_stat_replication"),
	't', 'with the walreceiver stopped, a batch that has arrived counts for nothing');
ok($commit->is_running, 'so its commit waits');
$standby->signal(CONT => $receiver);
is($commit->result->{status}, 0, 'until the walreceiver runs again');
$standby->stop;

$receiver = stream_by('direct_write');
is($_->stat_nvwal('medium'), 'devdax', $_->name . "'s ring is on device DAX")
  for $primary, $standby;
%cost = cost_of_commits();
is_between($cost{batches}, $COMMITS, 1.2 * $COMMITS, 'a commit is one batch');
is_between($cost{writes} - 2 * $cost{batches},
	0, 1, 'a batch is two writes: the WAL and its record');
is($cost{flushes}, $cost{batches}, 'and one flush');
cmp_ok($cost{sends}, '<=', $cost{batches}, 'followed by at most one wake-up');

# Stops the walreceiver when it has nothing to answer and has room to grant.
# Returns its last durable position and its grant.
sub stop_receiver
{
	$standby->catch_up_with($primary);
	$standby->signal(STOP => $receiver);
	my $ring = $standby->row(
		"SELECT durable - '0/0' AS durable, drained - '0/0' AS drained, size FROM pg_stat_nvwal");
	return $ring->{durable},
	  $ring->{drained} - $ring->{drained} % $PAGE + $ring->{size};
}

my ($durable, $grant) = stop_receiver();
my $asleep = activity($beta, $receiver);
%cost = cost_of_commits();
is($cost{acks}, 0, "with the walreceiver stopped, commits need no word from it");
is($cost{flushes}, $cost{batches}, 'each batch has one flush');
is($cost{completions} - $cost{sends},
	$cost{batches}, 'whose completion is the one round trip');
cmp_ok($cost{sends}, '<=', 16, 'wake-ups that go unanswered cease');

my $load = $primary->start_load(from => $beta, row_bytes => 4000);
$primary->wait_until("flush_lsn - '0/0' >= $grant AND "
	  . waiting_commits($load->clients)
	  . ' FROM pg_stat_replication');
is( $primary->sql(
		"SELECT sent_lsn - '0/0', flush_lsn - '0/0' FROM pg_stat_replication"),
	"$grant|$grant",
	'commits go on until the grant runs out, and no byte further');
is(activity($beta, $receiver),
	$asleep, 'the walreceiver has not run meanwhile');
is($standby->sql("SELECT durable - '0/0' FROM pg_stat_nvwal"),
	$durable, 'so the standby knows of none of them');
cmp_ok($primary->stat_nvwal('durable - drained'), '>', $grant - $durable,
	'and the primary has them only in its ring');

# The clients' record is read before their host, too, loses its power.
$alpha->power_cut;
cmp_ok(scalar($load->acknowledged), '>', 100, 'clients heard of many commits');
$beta->power_cut;

Nvwal::Lab::Host::boot($alpha, $beta);
$standby->start;
$standby->promote;
is_deeply([ $load->lost_by($standby) ],
	[], 'after a power cut of both, the promoted standby has them all');
is($standby->sql('SELECT count(*) FROM small'),
	3 * $COMMITS + 1, 'and the earlier ones');

$primary->start;
is_deeply([ $load->lost_by($primary) ],
	[], 'the old primary recovers them from its own ring');

done_testing();
