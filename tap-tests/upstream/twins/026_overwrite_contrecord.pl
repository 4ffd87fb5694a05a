# A standby that has the start of a record in its ring learns that the rest is lost.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Test::More;
use TornRecord;

my $primary = TornRecord::primary();
my $standby = Nvwal::Test::Node->standby('standby', $primary);
$standby->start;
TornRecord::crash_within_record($primary, $standby);

$primary->start;
$primary->sql("INSERT INTO t VALUES ('after')");
$primary->wait_for_replay_catchup($standby);
is(TornRecord::notes($standby), 'after before', 'the standby replays past the torn record');
ok($standby->log_contains(qr/successfully skipped missing contrecord/), 'as the primary tells it to');

$standby->promote;
$standby->sql("INSERT INTO t VALUES ('promoted')");
is(TornRecord::notes($standby), 'after before promoted', 'and can be promoted');

done_testing();
