# Rings and markers that earlier releases wrote still open; see tap-tests/compat/.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Faults qw(move_into_records);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

use File::Copy qw(move);
use File::Path qw(rmtree);

sub unpacked ($name, $format)
{
	my $node = Nvwal::Test::Node->new($name =~ tr/ /_/r);
	my $data = $node->data_dir;

	$node->init(extra => ['--wal-segsize=1']);
	rmtree("$data/pg_wal");
	system_or_bail('tar', '-xf', "tap-tests/compat/format-$format.tar.gz", '-C', $data);
	return $node->use_ring(nvwal_path => 'ring', wal_level => 'replica');
}

sub recovers ($node)
{
	my $name = $node->name =~ tr/_/ /r;

	$node->start;
	ok($node->log_contains(qr/drained WAL from .* out of the ring/), "$name: the ring is drained");
	is($node->sql("SELECT pg_xact_status('5000')"),
		'committed', "$name: the commit that was only there is recovered");
	$node->stop;
	return;
}

recovers(unpacked('format 1', 1));
recovers(unpacked('marker 2', '1-marker-2'));

my $node = unpacked('format 1 with records', 1);
move_into_records($node->data_dir . '/ring');
recovers($node);

$node = unpacked('marker 3', '1-marker-3');
$node->configure(Nvwal::Test::Node::memory(), nvwal_path => $node->ring);
$node->refuses_to_start(qr/memory ring .* has gone, and may have held acknowledged commits/,
	'marker 3: without its ring, an exposed primary is refused');
move($node->data_dir . '/ring', $node->ring) or die "move: $!\n";
recovers($node);

done_testing();
