# Rings and markers that earlier releases wrote still open; see tap-tests/compat/.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Faults qw(move_into_records);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

use File::Path qw(rmtree);

sub recovers ($name, $format, $edit = undef)
{
	my $node = Nvwal::Test::Node->new($name =~ tr/ /_/r);
	my $data = $node->data_dir;

	$node->init(extra => ['--wal-segsize=1']);
	rmtree("$data/pg_wal");
	system_or_bail('tar', '-xf', "tap-tests/compat/format-$format.tar.gz", '-C', $data);
	$edit->("$data/ring") if $edit;
	$node->use_ring(nvwal_path => 'ring', wal_level => 'replica')->start;

	ok($node->log_contains(qr/drained WAL from .* out of the ring/), "$name: the ring is drained");
	is($node->sql("SELECT pg_xact_status('5000')"),
		'committed', "$name: the commit that was only there is recovered");
	$node->stop;
	return;
}

recovers('format 1', 1);
recovers('marker 2', '1-marker-2');
recovers('format 1 with records', 1, \&move_into_records);

done_testing();
