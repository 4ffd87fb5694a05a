# nvwal and unpatched PostgreSQL replicate to each other and share directories.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $stock = Nvwal::Test::Node->stock('stock');
$stock->init(allows_streaming => 1);
$stock->start;
$stock->sql('CREATE TABLE t AS SELECT 1 AS n');

my $ours = Nvwal::Test::Node->standby('ours', $stock);
$ours->start;
$stock->sql('INSERT INTO t SELECT generate_series(2, 100000)');
$stock->wait_for_catchup($ours);
is($ours->stat_nvwal('transport, (SELECT count(*) FROM t)'),
	'tcp|100000', 'the standby of a stock primary has a ring, and the view');

# The roles change, and the stock server follows without a new copy.
$stock->stop;
$ours->promote;
$stock->enable_streaming($ours);
$stock->start;
$ours->sql('INSERT INTO t SELECT generate_series(100001, 200000)');
$ours->wait_for_catchup($stock);
is($stock->sql('SELECT count(*) FROM t'),
	200000, 'a stock standby follows a primary with a ring');
$stock->stop;

$ours->stop;
my $successor = Nvwal::Test::Node->stock('successor');
rename $ours->data_dir, $successor->data_dir or die "rename: $!";
$successor->adjust_conf('postgresql.conf', $_, undef)
  for qw(nvwal_path nvwal_size nvwal_emulate nvwal_insert_mode);
$successor->append_conf('postgresql.conf', 'port = ' . $successor->port);
$successor->start;
is($successor->sql('SELECT count(*) FROM t'),
	200000, 'stock opens a cleanly stopped directory');
ok(!$successor->log_contains(qr/redo starts/), 'without recovery');

done_testing();
