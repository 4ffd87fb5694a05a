# kill -9 of a synchronous standby and its primary, then promotion, loses nothing.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = Nvwal::Test::Node->primary('node0');
$primary->start;

for my $round (1 .. 4)
{
	my $standby = Nvwal::Test::Node->standby("node$round", $primary,
		synchronous_standby_names => '');
	$standby->start;
	$primary->make_synchronous($standby);

	my $load = $primary->start_load(row_bytes => $round % 2 ? 6000 : 32);
	$load->wait_for_commits(500 + int rand 500);

	# Once it comes back, the standby is sent WAL that it has already acknowledged.
	$standby->crash;
	$standby->start;
	$load->wait_for_commits(1500 + int rand 500);

	$standby->crash;
	$primary->crash;
	$standby->start;
	$standby->promote;
	is_deeply([ $load->lost_by($standby) ], [],
		"round $round: none of " . $load->acknowledged . ' commits is lost');
	$primary = $standby;
}

done_testing();
