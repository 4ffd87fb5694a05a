# nvwalctl discard, which the server's refusals name as the way on.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use Nvwal::Test::Ctl qw(ctl fingerprint);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

program_help_ok('nvwalctl');
program_version_ok('nvwalctl');
program_options_handling_ok('nvwalctl');

my $node = Nvwal::Test::Node->primary('primary', Nvwal::Test::Node::no_drainer());
my @directory = ('nvwalctl', 'discard', -D => $node->data_dir);
my @ring = ('nvwalctl', 'discard', '--nvwal-path=' . $node->ring);

sub crash_with_commit_in_ring ()
{
	$node->sql('INSERT INTO t VALUES (2)');
	return $node->crash;
}

sub starts_without_it ($name)
{
	$node->start;
	return is($node->sql('TABLE t'), 1, "$name: the server starts from pg_wal alone");
}

sub discard_copy ($state)
{
	my $copy = $node->data_dir . ".$state";

	system_or_bail('cp', '-a', $node->data_dir, $copy);
	unlink "$copy/postmaster.pid";
	return command_like([ 'nvwalctl', 'discard', '--force', -D => $copy ],
		qr/left alone.*Discarded/s, "a copy gives up its marker, but not the ring of the $state original");
}

$node->start;
$node->sql('CREATE TABLE t AS SELECT 1 AS n; CHECKPOINT');
command_fails_like([ @directory, '--force' ], qr/is running/, 'not under a running server');
command_fails_like([ @ring, '--force' ], qr/in use/, 'nor a ring that is held');
discard_copy('running');

crash_with_commit_in_ring();
command_checks_all(\@directory, 1, [qr/holds [1-9]\d* bytes of undrained WAL.*will be lost.*new timeline/s],
	[qr/--force/], 'without --force it only says what is at stake');
ok(-e $node->marker, 'and changes nothing');

my $before = fingerprint($node->marker, $node->ring);
my $plan = ctl('discard', '--force', '--dry-run', -D => $node->data_dir);
is("@$plan{qw(exit remove_marker blank_ring may_lose_commits)}", '0 1 1 1', 'a dry run gives the plan');
is(fingerprint($node->marker, $node->ring), $before, 'and overrides --force');
{
	local $ENV{PGDATA} = $node->data_dir;
	command_fails_like([ 'nvwalctl', 'discard', '--force' ], qr/neither/, 'PGDATA does not choose what to discard');
}

discard_copy('crashed');
command_like([ @directory, '--force' ], qr/holds [1-9].*Discarded/s, 'with --force it discards');
starts_without_it('discarded ring');

crash_with_commit_in_ring();
unlink $node->ring;
command_like([ @directory, '--force' ], qr/is missing/, 'a lost ring');
starts_without_it('lost ring');

crash_with_commit_in_ring();
unlink $node->marker;
command_ok([ @ring, '--force' ], 'a ring alone');
starts_without_it('orphaned ring');

my $timeline = $node->stat_nvwal('timeline');
crash_with_commit_in_ring();
unlink $node->marker;
command_ok([ @directory, $ring[-1], '--force' ], 'a ring and its directory, with no marker');
starts_without_it('no marker');
is($node->stat_nvwal('timeline'), $timeline + 1, 'and not on the same timeline');

copy($node->ring, $node->ring . '.other');
$node->restart;
crash_with_commit_in_ring();
rename $node->ring . '.other', $node->ring;
command_like([ @directory, '--force' ], qr/not the one.*left alone/, "someone else's ring is spared");
$node->refuses_to_start(qr/not shut down cleanly/, 'and is still refused');

command_ok([ @ring, '--force' ], 'until it is discarded by name');

# One standby stops before the commit that is lost, and one gets it.
$node->start;
my ($before_fork, $past_fork) = map { Nvwal::Test::Node->standby($_, $node) } qw(before_fork past_fork);
$_->configure(wal_retrieve_retry_interval => '100ms')->start for $before_fork, $past_fork;
$node->sql('CHECKPOINT');
$node->wait_for_catchup($before_fork);
$before_fork->stop;
$timeline = $node->stat_nvwal('timeline');
$node->sql('INSERT INTO t VALUES (2)');
$node->wait_for_catchup($past_fork);
$node->crash;
unlink $node->ring;

my $marker = slurp_file($node->marker);
for my $case ([ 1, 'of version 1', $marker =~ s/MARKER 2/MARKER 1/r ], [ 1, 'that is damaged', "NVWAL\n" ], [ 0, 'of version 2', $marker ])
{
	my ($may_corrupt, $kind, $text) = @$case;

	unlink $node->marker;
	append_to_file($node->marker, $text);
	$plan = ctl('discard', '--dry-run', -D => $node->data_dir);
	is($plan->{may_corrupt} . grep({ /corrupt/ } @{ $plan->{messages} }), $may_corrupt x 2,
		"a marker $kind " . ($may_corrupt ? 'brings a' : 'brings no') . ' warning of corruption');
}

command_ok([ @directory, '--force' ], 'a primary with standbys discards its ring');
starts_without_it('primary with standbys');
is($node->stat_nvwal('timeline'), $timeline + 1, 'on a new timeline');
$node->sql('INSERT INTO t VALUES (3)');
$before_fork->start;
$node->wait_for_catchup($before_fork);
is($before_fork->sql('TABLE t'), "1\n3", 'a standby that had not passed the fork follows');
$past_fork->wait_for_log(qr/forked off current database system timeline/);
is($past_fork->sql('TABLE t'), "1\n2", 'and one that had keeps its commit, and mixes no other history in');

command_fails_like(
	[ 'nvwalctl', 'discard', '--force', '--nvwal-path=' . $node->data_dir . '/PG_VERSION' ],
	qr/is not a ring/, 'a file that is no ring is never touched');

done_testing();
