# nvwalctl rejoin after reboots have taken memory rings, and their folders.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::AtRisk qw(memory_cluster require_standbys freeze_at_risk thaw reboot may_lead rows next_record make_hole);
use Nvwal::Test::Ctl qw(ctl refusal_like);
use Nvwal::Test::Rejoin qw(rejoin);
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my ($one, $two, $three) = memory_cluster(qw(one two three));

sub outcome ($result) { return join ' ', @$result{qw(exit ring)}, grep { $result->{$_} } qw(rewind may_lead); }

# Test that the node starts, has what the primary has, and may then lead.
sub catches_up ($node, $primary, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->start;
	$primary->sql('SET synchronous_commit = local; INSERT INTO t VALUES (2)');
	$node->catch_up_with($primary);
	wait_until($node->name . ' may lead', sub { may_lead($node) });
	return is(rows($node), rows($primary), $name);
}

# The primary reboots, and a standby takes over.
{
	require_standbys($one, 'FIRST 2', $two, $three);
	my $rows = freeze_at_risk($one, $two, $three);
	reboot($one);
	thaw($two);
	$three->crash;
	$two->promote;
	is(rows($two), $rows, 'a promoted standby has every commit');

	refusal_like(rejoin($one, $two, '--nvwal-path=' . PostgreSQL::Test::Utils::tempdir() . '/ring'),
		qr/not on a memory file system/, 'rejoin refuses a place where the server could not start');
	is(outcome(rejoin($one, $two, '-n')), '0 lost', 'a dry run foresees that the old primary must not lead');
	is(outcome(rejoin($one, $two)), '0 lost', 'it rejoins without its ring or the folder of that');
	is(ctl('status', -D => $one->data_dir)->{verdict}, 'must_not_lead', '... and would start, but not lead');
	catches_up($one, $two, '... until it has caught up');

	ok(rejoin($three, $two)->{may_lead}, 'a standby that has kept its ring is not forbidden to lead');
	catches_up($three, $two, '... and follows');
}

# All reboot, and the standby that is promoted is behind the others.
{
	$one->configure(nvwal_drain_interval => '9s');
	require_standbys($two, 'ANY 1', $one, $three);
	$three->stop;
	$two->sql('INSERT INTO t VALUES (3); CHECKPOINT');
	$one->catch_up_with($two);
	freeze_at_risk($two, $one);
	reboot($one, $two, $three);

	$three->configure(synchronous_standby_names => '')->start;
	$three->promote;
	$one->start;
	$one->stop;

	for my $case ([ $two, 'lost', 'the old primary' ], [ $one, 'not_needed', 'a standby that has started since' ])
	{
		my ($node, $ring, $name) = @$case;

		is(outcome(rejoin($node, $three)), "0 $ring rewind", "$name is rewound");
		ok(!may_lead($node), '... and must not lead');
		catches_up($node, $three, '... until it has the history of the one that leads');
	}
	is($one->sql("SELECT current_setting('nvwal_drain_interval'), medium, path FROM pg_stat_nvwal"),
		"9s|memory|$ENV{NVWAL_SHM}/one/rings/ring", 'a rewound server keeps its own settings');
}

# All reboot, and the primary is told to lead although a standby has more on its disk.
{
	$one->configure(nvwal_drain_interval => '1ms')->reload;
	require_standbys($three, 'FIRST 2', $one, $two);
	my $rows = freeze_at_risk($three, $two);
	wait_until('the standby has drained', sub { rows($one) == $rows });
	reboot($one, $two, $three);

	ctl('discard', -D => $three->data_dir, '--force');
	$three->start;
	cmp_ok(rows($three), '<', $rows, 'the primary goes on without its last commit');
	my $result = rejoin($one, $three);
	ok($result->{rewind} && $result->{given_up_commits} > 0, 'the standby that has it is rewound, and says so');
	catches_up($one, $three, '... and follows');
}

# The power fails in a drain, and the disk keeps a later block but not an earlier one.
{
	require_standbys($three, 'FIRST 1', $one);
	$three->sql('CHECKPOINT');
	my $torn = next_record($three);
	$three->sql('INSERT INTO t VALUES (4)');
	$one->catch_up_with($three);
	$one->stop;
	$three->sql('SET synchronous_commit = local; INSERT INTO t SELECT generate_series(1, 10)');
	reboot($three);
	make_hole($three, $torn);

	$one->start;
	$one->promote;
	ok(!rejoin($three, $one)->{rewind}, 'a server whose WAL ends at a hole before the fork needs no rewind');
	catches_up($three, $one, '... and does not replay what it had beyond the fork, once the hole is filled');
}

done_testing();
