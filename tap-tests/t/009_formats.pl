# Rings and markers that earlier releases wrote still open; see tap-tests/compat/.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

use File::Path qw(rmtree);

for my $format (1)
{
	my $node = Nvwal::Test::Node->new("format$format");
	my $data = $node->data_dir;

	$node->init(extra => ['--wal-segsize=1']);
	rmtree("$data/pg_wal");
	system_or_bail('tar', '-xf', "tap-tests/compat/format-$format.tar.gz", '-C', $data);
	$node->use_ring(nvwal_path => 'ring', wal_level => 'replica')->start;

	ok($node->log_contains(qr/drained WAL from .* out of the ring/),
		"format $format: the ring is drained");
	is($node->sql("SELECT pg_xact_status('5000')"),
		'committed', "format $format: the commit that was only there is recovered");
}

done_testing();
