# A ring copied along with its directory, but without the marker or a backup_label.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(cp);
use Nvwal::Test::Node;
use Test::More;

my $node =
  Nvwal::Test::Node->primary('original', nvwal_path => 'ring', Nvwal::Test::Node::no_drainer());
my $early_ring = $node->basedir . '/early_ring';
$node->start;
cp($node->data_dir . '/ring', $early_ring) or die "cp: $!";
$node->sql('CREATE TABLE t AS SELECT 1 AS n; CHECKPOINT; INSERT INTO t VALUES (2)');
$node->crash;

my $copy = Nvwal::Test::Node->new('copy');
$node->backup_fs_cold('cold');
$copy->init_from_backup($node, 'cold');
unlink $copy->marker or die "unlink: $!";
$copy->refuses_to_start(qr/was not shut down cleanly/,
	'a copy with WAL that recovery would replay is refused');

cp($early_ring, $copy->data_dir . '/ring') or die "cp: $!";
$copy->start;
is($copy->sql('SELECT n FROM t'), 1, 'one that ends before the last checkpoint is replaced');

done_testing();
