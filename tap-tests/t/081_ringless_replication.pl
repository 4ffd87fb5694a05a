# A standby's directory is sound without its ring, and so are both ends of a
# subscription.  Nothing drains here unless it must.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Nvwal::Test::Ringless qw(ringless_is stop_drainer);
use PostgreSQL::Test::Utils;
use Test::More;

my %QUIET = (nvwal_size => '32MB', shared_buffers => '16MB', wal_log_hints => 'off', autovacuum => 'off',
	bgwriter_lru_maxpages => 0, max_prepared_transactions => 1);
my $COUNT = 'SELECT count(*) FROM t';

sub new_primary ($name, %settings)
{
	my $node = Nvwal::Test::Node->small($name, allows_streaming => 'logical', no_data_checksums => 1);

	$node->use_ring(%QUIET, %settings)->start;
	$node->sql('CREATE EXTENSION pg_buffercache; CREATE EXTENSION amcheck; CREATE TABLE t (n int)');
	return $node;
}

my $primary = new_primary('primary', Nvwal::Test::Node::no_drainer(), wal_keep_size => '64MB',
	track_commit_timestamp => 'on');
$primary->sql("SELECT pg_create_physical_replication_slot('standby', true)");
my $standby = Nvwal::Test::Node->standby('standby', $primary, %QUIET, primary_slot_name => 'standby');
$standby->start;

sub replicate ($sql)
{
	$primary->sql($sql);
	$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
	return;
}

sub restartpoint ()
{
	replicate('CHECKPOINT');
	return $standby->sql('CHECKPOINT');
}

restartpoint();
replicate('INSERT INTO t VALUES (1)');
ringless_is($standby, $COUNT, 0, 'a commit that a standby had only there is gone');

$standby->sql("SELECT pg_buffercache_evict_relation('t')");
ringless_is($standby, $COUNT, 1, 'a page that a standby evicted');

# A copy of a slot is saved at once, with the position that the standby reported.
replicate('INSERT INTO t VALUES (2)');
my $sent = $primary->lsn('flush');
$primary->wait_until("restart_lsn >= '$sent' FROM pg_replication_slots");
$primary->sql("SELECT pg_copy_physical_replication_slot('standby', 'copy')");
ringless_is($primary, $COUNT, 2, 'a slot');

my $writer = $primary->stop_background_writer;
for my $case ([ COMMIT => 3 ], [ ROLLBACK => 3 ])
{
	replicate("BEGIN; INSERT INTO t VALUES (3); PREPARE TRANSACTION 'p'");
	restartpoint();
	replicate("$case->[0] PREPARED 'p'");
	ringless_is($standby, "SELECT count(*), (SELECT count(*) FROM pg_prepared_xacts), "
		  . "(SELECT redo_lsn FROM pg_control_checkpoint()) >= '" . $primary->lsn('flush') . "' FROM t",
		"$case->[1]|0|t", "a replayed $case->[0] PREPARED");
}
kill CONT => $writer;

# Without checksums, a page that is marked all-visible keeps its LSN.
$primary->sql('CREATE TABLE visible (n int); CREATE TABLE other (n int)');
my $session = $primary->background_psql('postgres');
$session->query_safe('BEGIN; INSERT INTO visible VALUES (1); INSERT INTO other VALUES (1)');
restartpoint();
$session->query_safe('COMMIT');
$session->quit;
replicate('VACUUM (TRUNCATE off) visible; INSERT INTO t VALUES (4)');
$standby->sql("SELECT pg_buffercache_evict(bufferid) FROM pg_buffercache "
	  . "WHERE relfilenode = pg_relation_filenode('visible') AND relforknumber = 0");
ringless_is($standby, 'SELECT (SELECT count(*) FROM visible), (SELECT count(*) FROM other)',
	'1|1', 'a page that replay marked all-visible');

# Replay removes a database's files before it comes to the commit.
replicate('CREATE DATABASE d');
my $files = $standby->data_dir . '/base/' . $primary->sql("SELECT oid FROM pg_database WHERE datname = 'd'");
restartpoint();
$standby->configure(recovery_min_apply_delay => '1h')->restart;
$primary->sql('DROP DATABASE d');
$standby->wait_until("count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'RecoveryApplyDelay'");
ok(!-e $files, 'replay has removed a database');
ringless_is($standby, "SELECT count(*) FROM pg_database WHERE datname = 'd' AND datconnlimit <> -2",
	0, 'and it is gone, or marked as invalid');
$standby->configure(recovery_min_apply_delay => 0)->reload;

# A copy of a standby becomes consistent at a position, and not at a special record.
restartpoint();
replicate('INSERT INTO t VALUES (5)');
$standby->sql("SELECT pg_buffercache_evict_relation('t')");
$standby->backup('bare', backup_options => ['--wal-method=none']);
my $cascade = Nvwal::Test::Node->new('cascade');
$cascade->init_from_backup($standby, 'bare', has_streaming => 1);
$cascade->use_ring(%QUIET, primary_slot_name => '')->start;
ringless_is($cascade, $COUNT, 5, 'a standby that has just become consistent');
$cascade->stop;

$standby->configure(summarize_wal => 'on')->reload;
replicate('INSERT INTO t VALUES (6)');
my $inserted = $primary->lsn('flush');
replicate('CHECKPOINT');
$standby->wait_until("max(end_lsn) >= '$inserted' FROM pg_available_wal_summaries()");
ringless_is($standby, $COUNT, 6, 'a WAL summary');

# Without queries, replay marks commits in another way.  A restartpoint writes pg_xact, and then fails here.
$standby->configure(hot_standby => 'off', summarize_wal => 'off', max_wal_size => '2MB', min_wal_size => '2MB')->restart;
my $timestamps = $standby->data_dir . '/pg_commit_ts/0000';
replicate('TRUNCATE visible, other');
chmod 0, $timestamps or die "$timestamps: $!";
$session = $primary->background_psql('postgres');
$session->query_safe('BEGIN; INSERT INTO visible VALUES (1); CHECKPOINT');
replicate('CREATE TABLE drains_the_standby ()');
$session->query_safe('INSERT INTO other VALUES (1); COMMIT');
$session->quit;
replicate('');
my $offset = -s $standby->logfile;
$primary->write_wal(2);
$standby->wait_for_log(qr/pg_commit_ts.*Permission denied/, $offset);
chmod oct 600, $timestamps;
ringless_is($standby, 'SELECT (SELECT count(*) FROM visible) - (SELECT count(*) FROM other)',
	0, 'pg_xact with hot_standby = off');
$standby->stop('immediate');

$primary->sql('CREATE PUBLICATION p FOR TABLE t');
my $subscriber = new_primary('subscriber', wal_writer_delay => '10ms');
$subscriber->sql("CREATE SUBSCRIPTION s CONNECTION '" . $primary->connstr . " dbname=postgres' PUBLICATION p");
$subscriber->wait_for_subscription_sync($primary, 's');
my $drainer = stop_drainer($subscriber);

$primary->sql('INSERT INTO t VALUES (7)');
$inserted = $primary->lsn('flush');
$subscriber->wait_until("($COUNT) = 7");
ringless_is($primary, $COUNT, 7, 'a publisher has what its subscriber has');
$primary->wait_until("confirmed_flush_lsn >= '$inserted' FROM pg_replication_slots WHERE slot_name = 's'");
ringless_is($subscriber, $COUNT, 7, 'a subscriber has what it has confirmed');
kill CONT => $drainer;

done_testing();
