# The switchover and the failover of docs/standby.md, step by step.  Each ends
# with every acknowledged commit on every node, synchronous again, and with slots.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use Nvwal::Test::Rejoin qw(small_primary change contents);
use PostgreSQL::Test::Utils;
use Test::More;

sub address ($node, $user, $name = undef)
{
	return sprintf('host=%s port=%d user=%s', $node->host, $node->port, $user)
	  . ($name ? " application_name=$name" : '');
}

sub build_standby ($name, $primary)
{
	my $node = Nvwal::Test::Node->new($name);

	system_or_bail(
		'nvwal-basebackup', '--no-sync',
		-d => address($primary, 'replicator', $name),
		-D => $node->data_dir,
		'--nvwal-path=' . $node->ring,
		qw(--nvwal-size=2MB --nvwal-emulate --create-slot), "--slot=$name",
		-c => 'fast');
	$node->configure(port => $node->port)->start;
	return $node;
}

sub check_cluster ($primary, @replicas)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $wanted = join "\n", map { "$_|$_|streaming|quorum" } sort map { $_->name } @replicas;

	return ok(
		$primary->poll_query_until(
			'postgres',
			'SELECT application_name, slot_name, state, sync_state FROM pg_stat_replication '
			  . 'LEFT JOIN pg_replication_slots ON active_pid = pid ORDER BY 1',
			$wanted),
		$primary->name . ' has three synchronous replicas, each with its slot');
}

my $alpha = small_primary('alpha');
$alpha->sql('CREATE ROLE replicator LOGIN REPLICATION; CREATE ROLE admin LOGIN SUPERUSER');
my ($beta, $gamma) = map { build_standby($_, $alpha) } qw(beta gamma);
my $delta = Nvwal::Test::Receiver->new('delta');
system_or_bail($delta->command($alpha, qw(--slot=delta --create-slot))->@*);
$delta->start($alpha, '--slot=delta');

# "Taking over", with gamma and delta in their own roles
sub take_over ($new, $old, $acknowledged)
{
	$new->sql(<<'END');
SELECT pg_create_physical_replication_slot('gamma', true);
SELECT pg_create_physical_replication_slot('delta', true);
SELECT pg_promote();
END
	$gamma->sql("ALTER SYSTEM SET primary_conninfo = '${\address($new, qw(replicator gamma))}';\n"
		  . 'SELECT pg_reload_conf();');
	$delta->start($new, '--slot=delta');
	command_ok(
		[
			qw(nvwalctl rejoin -D), $old->data_dir,
			'--from=' . address($new, 'admin'),
			'--primary-conninfo=' . address($new, 'replicator', $old->name)
		],
		$old->name . ' rejoins');
	$old->start;
	check_cluster($new, $old, $gamma, $delta);

	for my $node ($new, $old, $gamma)
	{
		$new->wait_for_replay_catchup($node) if $node != $new;
		is(contents($node), $acknowledged, $node->name . ' has every acknowledged commit');
	}
	return;
}

note 'Preparing for a change of primary';
$_->sql(<<'END') for $alpha, $beta, $gamma;
ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (alpha, beta, gamma, delta)';
ALTER SYSTEM SET wal_keep_size = '2GB';
SELECT pg_reload_conf();
END
check_cluster($alpha, $beta, $gamma, $delta);

note 'Switching over';
change($alpha, 'before the switchover');
my $acknowledged = contents($alpha);
$alpha->stop;
my ($checkpoint) = (run_command([ 'pg_controldata', $alpha->data_dir ]))[0] =~
  /Latest checkpoint location: *(\S+)/;
$beta->wait_until("pg_last_wal_replay_lsn() > '$checkpoint'");
$delta->finish('TERM');
take_over($beta, $alpha, $acknowledged);

note 'Failing over, to a standby that is behind one replica, which is behind the other';
$beta->sql('CHECKPOINT');
$alpha->stop;
change($beta, 'gamma and delta have this', 'id % 3 = 0');
$beta->wait_for_catchup($gamma, 'flush', $beta->lsn('flush'));
$gamma->stop;
change($beta, 'only delta has this', 'id % 7 = 0');
$acknowledged = contents($beta);
$delta->finish('TERM');
$beta->sql("SET synchronous_commit = local; UPDATE t SET note = 'nobody has this' WHERE id = 1");
$beta->crash;
$_->start for $alpha, $gamma;

command_ok($delta->drain_command, "delta's folder is complete");
$alpha->stop;
command_ok(
	[
		qw(nvwalctl refill -D), $alpha->data_dir,
		'--from=' . address($gamma, 'replicator'),
		'--from=' . $delta->folder
	],
	'the standby is topped up');
$alpha->start;
take_over($alpha, $beta, $acknowledged);

done_testing();
