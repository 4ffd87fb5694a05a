# A power cut in a drain keeps some of its blocks and not others.  refill and replay mend what is left.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::AtRisk qw(memory_cluster require_standbys reboot rows next_record make_hole);
use Nvwal::Test::Refill qw(from refill);
use Test::More;

my ($primary, $standby, $holed) = memory_cluster(qw(primary standby holed));
require_standbys($primary, 'FIRST 1', $standby, $holed);
$primary->sql('SELECT pg_switch_wal(); CHECKPOINT');

# Returns the place of the first record.  All of these lie in one page.
sub insert_row ($level)
{
	my $place = next_record($primary);

	$primary->sql("SET synchronous_commit = $level; INSERT INTO t VALUES (1)");
	return $place;
}

my $mendable = insert_row('remote_write');
$standby->catch_up_with($primary);
my $rows = rows($primary);
$standby->stop;
my $final = insert_row('local');
$holed->catch_up_with($primary);
reboot($primary, $holed);
make_hole($primary, $_) for $mendable, $final;
make_hole($holed, $mendable);
$standby->start;

my $result = refill($primary, from($standby, 'standby'), '--force');
is($result->{error}{message}, undef, 'refill fills one hole, in a page that has a sound record after another');
$primary->start;
is(rows($primary), $rows, 'and the primary has what the standby had');

# The stream fills this one's hole, and its own WAL then runs on past the fork.
$holed->start;
$primary->sql('SET synchronous_commit = local; INSERT INTO t VALUES (2), (3)');
$holed->wait_until("count(*) > $rows FROM t");
is(rows($holed), rows($primary), 'a standby with sound records after a hole leaves them at the fork');

done_testing();
