# nvwalctl refill among three servers on memory rings: which sources are witnesses
# after a reboot, and when a standby may lead again.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::AtRisk qw(memory_cluster require_standbys freeze_at_risk thaw reboot settle may_lead rows);
use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Refill qw(from refill refuses copy_of);
use Test::More;

my ($primary, $one, $two) = memory_cluster(qw(primary one two));

sub said ($result) { return join ' ', map { tr/\n/ /r } $result->{messages}->@*; }
sub folder_of ($node, $below = '') { return from($node->data_dir . $below, $node->name); }

# ANY 1: only one standby has the last commit.
{
	require_standbys($primary, 'ANY 1', $one, $two);
	$two->stop;
	my $rows = freeze_at_risk($primary, $one);
	reboot($primary);
	thaw($one);
	$two->start;

	refuses($primary, [ from($two) ], qr/ANY 1.*Missing: "one"/, 'the standby that was behind is not enough');
	refuses($primary, [ from($one) ], qr/ANY 1.*Missing: "two"/, 'nor can the other know that it is');
	my $result = refill($primary, from($one), from($two));
	ok($result->{enough} && $result->{bytes} > 0, 'both are, and have WAL to give');
	like(said($result), qr/Only commits with synchronous_commit = remote_write depended on that/, '... of commits at remote_write');
	like(said($result), qr/can be started, and will lead on a new timeline/, '... although the folder of its ring has gone');
	$primary->start;
	is(rows($primary), $rows, 'the primary has every commit');
}

# FIRST 1: the first standby reboots with the primary, and the second a little later.
{
	require_standbys($primary, 'FIRST 1', $one, $two);
	freeze_at_risk($primary, $one, $two);
	reboot($primary, $one);
	settle($two);
	reboot($two);

	for my $below ('', '/pg_wal')
	{
		my $result = refuses($primary, [ folder_of($one, $below), folder_of($two, $below) ], qr/FIRST 1.*Missing: "one"/,
			"DIR$below is no witness if it was exposed and its ring has gone");
		is_deeply($result->{quorum}{seen}, ['two'], '... but is one if it was not');
	}
	refuses($one, [ folder_of($two) ], qr/only its primary has/, 'another standby cannot vouch for a rebooted one');

	$one->start;
	refuses($primary, [ from($one), folder_of($two) ], qr/Missing: "one"/, 'a start does not make it a witness');
	refuses($two, [ from($one) ], qr/could not get all the WAL.*has lost a ring/s, 'nor does a failover go on as if it were');
	$one->stop;
	refuses($primary, [ folder_of($one), folder_of($two) ], qr/Missing: "one"/, 'nor does a clean stop');
	refuses($one, [ folder_of($two) ], qr/only its primary has/, 'nor can the other standby vouch for it now');

	# It has inherited a setting that would make that standby enough for a primary.
	$one->configure(synchronous_standby_names => 'two');
	unlink $one->data_dir . '/standby.signal';
	refuses($one, [ folder_of($two) ], qr/Put its standby.signal back/, 'not even without standby.signal');
	$one->set_standby_mode;

	my $forced = refill($primary, folder_of($one), folder_of($two), '--force');
	ok(!$forced->{enough} && $forced->{bytes} > 0, 'with --force, the primary takes what there is');
	$primary->start;
	is(refill($one, from($primary), '-n')->{exit} . ' ' . may_lead($one), '0 0', 'a dry run lets no standby lead');
	ok(refill($one, from($primary))->{enough} && may_lead($one), 'the WAL of the running primary does');
	$_->start for $one, $two;
}

# A standby reboots, and is refilled before its first start.
{
	require_standbys($primary, 'ANY 1', $one, $two);
	$two->stop;
	my $rows = freeze_at_risk($primary, $one);
	reboot($one);
	thaw($primary);
	ok(refill($one, from($primary))->{enough} && may_lead($one), 'a standby that has not started since may lead after a refill');
	$one->configure(nvwal_drain_interval => '6s')->start;
	ok(may_lead($one), '... and after its start');

	# While its primary lives, it drains after half the interval.
	require_standbys($primary, 'ANY 1', $one);
	freeze_at_risk($primary, $one);
	my $end = ctl('status', -D => $one->data_dir)->{ring}{durable};
	thaw($primary, $one);
	my $result = refill($two, from($one));
	is($result->{exit} . ' ' . $primary->sql("SELECT '${\($result->{to} // '0/0')}'::pg_lsn >= '$end'"), '0 t',
		'refill waits until a running standby has drained its newest WAL');
}

# A standby without a ring confirms what only its kernel has.
{
	$two->configure(nvwal_path => '', nvwal_memory => 'off')->start;
	require_standbys($primary, 'FIRST 2', $one, $two);
	freeze_at_risk($primary, $one);
	reboot($primary, $one);

	ok(refill($primary, from($two), '-n')->{enough}, 'a standby without a ring is a witness while it keeps running');
	$two->restart;
	like(said(refuses($primary, [ from($two) ], qr/Missing: "one", "two"/, 'but not after a restart')), qr/it has no ring/,
		'... and refill says why');
	$two->stop;
	refuses($primary, [ folder_of($two) ], qr/Missing: "one", "two"/, 'nor is its directory');
	like(said(refill($primary, from(copy_of($two->data_dir . '/pg_wal'), 'two'), '-n')), qr/If it was not, and its machine has rebooted too/,
		'a folder that does not show its kind counts, with a caution');

	$one->start;
	$one->stop;
	is(refill($one, folder_of($two), '--force')->{exit} . ' ' . may_lead($one), '0 1', '--force lets a standby lead without a primary');
}

done_testing();
