# The steps that tests of faults share.

package Nvwal::Lab::Faults;

use v5.36;

use Exporter 'import';
use Test::More;

use Nvwal::Lab::Network;
use Nvwal::Lab::Rdma qw(METHODS);
use Nvwal::Wait qw(wait_until);

our @EXPORT_OK = qw(PATIENT ways_between can_lose_packets set streaming_ok
  start_load end_load write_locally confirmed eventually holds_ok times_logged
  timeout_ok);

# Settings with which no server gives up on its peer until a test tells it to,
# however slow the machine is, and with which each recovers quickly.
sub PATIENT
{
	return (
		wal_sender_timeout => 0,
		wal_receiver_timeout => 0,
		wal_retrieve_retry_interval => '500ms',
		recovery_init_sync_method => 'syncfs');
}

# The Nvwal::Lab::Network there, and the one back.
sub ways_between ($here, $there)
{
	return Nvwal::Lab::Network->new(from => $here, to => $there),
	  Nvwal::Lab::Network->new(from => $there, to => $here);
}

# Can a step that loses chosen packets run between these hosts?  If not, it is
# reported as skipped.
sub can_lose_packets ($step, @hosts)
{
	return 1 if Nvwal::Lab::Network::is_in_software(@hosts);
	Test::More->builder->skip("$step: only Soft-RoCE can lose chosen packets");
	return 0;
}

# Changes the settings of a running server.
sub set ($node, %settings)
{
	return $node->configure(%settings)->reload;
}

# Waits until a standby of each method, by default of all METHODS, is synchronous
# and has confirmed all that the primary has.
sub streaming_ok ($primary, $name, @methods)
{
	@methods = METHODS if !@methods;
	my $current =
		'FROM pg_stat_replication JOIN pg_stat_nvwal_connections USING (pid)'
	  . " WHERE sync_state = 'sync' AND state = 'streaming'"
	  . ' AND flush_lsn = pg_current_wal_flush_lsn()';
	my $found = wait_until(
		$name,
		sub {
			$primary->sql("SELECT string_agg(rdma_method, ' ' ORDER BY rdma_method)"
				  . " $current HAVING count(*) = " . @methods);
		});
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($found, join(' ', sort @methods), $name);
}

# A load that is under way.  Each of its commits needs several packets.
sub start_load ($primary, $from = undef)
{
	my $load = $primary->start_load(from => $from, row_bytes => 6000);
	$load->wait_for_commits(40);
	return $load;
}

# A commit that is waiting for a standby is not acknowledged by this.
sub end_load ($primary)
{
	$primary->sql('SELECT pg_terminate_backend(pid) FROM pg_stat_activity'
		  . " WHERE application_name = 'pgbench'");
	return;
}

# Gives the walsenders several pages to send, without waiting for a standby.
sub write_locally ($primary)
{
	$primary->sql(
		"SELECT pg_logical_emit_message(false, 'lab', repeat('x', 30000), true)");
	return;
}

# How far the primary believes each standby's WAL to be durable, by name.
sub confirmed ($primary)
{
	return split /[|\n]/,
	  $primary->sql("SELECT slot_name, restart_lsn - '0/0' FROM pg_replication_slots");
}

# Waits for a condition, but leaves it to the next test to say what is wrong.
sub eventually ($condition)
{
	eval { wait_until('the next test can pass', $condition) } or note $@;
	return;
}

# Compares the clients' acknowledgements with each server.  A standby is given
# time to replay, so the caller must keep it from fetching what it lacks.
sub holds_ok ($load, $when, @nodes)
{
	my $commits = () = $load->acknowledged;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	for my $node (@nodes)
	{
		my $lost;
		eventually(sub { $lost = eval { [ $load->lost_by($node) ] } // [$@]; !@$lost });
		is_deeply($lost, [],
			"$when: " . $node->name . " holds all $commits acknowledged commits");
	}
	return;
}

sub times_logged ($node, $text)
{
	return scalar(() = $node->log_content =~ /\Q$text/g);
}

# Gives a server whose peers have fallen silent a short wal_sender_timeout or
# wal_receiver_timeout, until that has ended as many streams.  An adapter may
# report the silence first.
sub timeout_ok ($node, $setting, $streams, $when)
{
	my $message = {
		wal_sender_timeout => 'terminating walsender process due to replication timeout',
		wal_receiver_timeout => 'terminating walreceiver due to timeout'
	}->{$setting};
	my $name = "$when: $setting expires on " . $node->name;
	my $expected = times_logged($node, $message) + $streams;
	my $ended =
	  Nvwal::Lab::Network::is_in_software($node->host)
	  ? sub { times_logged($node, $message) >= $expected }
	  : sub { $node->sql('SELECT count(*) FROM pg_stat_nvwal_connections') == 0 };

	set($node, $setting => '3s');
	my $expired = wait_until($name, $ended);
	set($node, $setting => 0);
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($expired, $name);
}

1;
