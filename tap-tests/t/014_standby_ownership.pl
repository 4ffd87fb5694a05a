# A standby guards its ring as a primary does: it holds acknowledged commits.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = Nvwal::Test::Node->primary('primary', Nvwal::Test::Node::no_drainer());
$primary->start;
my $standby = Nvwal::Test::Node->standby('standby', $primary, nvwal_size => '64MB');
my ($ring, $data) = ($standby->ring, $standby->data_dir);
$standby->start;
$primary->make_synchronous($standby);

# Or else it may be making a segment, under a name that cp would see vanish.
$primary->wait_for_replay_catchup($standby);
system_or_bail('cp', '-a', $data, "$data.snapshot");
unlink "$data.snapshot/postmaster.pid";
$primary->write_wal(20);

# A new stream leaves the ring at the start of a segment, with no WAL drained since.
my $offset = -s $standby->logfile;
$standby->configure(nvwal_transport => 'prefer_rdma')->reload;
$standby->wait_for_log(qr/falling back to TCP.*started streaming/s, $offset);
$primary->sql('CREATE TABLE t AS SELECT 1');
$standby->crash;
$primary->crash;

rename $ring, "$ring.away";
$standby->refuses_to_start(qr/there is no ring/, 'without its ring');
rename "$ring.away", $ring;

rename $standby->marker, "$data.marker";
$standby->refuses_to_start(qr/not shut down cleanly/, 'without its marker');
rename "$data.marker", $standby->marker;

rename $data, "$data.current";
rename "$data.snapshot", $data;
$standby->refuses_to_start(qr/does not continue the WAL/, 'from an older snapshot');
rmtree($data);
rename "$data.current", $data;

$standby->start;
$standby->promote;
is($standby->sql('TABLE t'), 1, 'with all in place, it has the last commit');

done_testing();
