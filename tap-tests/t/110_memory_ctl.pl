# What nvwalctl says and does about a memory ring, before and after a reboot.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::AtRisk qw(memory_cluster require_standbys freeze_at_risk thaw reboot settle may_lead rows);
use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint foretold);
use Nvwal::Test::Node;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $GONE = qr/memory ring .* has gone, and may have held acknowledged commits/;
my $FORBIDDEN = qr/may lack acknowledged commits.*has not caught up.*nvwalctl refill.*nvwalctl discard/s;

sub on ($node, $command, @options) { return ctl($command, -D => $node->data_dir, @options); }
sub said ($result) { return join ' ', map { tr/\n/ /r } $result->{messages}->@*; }

# The exit status, the verdict, and those of the flags that are set
sub summary ($status)
{
	return join ' ', @$status{qw(exit verdict)}, grep { $status->{$_} } qw(safe_to_copy exposed forgotten may_lead);
}

sub finding ($result, $name)
{
	my ($found) = grep { $_->{name} eq $name } $result->{findings}->@*;

	return join ' ', $result->{exit}, map { $_ // '' } @$found{qw(result message remedy)};
}

{
	my $top = "$ENV{NVWAL_SHM}/new";
	my @check = ('check', "$top/folder/ring", '--nvwal-memory');
	my $disk = PostgreSQL::Test::Utils::tempdir();
	my $fit = ctl(@check, '--nvwal-size=2MB');

	is("@$fit{qw(exit medium)}", '0 memory', 'check accepts a memory ring whose folder is missing');
	ok(!-e $top, '... and leaves no folder behind');
	like(finding($fit, 'flush'), qr/ok none/, '... says that nothing is flushed');
	like(finding($fit, 'logout'), qr/systemd/, '... and whether systemd would remove it');
	like(finding(ctl(@check, '--nvwal-size=16TB'), 'size'), qr/^1 problem .*does not fit.*remount/, 'one that does not fit is a problem');
	like(finding(ctl('check', "$disk/ring", '--nvwal-memory'), 'medium'), qr/^1 problem .*not on a memory file system.*tmpfs/,
		'so is one on a disk');
	like(finding(ctl('check', "$disk/folder/ring", '--nvwal-memory'), 'medium'), qr/^1 problem .*tmpfs/, '... or in a missing folder there');
	is_deeply([ grep { !/^[.]/ } slurp_dir($disk) ], [], '... where nothing is left either');
	append_to_file("$ENV{NVWAL_SHM}/empty", '');
	is(ctl('check', "$ENV{NVWAL_SHM}/empty", '--nvwal-memory', '--nvwal-size=2MB')->{medium}, 'memory', 'an empty file is memory too');
	command_fails_like([ 'nvwalctl', @check, '--nvwal-emulate' ], qr/exclude each other/, 'emulation is excluded');
}

my ($primary, $standby) = memory_cluster('primary', 'standby');
require_standbys($primary, 'FIRST 1', $standby);

# A crash
{
	my $rows = freeze_at_risk($primary, $standby);
	my $status = on($primary, 'status');

	is(summary($status) . " $status->{medium}", '0 running exposed may_lead memory', 'status shows a running memory ring');
	ok(wait_until('the window ages', sub { on($primary, 'status')->{at_risk_ms} > $status->{at_risk_ms} }), '... and its window');
	is(on($primary, 'inspect')->{ring}{at_risk_bytes}, $status->{at_risk_bytes}, 'so does inspect');
	ok(may_lead($standby), 'a running standby may lead');

	$_->crash for $primary, $standby;
	ok(may_lead($primary), 'so may a server that has crashed with its ring');
	is(summary(foretold($primary, 'ok', 'a crash')), '1 needs_ring exposed may_lead', '... which it needs');
	cmp_ok(on($standby, 'drain')->{bytes}, '>', 0, 'drain empties a memory ring');
	reboot($standby);
	is(summary(foretold($standby, 'ok', 'drained, then rebooted')), '0 safe safe_to_copy may_lead', '... after which a reboot costs nothing');
	is(rows($primary), $rows, 'no commit is lost');
}

# The standby reboots, and the primary a little later.
{
	freeze_at_risk($primary, $standby);
	reboot($standby);
	settle($primary);
	reboot($primary);

	my $before = fingerprint($primary->data_dir . '/pg_wal');
	my $discard = on($primary, 'discard', '--force');
	ok(!$discard->{may_lose_commits} && fingerprint($primary->data_dir . '/pg_wal') eq $before,
		'a server that was not exposed has nothing to discard');
	refusal_like(on($primary, 'inspect'), qr/goes with a reboot/, 'inspect says where its ring went');
	ok(may_lead($primary), 'it may lead');

	refusal_like(on($standby, $_), qr/$GONE.*Start it/, "$_ refuses a standby that was exposed") for qw(may-lead drain disable);
	ok(on($standby, 'discard', '-n')->{allow_leading}, 'discard says that it would let it lead');
	my $status = foretold($standby, 'ok', 'a rebooted standby');
	is(summary($status), '1 must_not_lead exposed forgotten', '... needs attention');
	is($status->{at_risk_bytes}, undef, '... and cannot know how much it lacks');
	is(summary(on($standby, 'status')), '1 must_not_lead forgotten', '... also once it runs');
	refusal_like(on($standby, 'may-lead'), $FORBIDDEN, 'may-lead gives the cause and the ways on');

	$standby->stop;
	is(summary(on($standby, 'status')), '1 must_not_lead safe_to_copy forgotten', 'a clean stop does not end that');
	$before = fingerprint($standby->data_dir . '/postgresql.conf');
	refusal_like(on($standby, 'disable'), qr/Stock PostgreSQL would let it lead/, 'disable does not get round it');
	is(fingerprint($standby->data_dir . '/postgresql.conf'), $before, '... and keeps the settings');
	unlink $standby->data_dir . '/standby.signal';
	like(on($standby, 'status')->{refusal}{message}, qr/may start only as a standby/, 'nor does removing standby.signal');
	$standby->set_standby_mode;
	$standby->start;

	$status = foretold($primary, 'ok', 'a reboot after the peer was lost');
	is(summary($status), '0 safe safe_to_copy may_lead', '... leaves the primary whole');
	like(said($status), qr/Nothing is lost/, '... and status says so');
	ok(wait_until('the standby may lead', sub { may_lead($standby) }), 'the standby may lead once it has caught up');
}

# Both reboot at once.
{
	require_standbys($primary, 'FIRST 1', $standby);
	freeze_at_risk($primary, $standby);
	reboot($primary, $standby);
	my $status = on($primary, 'status');
	is(summary($status), '2 refused exposed forgotten', 'a rebooted primary has forgotten');
	$primary->refuses_to_start(qr/(?=$GONE)\Q$status->{refusal}{message}\E/, '... and is refused as status foretells');
	refusal_like(on($primary, 'may-lead'), qr/$GONE.*nvwalctl rejoin.*nvwalctl refill/, 'may-lead names both ways on');
	like(said(on($primary, 'discard')), qr/remote_write of its last nvwal_drain_interval may be lost/, 'discard says what is at stake');
	ok(!may_lead($primary), '... and does nothing without --force');

	$standby->start;
	$standby->stop;
	my $plan = on($standby, 'discard');
	is("$plan->{exit} " . may_lead($standby), '1 0', 'nor for a standby that must not lead');
	ok($plan->{may_lose_commits} && $plan->{allow_leading}, '... for which commits are at stake too');
	is(on($standby, 'discard', '--force')->{exit} . ' ' . may_lead($standby), '0 1', 'with --force it may lead');
	$standby->configure(synchronous_standby_names => '')->start;
	$standby->promote;
	is($standby->stat_nvwal('timeline, forgotten'), '2|f', '... and does');
	$standby->stop;
}

# Settings that a start refuses
reboot($standby);
$standby->configure(nvwal_emulate => 'on');
foretold($standby, qr/nvwal_memory and nvwal_emulate exclude each other/, 'memory with emulation');
$standby->configure(nvwal_emulate => 'off', max_worker_processes => 1);
foretold($standby, qr/needs a background worker slot/, 'no slot for the drainer');
$standby->configure(max_logical_replication_workers => 0);
foretold($standby, 'ok', 'a slot that the launcher leaves');
$standby->stop;
$standby->configure(nvwal_path => 'ring');
foretold($standby, qr/not on a memory file system/, 'a ring on a disk');

my %removed = map { $_->{name} => 1 } on($standby, 'disable')->{settings}->@*;
ok($removed{nvwal_memory} && $removed{nvwal_drain_interval}, 'disable removes the settings of a memory ring');
command_like([ "$ENV{NVWAL_STOCK}/bin/postgres", -C => 'synchronous_commit', -D => $standby->data_dir ], qr/remote_write/,
	'... and stock PostgreSQL takes the rest');

# A WAL-only replica's folder, with the marker that a reboot leaves there
for my $case ([ yes => '1 forgotten exposed forgotten' ], [ no => '0 safe safe_to_copy' ])
{
	my $folder = PostgreSQL::Test::Utils::tempdir();

	append_to_file("$folder/nvwal_marker", slurp_file($primary->marker) =~ s/EXPOSED: yes/EXPOSED: $case->[0]/r);
	is(summary(ctl('status', -D => $folder)), $case->[1], "a folder whose ring has gone, exposed: $case->[0]");
}

done_testing();
