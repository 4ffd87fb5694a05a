# No synchronous commit waits for a walsender's lost wake-up.
#
# Status messages and keepalives are as good as off, so nothing rescues a commit
# whose wake-up was lost until the next standby snapshot, up to 15 seconds later.
# The limit below tells that from a busy machine; it says nothing about speed.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $seconds = 60;
my $stalled_ms = 3000;

my $primary = Nvwal::Test::Node->primary(
	'primary',
	nvwal_size => '256MB',
	wal_sender_timeout => 0,
	autovacuum => 'off');
$primary->start;
$primary->sql('CREATE TABLE t (n int)');

my $standby = Nvwal::Test::Node->standby(
	'standby', $primary,
	nvwal_size => '256MB',
	wal_receiver_timeout => 0,
	wal_receiver_status_interval => '1h',
	recovery_min_apply_delay => '1h');
$standby->start;
$primary->wait_for_standby($standby);
$primary->sql('CHECKPOINT');

$primary->pgbench(
	"--no-vacuum --protocol=prepared --time=$seconds --latency-limit=$stalled_ms",
	0,
	[qr{above the $stalled_ms\.0 ms latency limit: 0/[1-9]\d{3,}}],
	[qr/^$/],
	'a minute of synchronous commits from one client',
	{ insert => 'INSERT INTO t VALUES (1)' });

done_testing();
