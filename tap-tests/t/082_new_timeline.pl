# A server whose ring was given up never writes other WAL in the lost WAL's place.

use v5.36;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use Nvwal::Test::Node;
use Nvwal::Test::Ringless qw(snapshot);
use PostgreSQL::Test::Utils;
use Test::More;

my $ROWS = "SELECT string_agg(n::text, ' ' ORDER BY n) FROM t";
my $TIMELINE = 'SELECT timeline_id FROM pg_control_checkpoint()';

my $primary = Nvwal::Test::Node->small('primary', has_archiving => 1);
$primary->use_ring(Nvwal::Test::Node::no_drainer(), shared_buffers => '16MB', autovacuum => 'off',
	summarize_wal => 'on', wal_keep_size => '64MB')->start;
$primary->sql('CREATE TABLE t AS SELECT 1 AS n');

sub lose_ring ($node)
{
	$node->crash;
	unlink $node->ring;
	return system_or_bail('nvwalctl', 'discard', '--force', -D => $node->data_dir);
}

sub has_forgotten ($node)
{
	return decode_json($node->sql('SHOW nvwal_status'))->{forgotten} ? 1 : 0;
}

my ($behind, $ahead) = map { Nvwal::Test::Node->standby($_, $primary, archive_mode => 'off') } qw(behind ahead);
$primary->backup('full');
$ahead->start;
$primary->sql('INSERT INTO t VALUES (2); CHECKPOINT');

# The summarizer drains, and so would save this commit.
$primary->configure(summarize_wal => 'off')->reload;
$primary->wait_until("count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'walsummarizer'");
$primary->sql('INSERT INTO t VALUES (3)');
$primary->wait_for_catchup($ahead, 'replay', $primary->lsn('flush'));
lose_ring($primary);

command_like([ 'nvwalctl', 'status', -D => $primary->data_dir ], qr/Start it with nvwal before/, 'status does not send it to stock yet');
command_fails_like([ 'postgres', '--single', -D => $primary->data_dir, 'postgres' ],
	qr/single-user mode after the ring was given up.*nvwalctl rejoin/s, 'single-user mode does not choose a timeline');

$primary->configure(summarize_wal => 'on')->start;
$primary->sql('INSERT INTO t VALUES (4)');
is($primary->sql("$ROWS; $TIMELINE"), "1 2 4\n2", 'a primary goes on from pg_wal, on a new timeline');
is(has_forgotten($primary), 0, 'and has then forgotten nothing');

$behind->start;
$primary->wait_for_catchup($behind);
is($behind->sql($ROWS), '1 2 4', 'a standby that was before the fork follows');
$ahead->wait_for_log(qr/new timeline 2 forked off current database system timeline 1 before/);
is($ahead->sql($ROWS), '1 2 3', 'one that was beyond it says so, and takes no WAL');
$ahead->stop;

$primary->backup('incremental',
	backup_options => [ '--incremental', $primary->backup_dir . '/full/backup_manifest' ]);
my $combined = Nvwal::Test::Node->new('combined');
$combined->init_from_backup($primary, 'incremental', combine_with_prior => ['full']);
$combined->use_ring(archive_mode => 'off')->start;
is($combined->sql($ROWS), '1 2 4', 'an incremental backup reaches across the fork');
$combined->stop;

$primary->sql('CREATE TABLE other ()');
my $last = $primary->sql('SELECT pg_walfile_name(pg_switch_wal())');
$primary->wait_until("last_archived_wal >= '$last' FROM pg_stat_archiver");
my $restored = Nvwal::Test::Node->new('restored');
$restored->init_from_backup($primary, 'full', has_restoring => 1, standby => 0);
$restored->use_ring(archive_mode => 'off')->start;
$restored->wait_until('NOT pg_is_in_recovery()');
is($restored->sql($ROWS), '1 2 4', 'and so does the archive');
$restored->stop;

$primary->restart;
$primary->crash;
$primary->start;
is($primary->sql($TIMELINE), 2, 'a later crash needs no new timeline');

# A standby stays one, and knows that it is no witness until it has caught up.
$primary->wait_for_catchup($behind);
lose_ring($behind);
$primary->stop;
$behind->start;
is(has_forgotten($behind), 1, 'a standby knows that it has forgotten');
$primary->configure(summarize_wal => 'off')->start;
$behind->wait_until("current_setting('nvwal_status')::json->>'forgotten' = 'false'");
is($behind->sql("$ROWS; SELECT pg_is_in_recovery()"), "1 2 4\nt", 'until it has caught up');
$behind->stop;

# The ring is smaller than this record, so pg_wal ends in the middle of it.
$primary->sql("INSERT INTO t VALUES (5); SELECT pg_logical_emit_message(true, 'long', repeat('x', 3000000))");
my $copy = Nvwal::Test::Node->new('copy');
snapshot($primary, $copy->data_dir);
system_or_bail('nvwalctl', 'discard', '--force', -D => $copy->data_dir);
$copy->use_ring(port => $copy->port, archive_mode => 'off', wal_level => 'minimal', max_wal_senders => 0)->start;
is($copy->sql("$ROWS; $TIMELINE"), "1 2 4 5\n3", 'a snapshot that ends within a record starts');
$copy->sql('INSERT INTO t VALUES (6)');
$copy->crash;
$copy->start;
is($copy->sql($ROWS), '1 2 4 5 6', 'and its own WAL can be replayed');

# An older copy that was stopped cleanly takes the place of a crashed primary.
$copy->sql('CREATE UNLOGGED TABLE kept AS SELECT 1');
$copy->stop;
snapshot($copy, $copy->data_dir . '.cold');
$copy->start;
$copy->sql('INSERT INTO t VALUES (7)');
$copy->crash;
system_or_bail('rm', '-r', $copy->data_dir);
rename $copy->data_dir . '.cold', $copy->data_dir;
system_or_bail('nvwalctl', 'discard', '--force', -D => $copy->data_dir, '--nvwal-path=' . $copy->ring);
$copy->start;
is($copy->sql("$TIMELINE; TABLE kept"), "4\n1", 'it needs no recovery, and still begins a new timeline');

# The original's ring has had another token since the snapshot was taken.
my $beside = Nvwal::Test::Node->new('beside');
snapshot($copy, $beside->data_dir);
$copy->restart;
command_like([ 'nvwalctl', 'discard', '--force', -D => $beside->data_dir ], qr/left alone.*Discarded/s,
	'a snapshot can be started beside an original that has restarted');

done_testing();
