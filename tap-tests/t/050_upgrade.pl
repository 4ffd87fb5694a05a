# A stock cluster gains a ring, by a setting or by pg_upgrade.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $rows = 1;

sub commit_survives_crash ($node, $name)
{
	$node->start;
	$node->sql('INSERT INTO t VALUES (' . ++$rows . ')');
	is($node->stat_nvwal('durable > drained'), 't', "$name: a commit is only in the ring");
	$node->crash;
	$node->start;
	is($node->sql('SELECT count(*) FROM t'), $rows, "$name: a crash loses neither it nor old rows");
	$node->stop;
	return;
}

# The new cluster has used its ring already, at positions that pg_upgrade resets.
sub upgrade ($old, $old_install, $name)
{
	my $new = Nvwal::Test::Node->primary($name, Nvwal::Test::Node::no_drainer());

	command_ok(
		[
			'pg_upgrade', '--no-sync',
			'--old-bindir' => "$old_install/bin",
			'--old-datadir' => $old->data_dir,
			'--old-port' => $old->port,
			'--new-datadir' => $new->data_dir,
			'--new-port' => $new->port,
			'--socketdir' => $new->host
		],
		"$name: pg_upgrade succeeds");
	commit_survives_crash($new, $name);
	return $new;
}

# pg_upgrade writes scripts into the current directory.
chdir $PostgreSQL::Test::Utils::tmp_check or die "chdir: $!";

my $stock = Nvwal::Test::Node->stock('stock');
$stock->init;
$stock->start;
$stock->sql('CREATE TABLE t AS SELECT 1 AS n');
$stock->stop;

my $upgraded = upgrade($stock, $ENV{NVWAL_STOCK}, 'from_stock');
upgrade($upgraded, $ENV{NVWAL_INSTALL}, 'from_ring');

# The stock server need not even have been stopped cleanly.
$stock->start;
$stock->sql("INSERT INTO t SELECT generate_series(2, $rows)");
$stock->stop('immediate');

my $adopted = Nvwal::Test::Node->new('adopted');
rename $stock->data_dir, $adopted->data_dir or die "rename: $!";
$adopted->use_ring(port => $adopted->port, Nvwal::Test::Node::no_drainer());
commit_survives_crash($adopted, 'a setting and a restart');

done_testing();
