# No synchronous commit waits for a walsender's lost wake-up.
#
# Status messages and keepalives are as good as off, so nothing rescues a commit
# whose wake-up was lost until the walsender's own time-out, 10 seconds later.
# The limit below tells that from a busy machine; it says nothing about speed.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $stalled_ms = 3000;
my $faults = PostgreSQL::Test::Utils::tempdir();

sub start_with_faults ($node)
{
	local $ENV{NVWAL_FAULTS} = $faults;
	local $ENV{LD_PRELOAD} = "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";
	return $node->start;
}

my $primary = Nvwal::Test::Node->primary(
	'primary',
	nvwal_size => '256MB',
	wal_sender_timeout => 0,
	autovacuum => 'off');
start_with_faults($primary);
$primary->sql('CREATE TABLE t (n int)');

my $standby = Nvwal::Test::Node->standby(
	'standby', $primary,
	nvwal_size => '256MB',
	wal_receiver_timeout => 0,
	wal_receiver_status_interval => '1h');
start_with_faults($standby);
$primary->make_synchronous($standby);

# With no client between its commits, a backend follows the walsender closely.
sub none_stalls ($seconds, $name)
{
	return $primary->pgbench(
		"--no-vacuum --time=$seconds --latency-limit=$stalled_ms",
		0,
		[qr{above the $stalled_ms\.0 ms latency limit: 0/[1-9]}],
		[qr/^$/],
		$name,
		{
			"script$seconds" =>
			  'DO $$ BEGIN FOR i IN 1..2 LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END $$'
		});
}

none_stalls(60, 'a minute of synchronous commits from one client');

# The walsender reads the clock between looking for WAL and going to sleep.
append_to_file("$faults/slow_sender", '');
none_stalls(2, 'commits that land just before the walsender sleeps');
$primary->configure(nvwal_poll_limit => 0)->reload;
none_stalls(3, 'and the same with no polling to catch them first');
unlink "$faults/slow_sender";

# Replay's position goes with the next acknowledgement, or alone if none follows.
$standby->sql('SELECT pg_wal_replay_pause()');
$standby->wait_until("pg_get_wal_replay_pause_state() = 'paused'");
$primary->sql('INSERT INTO t VALUES (0)');
my $end = $primary->lsn('flush');
$standby->sql('SELECT pg_wal_replay_resume()');
$standby->wait_until("pg_last_wal_replay_lsn() >= '$end'");
sleep $stalled_ms / 1000;
is($primary->sql("SELECT replay_lsn >= '$end' FROM pg_stat_replication"),
	't', 'an idle standby reports how far it has replayed');

append_to_file("$faults/heavy_sleeper", '');
{
	local $ENV{PGOPTIONS} = '-c synchronous_commit=remote_apply';
	none_stalls(1, 'remote_apply does not wait for that report');
}
unlink "$faults/heavy_sleeper";

done_testing();
