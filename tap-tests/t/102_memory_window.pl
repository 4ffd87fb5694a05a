# A commit at remote_write when the standbys do not confirm it, and when a disk is
# slow or full; and memory rings beside other kinds of server.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Faults qw(start_with_faults);
use Nvwal::Test::Node;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my %SETTINGS = (Nvwal::Test::Node::memory(), nvwal_size => '64MB', autovacuum => 'off', wal_retrieve_retry_interval => '50ms');

my $primary = Nvwal::Test::Node->primary('primary', %SETTINGS, wal_keep_size => '256MB');
my $primary_faults = start_with_faults($primary);
my $standby = Nvwal::Test::Node->standby('standby', $primary, %SETTINGS);
my $standby_faults = start_with_faults($standby);
$primary->sql('CREATE TABLE t (n int)');
$primary->make_synchronous($standby);

sub is_waiting ($node, $who, @events)
{
	return $node->wait_until("count(*) > 0 FROM pg_stat_activity WHERE backend_type = '$who'"
		  . " AND wait_event = ANY ('{${\join ',', @events}}')");
}

# Stops it while it sleeps, and so holds no lock.  Returns its pid.
sub hold_drainer ($node)
{
	my $pid = $node->sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'nvwal drainer'");

	wait_until('the drainer is stopped in its sleep', sub {
		kill STOP => $pid;
		return 1 if $node->sql("SELECT wait_event FROM pg_stat_activity WHERE pid = $pid") eq 'NvwalDrainerMain';
		kill CONT => $pid;
		return 0;
	});
	return $pid;
}

# The ring would take many more commits than come within the interval.
for my $case ([ $primary, $primary_faults ], [ $standby, $standby_faults ])
{
	for my $fault (qw(sync_hangs disk_full))
	{
		my ($node, $faults) = @$case;
		my $name = "$fault on the " . $node->name;
		my $load = $primary->start_load(clients => 1, row_bytes => 16);

		$load->wait_for_commits(100);
		my $pid = $primary->sql("SELECT pid FROM pg_stat_activity WHERE query ^@ 'INSERT INTO $load->{table} '");
		my $stuck = "query_start < now() - interval '300ms' FROM pg_stat_activity WHERE pid = $pid AND state = 'active'";

		$faults->on($fault);
		$primary->wait_until($stuck);
		cmp_ok($node->stat_nvwal('at_risk_bytes'), '<', 1024 * 1024, "$name: commits wait, and the window is small");
		my $count = $primary->sql("SELECT count(*) FROM $load->{table}");

		$faults->off($fault);
		$load->wait_for_commits($count + 100);
		$load->signal('ALRM');
		is_deeply([ $load->lost_by($primary) ], [], "$name: then they go on");
	}
}

# Each ends a wait for a standby that has stopped.  The drainer is held back, so only
# the backend can have drained.
$standby->stop;
wait_until('the primary is no longer exposed', sub { !$primary->is_exposed });
my $drainer;
my %END_WAIT = (
	'is cancelled' => sub ($pid) { $primary->sql("SELECT pg_cancel_backend($pid)") },
	'is terminated' => sub ($pid) { $primary->sql("SELECT pg_terminate_backend($pid)") },
	'is no longer asked for' => sub ($pid) { $primary->configure(synchronous_standby_names => '')->reload });
for my $how (sort keys %END_WAIT)
{
	my ($output, $errors) = ('', '');

	$primary->configure(synchronous_standby_names => 'standby')->reload;
	$primary->sql('CHECKPOINT');
	$drainer = hold_drainer($primary);
	my $client = IPC::Run::start([ 'psql', '-X', $primary->connstr('postgres'), -c => 'INSERT INTO t VALUES (1)' ],
		'>' => \$output, '2>' => \$errors);
	is_waiting($primary, 'client backend', 'SyncRep');

	$primary_faults->on('sync_hangs');
	$END_WAIT{$how}->($primary->sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"));
	is_waiting($primary, 'client backend', qw(NvwalDrainSync NvwalDrain));
	$client->pump_nb;
	is("$output$errors", '', "a wait that $how: the client hears nothing before the commit is on disk");
	$primary_faults->off('sync_hangs');
	$client->finish;
	like("$output$errors", qr/INSERT 0 1|already committed locally/, '... and hears of it afterwards');
	kill CONT => $drainer;
}

# Without its ring it has no marker either, in which to say that it is exposed.
$standby->start;
$primary->make_synchronous($standby);
wait_until('the primary is exposed', sub { $primary->sql('INSERT INTO t VALUES (1)'); $primary->is_exposed });
unlink $primary->ring;
wait_until('the marker has gone', sub { !-e $primary->marker });
$primary_faults->on('sync_hangs');
my $client = IPC::Run::start([ 'psql', '-Xq', $primary->connstr('postgres'), -c => 'INSERT INTO t VALUES (1)' ]);
is_waiting($primary, 'client backend', qw(NvwalDrainSync NvwalDrain));

# A reload makes the walsender go round its loop, and the standby's reply shows that it has.
for (1, 2)
{
	my $before = $primary->sql('SELECT reply_time FROM pg_stat_replication');

	$primary->reload;
	$standby->configure(wal_receiver_status_interval => 1)->reload;
	$primary->wait_until("reply_time > '$before' FROM pg_stat_replication");
}
is($primary->sql('SELECT sent_lsn <= drained AND drained < durable FROM pg_stat_replication, pg_stat_nvwal'),
	't', 'a primary whose ring was deleted sends only drained WAL');
$primary_faults->off('sync_hangs');
$client->finish;
$standby->stop;
$primary->configure(synchronous_standby_names => '')->restart;

# A memory ring leads the other kinds, and then follows each.
my $pmem = Nvwal::Test::Node->standby('pmem', $primary, nvwal_memory => 'off', nvwal_size => '16MB');
my $stock = Nvwal::Test::Node->stock('stock');
$stock->init_from_backup($primary, 'pmem', has_streaming => 1);
my $conf = $stock->data_dir . '/postgresql.conf';
my $plain = slurp_file($conf) =~ s/^nvwal_.*\n//mgr;
unlink $conf;
append_to_file($conf, $plain);
$_->start for $pmem, $stock, $standby;
$primary->make_synchronous($pmem, $stock, $standby);
my $load = $primary->start_load(clients => 2, row_bytes => 16);
$load->wait_for_commits(200);
$primary->lose_memory;
$standby->stop;
for my $leader ($pmem, $stock)
{
	$leader->promote;
	is_deeply([ $load->lost_by($leader) ], [], "a ${\$leader->name} standby has every commit of a memory ring");
}

for my $leader ($pmem, $stock)
{
	my $follower = Nvwal::Test::Node->standby('after_' . $leader->name, $leader, %SETTINGS, nvwal_drain_interval => '10s');

	$follower->start;
	$leader->make_synchronous($follower);
	my $at = $leader->sql("SET synchronous_commit = on; INSERT INTO t VALUES (1) RETURNING pg_current_wal_insert_lsn()");
	is($follower->stat_nvwal("drained > '$at'"), 't', "a ${\$leader->name} primary's commit at on is on the standby's disk");

	$drainer = hold_drainer($follower);
	$at = $leader->sql('INSERT INTO t VALUES (1) RETURNING pg_current_wal_insert_lsn()') for 1, 2;
	is($follower->stat_nvwal("drained < '$at' AND durable > '$at'"), 't', '... and at remote_write in its ring');
	kill CONT => $drainer;
}

done_testing();
