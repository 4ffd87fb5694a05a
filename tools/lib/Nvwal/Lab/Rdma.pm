# The servers that tests of RDMA begin with.

package Nvwal::Lab::Rdma;

use strict;
use warnings;

use Exporter 'import';
our @EXPORT_OK = qw(new_primary new_standby);

# A running primary that offers RDMA, by default with its ring on device DAX.
# Small segments make a little WAL cross many of their boundaries.
sub new_primary
{
	my ($guest, %settings) = @_;
	my $node = $guest->node;
	$node->unpack_new_cluster('--wal-segsize=1');
	$node->configure(
		nvwal_path => $guest->devdax,
		nvwal_size => '8MB',
		autovacuum => 'off',
		%settings);
	$node->offer_rdma;
	$node->start;
	return $node;
}

# A standby, not yet started, with a slot and a 2 MB ring on device DAX.  It
# streams over RDMA, and offers it too.
sub new_standby
{
	my ($guest, $source) = @_;
	my $node = $guest->node;
	$node->basebackup(
		$source,
		'--nvwal-path=' . $guest->devdax,
		qw(--nvwal-size=2MB --nvwal-transport=rdma --create-slot),
		'--slot=' . $node->name);
	$node->offer_rdma;
	return $node;
}

1;
