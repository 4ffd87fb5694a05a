# A standby that wants RDMA and cannot have it says why, and never pretends.
# RDMA itself is tested in tap-tests/lab/.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Librpma qw(has_librpma);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

sub streams ($standby, $primary)
{
	$standby->wait_until("count(*) = 1 FROM pg_stat_nvwal_connections");
	$primary->wait_for_catchup($standby);
	return $standby->sql('SELECT transport, fallback_reason FROM pg_stat_nvwal_connections');
}

# With "rdma" the standby logs the reason and does not stream; with
# "prefer_rdma", which a reload brings in, it streams and shows the reason.
sub explains ($standby, $primary, $reason, $remedy, $name)
{
	my $offset = -s $standby->logfile;

	$standby->configure(nvwal_transport => 'rdma')->reload;
	$standby->wait_for_log(qr/FATAL: .*$reason.*\n(.*DETAIL: .*\n)?.*HINT: .*$remedy/, $offset);
	is($standby->sql('SELECT count(*) FROM pg_stat_nvwal_connections'),
		0, "$name: rdma does not stream");

	$standby->configure(nvwal_transport => 'prefer_rdma')->reload;
	return like(streams($standby, $primary), qr/^tcp\|.*$reason/, "$name: prefer_rdma falls back");
}

my $primary = Nvwal::Test::Node->primary('primary');
$primary->start;
my $standby = Nvwal::Test::Node->standby('standby', $primary);
$standby->start;
is(streams($standby, $primary), 'tcp|', 'the default is TCP');

explains($standby, $primary, 'nvwal_rdma_listen is not set', 'Set it', 'no offer');

# Loopback has no RDMA device, even on a machine that has one.
$primary->configure(nvwal_rdma_listen => '127.0.0.1')->restart;
explains($standby, $primary, 'could not find an RDMA device', 'rdma link', 'no device');

$primary->configure(nvwal_rdma_library => 'librpma', nvwal_rdma_traffic_class => 104)->restart;
my $obstacle = has_librpma() ? 'it cannot set a traffic class' : 'nvwal was built without it';
explains($standby, $primary, "could not use librpma: $obstacle", 'Choose', 'librpma insisted on');

{
	# The dynamic linker finds this before the real library, and cannot load it.
	local $ENV{LD_LIBRARY_PATH} = PostgreSQL::Test::Utils::tempdir();
	append_to_file("$ENV{LD_LIBRARY_PATH}/librdmacm.so.1", '');
	$primary->restart;
}
explains($standby, $primary, 'could not load the RDMA module.*librdmacm', 'Install', 'no library');

$standby->configure(nvwal_path => '')->restart;
explains($standby, $primary, 'without a ring', 'Set nvwal_path', 'no ring');

my $stock = Nvwal::Test::Node->stock('stock');
$stock->init(allows_streaming => 1);
$stock->start;
$standby = Nvwal::Test::Node->standby('of_stock', $stock);
$standby->start;
explains($standby, $stock, 'PostgreSQL without nvwal', 'Run nvwal there', 'stock primary');

for my $case (
	[ NVWAL_RDMA_ACCEPT => qr/must follow NVWAL_RDMA_OFFER/ ],
	[ 'NVWAL_RDMA_OFFER 0' => qr/protocol version of at least 1/ ])
{
	my (undef, undef, $stderr) = $primary->psql('postgres', $case->[0], replication => 'on');
	like($stderr, $case->[1], "$case->[0] is refused");
}

for my $ports ('', '0', '9-8', '7471-', '1-65536', '7471,7472')
{
	my (undef, undef, $stderr) =
	  $primary->psql('postgres', "ALTER SYSTEM SET nvwal_rdma_ports = '$ports'");
	like($stderr, qr/must be a port, or a range/, "ports \"$ports\" are refused");
}

done_testing();
