# What each level of synchronous_commit waits for on memory rings, who is sent
# undrained WAL, and what the settings refuse.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use Nvwal::Test::Node;
use Nvwal::Wait qw(ever);
use PostgreSQL::Test::Utils;
use Test::More;

# No drain comes by itself while a check runs.
my %SETTINGS = (Nvwal::Test::Node::memory(), nvwal_size => '16MB', nvwal_drain_interval => '10s', autovacuum => 'off',
	max_prepared_transactions => 2, wal_retrieve_retry_interval => '50ms', max_wal_senders => 6);
my $SLOW = qr/nvwal_memory makes no commit faster/;

sub lsn ($node, $column) { return $node->stat_nvwal("$column - '0/0'"); }

# Returns a position within the transaction's last record.
sub commit ($node, $level, $end = 'COMMIT')
{
	return 1 + $node->sql("SET synchronous_commit = $level; BEGIN; INSERT INTO t VALUES (1);"
		  . " SELECT pg_current_wal_insert_lsn() - '0/0'; $end");
}

sub reported ($primary, $standby, $column)
{
	return $primary->sql("SELECT ${column}_lsn - '0/0' FROM pg_stat_replication WHERE application_name = '${\$standby->name}'");
}

my $primary = Nvwal::Test::Node->primary('primary', %SETTINGS, synchronous_commit => 'on');
$primary->configure(nvwal_emulate => 'on')->refuses_to_start(qr/exclude each other/, 'nvwal_emulate is refused beside it');
$primary->configure(nvwal_emulate => 'off', nvwal_path => 'ring')
  ->refuses_to_start(qr/is not on a memory file system.*tmpfs/s, 'so is a ring on disk');
ok(!-e $primary->data_dir . '/ring', '... which is not left behind');
$primary->configure(nvwal_path => $primary->data_dir . '/no/ring')->refuses_to_start(qr/No such file.*tmpfs/s, 'no folder is made on disk');
$primary->configure(nvwal_path => $primary->ring, nvwal_size => '16TB')
  ->refuses_to_start(qr/could not allocate.*Lower nvwal_size, or enlarge/s, 'a ring that does not fit is refused');
$primary->configure(nvwal_size => '16MB', Nvwal::Test::Node::no_drainer())
  ->refuses_to_start(qr/needs a background worker slot/, 'and a server that could have no drainer');

my $folder = "$ENV{NVWAL_SHM}/gone";
$primary->configure(max_worker_processes => 8, nvwal_path => "$folder/with/reboot")->start;
is($primary->stat_nvwal('medium'), 'memory', 'the folders of a memory ring are made');
$primary->sql('CREATE TABLE t (n int)');
$primary->stop;
remove_tree($folder);
$primary->start;
$primary->sql('INSERT INTO t VALUES (1)');
$primary->crash;
remove_tree($folder);
$primary->start;
is($primary->sql('SELECT count(*) FROM t'), 1, 'a server alone starts after any reboot, with its commits');

my $at = commit($primary, 'remote_write');
cmp_ok(lsn($primary, 'drained'), '>', $at, 'with no synchronous standby named, remote_write waits for the disk');

my $standby = Nvwal::Test::Node->standby('standby', $primary, %SETTINGS);
my $async = Nvwal::Test::Node->standby('async', $primary, %SETTINGS);
$_->start for $standby, $async;
my $cascaded = Nvwal::Test::Node->standby('cascaded', $standby, %SETTINGS);
$cascaded->start;
$primary->make_synchronous($standby);

my $offset = -s $primary->logfile;
$primary->configure(nvwal_path => $primary->ring)->restart;
for my $level (qw(local on remote_apply))
{
	$at = commit($primary, $level);
	cmp_ok(lsn($primary, 'drained'), '>', $at, "$level waits for the primary's disk");
	cmp_ok(lsn($standby, 'drained'), '>', $at, "... and for the standby's") if $level ne 'local';
}
ok(!$primary->is_exposed, 'none of those exposes the primary');
is(scalar(() = slurp_file($primary->logfile, $offset) =~ /$SLOW.*\n.*synchronous_commit is "on"/g), 1,
	'the log says once why nothing is faster');

ok(ever(sub { $at = commit($primary, 'remote_write'); lsn($primary, 'drained') < $at && lsn($standby, 'drained') < $at }),
	'remote_write waits for neither disk');
cmp_ok(lsn($_, 'durable'), '>', $at, "... but for the ring of the ${\$_->name}") for $primary, $standby;
ok($primary->is_exposed && $standby->is_exposed, '... and both have recorded that');

my $AT_RISK = 'at_risk_bytes > 0 AND at_risk_since <= clock_timestamp() AND exposed';
ok(ever(sub { commit($primary, 'remote_write'); !grep { $_->stat_nvwal($AT_RISK) ne 't' } $primary, $standby }),
	'the views show what is on no disk');

# Each pair is read in an order in which a drain in between cannot fail the check.
sub after_fast_commit ($ahead, $bound, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return ok(!ever(sub { commit($primary, 'remote_write'); my $seen = $ahead->(); $seen > $bound->() }), $name);
}
$async->catch_up_with($primary);
$cascaded->catch_up_with($primary);
after_fast_commit(sub { reported($primary, $standby, 'flush') }, sub { lsn($standby, 'drained') }, 'a standby reports only pg_wal as flushed');
after_fast_commit(sub { $standby->sql("SELECT pg_last_wal_replay_lsn() - '0/0'") }, sub { lsn($standby, 'drained') }, '... and replays no further');
after_fast_commit(sub { lsn($async, 'durable') }, sub { lsn($primary, 'drained') }, 'an asynchronous standby is sent only drained WAL');
after_fast_commit(sub { lsn($cascaded, 'durable') }, sub { lsn($standby, 'drained') }, 'so is a cascading one');
after_fast_commit(sub { $primary->wal_position }, sub { lsn($primary, 'drained') }, 'pg_current_wal_flush_lsn() is on disk');
ok(!$cascaded->is_exposed, 'the standby of a standby is never exposed');

ok(ever(sub { $at = commit($primary, 'remote_write', "PREPARE TRANSACTION 'p'"); my $fast = lsn($primary, 'drained') < $at;
	$primary->sql("COMMIT PREPARED 'p'"); $fast }), 'a preparation at remote_write waits for no disk');
$at = commit($primary, 'local', "PREPARE TRANSACTION 'p'");
cmp_ok(lsn($primary, 'drained'), '>', $at, 'at another level it does');

# A second is longer than a peer may be silent.
ok(ever(sub { commit($primary, 'remote_write'); $primary->sql('SELECT pg_sleep(1)'); $primary->is_exposed && $standby->is_exposed }),
	'an idle pair stays exposed, so that its next commit waits for no disk');

$primary->configure(nvwal_drain_interval => '10ms')->reload;
$standby->configure(nvwal_drain_interval => '10ms')->reload;
commit($primary, 'remote_write');
$_->wait_until('at_risk_bytes = 0 AND at_risk_since IS NULL FROM pg_stat_nvwal') for $primary, $standby;

# The standby of a standby that may lack commits learns nothing from it.
$cascaded->stop;
append_to_file($cascaded->data_dir . "/pg_wal/$_", '') for qw(nvwal_forgotten nvwal_must_not_lead);
$cascaded->start;
for (1, 2)
{
	commit($primary, 'on');
	$cascaded->catch_up_with($primary);
}
is($cascaded->stat_nvwal('may_lead'), 'f', 'to catch up with another standby does not let one lead');

done_testing();
