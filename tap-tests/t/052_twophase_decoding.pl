# Two-phase commit and logical decoding, from WAL that a standby has only in its ring.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = Nvwal::Test::Node->primary(
	'primary',
	max_prepared_transactions => 3,
	autovacuum => 'off',
	Nvwal::Test::Node::no_drainer());
$primary->start;
$primary->sql('CREATE TABLE t (n int)');
my $standby = Nvwal::Test::Node->standby('standby', $primary, hot_standby_feedback => 'on');
$standby->start;
$standby->create_logical_slot_on_standby($primary, 'slot', 'postgres');

sub prepare ($n)
{
	return $primary->sql("BEGIN; INSERT INTO t VALUES ($n); PREPARE TRANSACTION '$n'");
}

sub undrained_since ($node, $position)
{
	return $node->stat_nvwal("drained <= '$position' AND durable > '$position'") eq 't';
}

sub decoded ()
{
	my $changes = $standby->sql("SELECT data FROM pg_logical_slot_get_changes('slot', NULL, NULL)");

	return join ' ', $changes =~ /n\[integer\]:(\d+)/g;
}

my $start = $primary->lsn('flush');
prepare(1);
ok(undrained_since($primary, $start), 'a prepared transaction is only in the ring');
$primary->crash;
$primary->start;
$primary->sql("COMMIT PREPARED '1'");
is($primary->sql('SELECT n FROM t'), 1, 'and can be committed after a crash');

$primary->wait_for_replay_catchup($standby);
$start = $standby->lsn('replay');
$primary->sql('INSERT INTO t VALUES (2)');
prepare(3);
$primary->wait_for_replay_catchup($standby);
ok(undrained_since($standby, $start), 'the standby has a commit and a prepared transaction only in its ring');
is(decoded(), '1 2', 'it decodes what is committed');
ok(!undrained_since($standby, $start), 'and drains that first, so that no slot is ahead of pg_wal');

$start = $standby->lsn('replay');
prepare(4);
$primary->wait_for_replay_catchup($standby);
ok(undrained_since($standby, $start), 'a second prepared transaction stays in the ring');

$primary->crash;
$standby->promote;
$standby->sql("COMMIT PREPARED '3'; ROLLBACK PREPARED '4'");
is($standby->sql('SELECT n FROM t ORDER BY n'), "1\n2\n3", 'once promoted, it can finish them');
is(decoded(), '3', 'and decoding goes on into the new timeline');

done_testing();
