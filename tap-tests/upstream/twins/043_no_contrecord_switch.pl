# A standby follows a promotion that leaves the start of a record behind in both rings.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Test::More;
use TornRecord;

my $primary = TornRecord::primary();
my ($promoted, $follower) = map { Nvwal::Test::Node->standby($_, $primary) } qw(promoted follower);
$_->start for $promoted, $follower;
TornRecord::crash_within_record($primary, $promoted, $follower);
my $received = $follower->lsn('receive');

$promoted->promote;
$promoted->sql("INSERT INTO t VALUES ('after')");
is($promoted->stat_nvwal("timeline, durable < '$received'"),
	'2|t', 'the new timeline starts below what the follower has received');

$follower->enable_streaming($promoted);
$follower->reload;
$promoted->wait_for_replay_catchup($follower);
is(TornRecord::notes($follower), 'after before', 'the follower goes back and follows it');

$promoted->sql("SELECT pg_switch_wal(); INSERT INTO t VALUES ('switched')");
$promoted->wait_for_replay_catchup($follower);
is(TornRecord::notes($follower), 'after before switched', 'past the end of the torn record');

done_testing();
