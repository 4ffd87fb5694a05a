#!/usr/bin/perl
# Power cuts of the standby, of both and of the primary, and either end killed in
# the middle of a batch; each by both methods.  A standby must hold what was
# acknowledged before the primary can send it again.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Faults qw(PATIENT ways_between can_lose_packets streaming_ok
  start_load end_load write_locally confirmed eventually holds_ok times_logged
  timeout_ok);
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings);
use Nvwal::Wait qw(wait_until);

my ($alpha, $beta) = Nvwal::Lab::guests(qw(alpha beta));
my ($outward) = ways_between($alpha, $beta);

# With no background drainer, the newest WAL is in the rings alone.
my $primary = new_primary($alpha, PATIENT, nvwal_size => '2MB', max_worker_processes => 0);
my @standbys = new_standby($beta, $primary, method_settings('standby_persists'));
$standbys[0]->start;
$primary->make_synchronous(@standbys);

sub received ($standby)
{
	return $standby->sql("SELECT pg_last_wal_receive_lsn() - '0/0'");
}

# When a commit waits for two standbys, the clients would not notice if only one
# of them confirmed too much.
sub confirmed_ok ($when, %confirmed)
{
	for my $standby (@standbys)
	{
		my $position = $confirmed{ $standby->name };
		eventually(sub { received($standby) >= $position });
		cmp_ok(received($standby), '>=', $position,
			"$when: " . $standby->name . ' has all the WAL that it confirmed');
	}
	return;
}

# Kills the processes that a view lists, and waits for each server to restart.
sub crash ($view, @nodes)
{
	for my $node (@nodes)
	{
		my $ready = 'database system is ready to accept';
		my $starts = times_logged($node, $ready);
		$node->signal('KILL', $node->sql("SELECT min(pid) FROM $view"));
		wait_until($node->name . ' has restarted',
			sub { times_logged($node, $ready) > $starts });
	}
	return;
}

# Stops the walreceiver of the direct-write standby, until more batches have been
# acknowledged than it can be told of.  Returns a function that lets it go on.
sub outrun_walreceiver
{
	my $standby = $standbys[1];
	my $pid = $standby->sql('SELECT pid FROM pg_stat_wal_receiver');
	my $batches = sub { $primary->connection_to($standby)->{rdma_batches} };
	$standby->signal('STOP', $pid);
	my $goal = $batches->() + 32;
	wait_until('commits have gone on', sub { $batches->() >= $goal });
	return sub { $standby->signal('CONT', $pid) };
}

# The start of a batch is in each ring, and its end never arrives.
sub kill_in_mid_batch ($when, $view, @victims)
{
	return if !can_lose_packets($when, $alpha, $beta);
	my $load = start_load($primary);
	my $resume = outrun_walreceiver();
	$outward->lose('ends_of_writes');
	write_locally($primary);
	$primary->wait_until('bool_and(sent_lsn > flush_lsn) FROM pg_stat_replication');
	wait_until('a batch is torn', sub { $outward->lost >= @standbys });
	my %confirmed = confirmed($primary);

	crash($view, @victims);
	$resume->() if $victims[0] == $primary;
	end_load($primary);
	holds_ok($load, $when, @standbys);
	confirmed_ok($when, %confirmed);
	my $end = $primary->wal_position;
	cmp_ok(received($_), '<', $end, "$when: " . $_->name . ' does not count the torn batch')
	  for @standbys;

	$outward->mend;
	return streaming_ok($primary, "$when: the standbys come back by themselves");
}

sub cut_power_of_standby ($method)
{
	my $when = "$method, standby's power cut";
	my $load = start_load($primary);
	$beta->power_cut;
	timeout_ok($primary, 'wal_sender_timeout', scalar @standbys, $when);
	end_load($primary);
	my %confirmed = confirmed($primary);
	$load->acknowledged;

	# Meanwhile the primary takes no connection.
	my $postmaster = $primary->postmaster_pid;
	$primary->signal(STOP => $postmaster);
	$beta->boot;
	$_->start for @standbys;
	holds_ok($load, $when, @standbys);
	confirmed_ok($when, %confirmed);
	$primary->signal(CONT => $postmaster);
	return streaming_ok($primary, "$when: the standby comes back by itself", $method);
}

# The primary goes second, as its host has the clients' record.  The standby
# comes back with the next method, which must recover what the last one left.
sub cut_power_of_both ($method, $next_method)
{
	my $when = "$method, power cut of both";
	my $load = start_load($primary);
	$beta->power_cut;
	end_load($primary);
	$load->acknowledged;
	my %confirmed = confirmed($primary);
	$alpha->power_cut;

	$alpha->boot($beta);
	$_->configure(method_settings($next_method)) for @standbys;
	$_->start for @standbys;
	holds_ok($load, $when, @standbys);
	confirmed_ok($when, %confirmed);
	$primary->start;
	holds_ok($load, $when, $primary);
	return streaming_ok($primary, "$when: the standby comes back by itself", $next_method);
}

sub cut_power_of_primary
{
	my $when = "primary's power cut";
	my $load = start_load($primary, $beta);
	my $resume = outrun_walreceiver();
	$alpha->power_cut;
	$resume->();
	timeout_ok($standbys[0], 'wal_receiver_timeout', 1, $when);

	# The other is promoted while it still believes in its connection.
	$_->promote for @standbys;
	return holds_ok($load, "$when and promotion", @standbys);
}

cut_power_of_standby('standby_persists');
cut_power_of_both('standby_persists', 'direct_write');
cut_power_of_standby('direct_write');
cut_power_of_both('direct_write', 'standby_persists');

# From here on this host keeps its power, so an emulated ring will do.  Its size
# and its drainer give it a grant that outlasts a stopped walreceiver.
push @standbys,
  new_standby(
	$beta, $primary, method_settings('direct_write'),
	name => 'direct_write',
	nvwal_size => '32MB',
	max_worker_processes => 1);
$standbys[1]->start;
$primary->make_synchronous(@standbys);

kill_in_mid_batch('killed walreceiver', 'pg_stat_wal_receiver', @standbys);
kill_in_mid_batch('killed walsender', 'pg_stat_replication', $primary);
cut_power_of_primary();

done_testing();
