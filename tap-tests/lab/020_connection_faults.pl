#!/usr/bin/perl
# Packet loss, a cut link, RDMA that dies while TCP lives, and connections that
# end again and again.  A standby of each method goes through them all.

use v5.36;

use List::Util qw(all sum);
use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Faults qw(PATIENT ways_between can_lose_packets set streaming_ok
  start_load end_load write_locally holds_ok times_logged timeout_ok);
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings METHODS);
use Nvwal::Wait qw(wait_until);

my ($alpha, $beta) = Nvwal::Lab::guests(qw(alpha beta));
my @ways = ways_between($alpha, $beta);

# Feedback keeps TCP busy.  With few ports, a leak of them stops the streams.
my $primary = new_primary(
	$alpha, PATIENT,
	hot_standby_feedback => 'on',
	wal_receiver_status_interval => '1s',
	nvwal_rdma_ports => '7471-7474');
my @standbys =
  map { new_standby($beta, $primary, name => $_, method_settings($_)) } METHODS;
$_->start for @standbys;
$primary->make_synchronous(@standbys);

sub walsenders
{
	return $primary->sql('SELECT pid FROM pg_stat_replication ORDER BY pid');
}

sub lose_packets
{
	my $before = walsenders();
	my $load = start_load($primary);
	$_->lose('all', 2) for @ways;
	wait_until('packets have been lost both ways', sub { all { $_->lost >= 3 } @ways });
	$load->wait_for_commits(20 + (() = $load->held_by($primary)));
	end_load($primary);
	holds_ok($load, 'packet loss', @standbys);
	$_->mend for @ways;
	is(walsenders(), $before, 'packet loss: commits go on over the same connections');
	return;
}

sub cancel_commit ($when)
{
	my $commit = $primary->start_sql('CREATE TABLE cancelled ()');
	$primary->wait_until('pg_cancel_backend(pid) FROM pg_stat_activity'
		  . " WHERE application_name = 'psql' AND wait_event = 'SyncRep'");
	return like(
		$commit->result->{stderr},
		qr/canceling wait for synchronous replication/,
		"$when: a commit waits, and can be cancelled");
}

# With Soft-RoCE, neither end's kernel knows of the cut.
sub cut_link
{
	my $load = start_load($primary);
	$_->lose('all') for @ways;
	cancel_commit('cut link');
	timeout_ok($primary, 'wal_sender_timeout', scalar @standbys, 'cut link');
	end_load($primary);
	timeout_ok($_, 'wal_receiver_timeout', 1, 'cut link') for @standbys;
	holds_ok($load, 'cut link', @standbys);
	$_->mend for @ways;
	return streaming_ok($primary, 'cut link: the standbys come back by themselves');
}

# The standbys hear over TCP that their walsenders have gone, and try again.
sub kill_rdma
{
	my $load = start_load($primary);
	$_->lose('rdma') for @ways;
	timeout_ok($primary, 'wal_sender_timeout', scalar @standbys, 'dead RDMA');
	end_load($primary);
	holds_ok($load, 'dead RDMA', @standbys);

	my $in_set_up = "FROM pg_stat_activity WHERE wait_event = 'NvwalRdmaSetup'";
	$primary->wait_until("bool_or(pg_cancel_backend(pid)) $in_set_up");
	ok( wait_until(
			'the set-up is cancelled',
			sub { times_logged($primary, 'canceling statement due to user request') }),
		'dead RDMA: a walsender that waits for a connection can be cancelled');
	$standbys[0]->wait_until("count(*) = 1 $in_set_up");
	shut_down_ok($standbys[0], 'dead RDMA, during set-up');
	$standbys[0]->start;

	$_->mend for @ways;
	return streaming_ok($primary, 'dead RDMA: the standbys come back by themselves');
}

sub shut_down_ok ($node, $when)
{
	$node->stop('fast');
	return like(
		$node->host->output([ 'pg_controldata', $node->data_dir ]),
		qr/cluster state: +shut down/,
		"$when: " . $node->name . ' shuts down cleanly');
}

# What the kernel holds for RDMA on a host: queues, registrations, ports and so on.
sub rdma_resources ($host)
{
	return $host->output([ qw(rdma resource show), $host->rdma_device ], root => 1);
}

sub footprint ($node, $pid)
{
	my $listing = $node->host->output("grep VmPin /proc/$pid/status; ls /proc/$pid/fd");
	my ($pinned, @descriptors) = $listing =~ /(\d+)/g;
	return { pid => $pid, pinned_kb => $pinned, descriptors => scalar @descriptors };
}

# The two hosts' resources, and those of the processes at the streams' ends.
sub holdings
{
	my $walreceiver = 'SELECT pid FROM pg_stat_wal_receiver';
	return {
		kernels => [ map { rdma_resources($_) } $alpha, $beta ],
		processes => [
			(map { footprint($primary, $_) } split /\n/, walsenders()),
			(map { footprint($_, $_->sql($walreceiver)) } @standbys)
		]
	};
}

sub terminate_walsenders
{
	my $streams = @standbys;
	$primary->wait_until("count(*) = $streams FROM pg_stat_replication");
	my $before = holdings();
	ok((all { $_->{pinned_kb} >= 1024 } @{ $before->{processes} }),
		'each end of a stream pins memory');

	my $load = start_load($primary);
	$primary->sql(<<"END");
DO \$\$ BEGIN
	FOR round IN 1..5 LOOP
		WHILE (SELECT count(*) < $streams FROM pg_stat_replication WHERE state = 'streaming') LOOP
			PERFORM pg_sleep(0.1), pg_stat_clear_snapshot();
		END LOOP;
		PERFORM pg_terminate_backend(pid, 180000) FROM pg_stat_replication;
	END LOOP;
END \$\$
END
	end_load($primary);
	streaming_ok($primary, 'terminated walsenders: the standbys come back each time');
	holds_ok($load, 'terminated walsenders', @standbys);
	return is_deeply(holdings()->{kernels}, $before->{kernels},
		'terminated walsenders: the kernels hold what they held before');
}

# A primary waits for its standbys to confirm the shutdown checkpoint.
sub shut_down_in_mid_stream
{
	$_->lose('all') for @ways;
	write_locally($primary);
	shut_down_ok($_, 'silent peer') for @standbys;
	set($primary, wal_sender_timeout => '5s');
	shut_down_ok($primary, 'silent peer');
	$primary->configure(wal_sender_timeout => 0);
	$_->mend for @ways;
	return;
}

# Lets the standbys ask for WAL at this interval.
sub retry_every ($interval)
{
	set($_, wal_retrieve_retry_interval => $interval) for @standbys;
	return;
}

# A standby may make one more connection before it takes a long pause.
sub holdings_between_streams
{
	my $pausing = 'count(*) = 2 FROM pg_stat_activity WHERE wait_event IN'
	  . " ('WalReceiverWaitStart', 'RecoveryRetrieveRetryInterval')";
	my $streams = sub { sum map { times_logged($_, 'receiving WAL over RDMA') } @standbys };
	return wait_until(
		'the standbys pause',
		sub {
			my $before = $streams->();
			$_->wait_until($pausing) for @standbys;
			my $holdings = holdings();
			$_->wait_until($pausing) for @standbys;
			$streams->() == $before && $holdings;
		});
}

# A process that exits can leak nothing.  But a standby that may not leave a
# timeline which has ended asks for its last segment for ever, each time over a
# new RDMA connection, and keeps its walreceiver and its walsender.
sub reconnect_in_the_same_processes
{
	$primary->append_conf('standby.signal', '');
	$primary->start;
	$primary->promote;
	for my $standby (@standbys)
	{
		$standby->configure(
			recovery_target_timeline => 'current',
			wal_retrieve_retry_interval => '1h');
		$standby->start;
	}
	my $before = holdings_between_streams();

	retry_every('1ms');
	for my $standby (@standbys)
	{
		my $reconnections = sub { times_logged($standby, 'restarted WAL streaming') };
		for my $goal (map { 10 * $_ } 1 .. 10)
		{
			wait_until("$goal reconnections", sub { $reconnections->() > $goal });
		}
	}
	retry_every('1h');

	my $after = holdings_between_streams();
	is_deeply($after, $before,
		'a hundred reconnections by each method leak no descriptor, port or pinned memory');
	return is_deeply(
		[ map { $_->{pinned_kb} } @{ $after->{processes} } ],
		[ (0) x (2 * @standbys) ],
		'nothing stays pinned between streams');
}

lose_packets() if can_lose_packets('packet loss', $alpha, $beta);
cut_link();
kill_rdma() if can_lose_packets('dead RDMA', $alpha, $beta);
terminate_walsenders();
shut_down_in_mid_stream();
reconnect_in_the_same_processes();

done_testing();
