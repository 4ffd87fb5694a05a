# Archiving, point-in-time recovery and incremental backup reach WAL in the ring.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = Nvwal::Test::Node->primary(
	'primary',
	summarize_wal => 'on',
	autovacuum => 'off',
	Nvwal::Test::Node::no_drainer());
$primary->enable_archiving;
$primary->start;
$primary->sql('CREATE TABLE t AS SELECT generate_series(1, 10000) AS n, 0 AS version');
$primary->backup('full');

sub versions ($node)
{
	return $node->sql("SELECT string_agg(version::text, ' ' ORDER BY version) FROM t WHERE version > 0");
}

# Each change is on a page of its own, which an incremental backup must pick.
sub change ($node, $version)
{
	return $node->sql("UPDATE t SET version = $version WHERE n = 1000 * $version");
}

change($primary, 1);
$primary->sql("SELECT pg_create_restore_point('target')");
change($primary, 2);
my $segment = $primary->sql('SELECT pg_walfile_name(pg_current_wal_lsn())');
is($primary->stat_nvwal("pg_walfile_name(drained + 1), (drained - '0/0') % (16 << 20)"),
	"$segment|0", 'the changes are only in the ring');

$primary->configure(archive_timeout => '1s')->reload;
$primary->wait_until("last_archived_wal >= '$segment' FROM pg_stat_archiver");
$primary->configure(archive_timeout => 0)->reload;
ok(-e $primary->archive_dir . "/$segment", 'archive_timeout gets them archived');

my $restored = Nvwal::Test::Node->new('restored');
$restored->init_from_backup($primary, 'full', has_restoring => 1, standby => 0);
$restored->use_ring(
	archive_mode => 'off',
	recovery_target_name => 'target',
	recovery_target_action => 'promote')->start;
$restored->wait_until('NOT pg_is_in_recovery()');
is(versions($restored), '1', 'point-in-time recovery stops between them');

change($restored, 3);
is($restored->stat_nvwal('timeline, durable > drained'), '2|t', 'the new timeline goes into a ring');
$restored->crash;
$restored->start;
is(versions($restored), '1 3', 'and survives a crash');
$restored->stop;

change($primary, 4);
$primary->backup('incremental',
	backup_options => [ '--incremental' => $primary->backup_dir . '/full/backup_manifest' ]);
my $table = $primary->sql("SELECT pg_relation_filepath('t')") =~ s{(\d+)$}{INCREMENTAL.$1}r;
ok(-e $primary->backup_dir . "/incremental/$table", 'an incremental backup takes part of the table');

my $combined = Nvwal::Test::Node->new('combined');
$combined->init_from_backup($primary, 'incremental', combine_with_prior => ['full']);
$combined->use_ring(archive_mode => 'off')->start;
is(versions($combined), '1 2 4', 'which has every change');

done_testing();
