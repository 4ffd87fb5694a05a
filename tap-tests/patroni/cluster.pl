# Three synchronous nodes under Patroni, with the example configuration, through
# each change of role.  No acknowledged commit is lost.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Lab::Local;
use Nvwal::Wait qw(wait_until);
use Nvwal::Lab::Patroni;
use Nvwal::Test::Patroni qw(has_own_ring_and_commits settled_leader start_etcd);
use PostgreSQL::Test::Utils;
use Test::More;

# etcd and the clients are on a host that stays up.
my $outside = Nvwal::Lab::Local->new('outside');
my $etcd = start_etcd($outside);
my @nodes = map { Nvwal::Lab::Patroni->new($_, $etcd) } qw(alpha beta gamma);
my ($alpha, $beta, $gamma) = @nodes;
my @loads;

sub start_load ($leader)
{
	push @loads, $leader->start_load(from => $outside, row_bytes => 2000);

	# More than a lap of the ring
	$loads[-1]->wait_for_commits(2500);
	return;
}

sub has_own_ring_and_every_commit ($node, $leader)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return has_own_ring_and_commits($node, $leader, @loads);
}

note 'Bootstrap';
$alpha->start;
settled_leader($alpha);
$_->start for $beta, $gamma;
is(settled_leader(@nodes)->name, 'alpha', 'the first node leads');
is($_->times_cloned, 1, 'nvwal-basebackup made ' . $_->name) for $beta, $gamma;
has_own_ring_and_every_commit($_, $alpha) for @nodes;

note 'Switchover under load';
start_load($alpha);
like($alpha->patronictl(qw(switchover main --candidate=beta --force)),
	qr/Successfully switched over/, 'patronictl switches over');
is(settled_leader(@nodes)->name, 'beta', 'the candidate leads');
has_own_ring_and_every_commit($_, $beta) for @nodes;

note 'The leader is killed under load';
$beta->sql('CREATE TABLE unreplicated ()');
start_load($beta);

# With the walsenders stopped, a commit that did not wait for them would be lost.
$beta->stop_sender($_) for split /\n/, $beta->sql('SELECT pid FROM pg_stat_replication');
$beta->sql('SET synchronous_commit = local; INSERT INTO unreplicated DEFAULT VALUES');
$beta->host->power_cut;
ok(-e $beta->marker, 'its directory still needs its ring');

my $leader = settled_leader($alpha, $gamma);
has_own_ring_and_every_commit($_, $leader) for $alpha, $gamma;

note 'It rejoins';
my $offset = -s $beta->logfile;
$beta->host->boot;
$beta->start;
is(settled_leader(@nodes)->name, $leader->name, 'the new leader stays');
like(slurp_file($beta->logfile, $offset),
	qr/pg_rewind exit code=0.*rewinding from last common checkpoint/s,
	'pg_rewind has rewound the old one');
is($beta->times_cloned, 1, 'which was not copied again');
has_own_ring_and_every_commit($beta, $leader);
is($beta->sql('SELECT count(*) FROM unreplicated'), 0, 'but not what only it had');

note 'reinit over an old ring';
like($leader->patronictl(qw(reinit main beta --force)), qr/Success/, 'patronictl starts it');
wait_until('beta is copied again', sub { $beta->times_cloned == 2 });
settled_leader(@nodes);
has_own_ring_and_every_commit($beta, $leader);

note 'The rebuilt node can lead';
start_load($leader);
$leader->patronictl(qw(switchover main --candidate=beta --force));
is(settled_leader(@nodes)->name, 'beta', 'it does');
has_own_ring_and_every_commit($_, $beta) for @nodes;

# The machine comes back without its ring, and the operator takes the documented step.
sub comes_back_without_ring ($node, @others)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $clones = $node->times_cloned;

	$node->host->power_cut;
	unlink $node->ring or die "could not remove the ring: $!";
	my $heir = settled_leader(@others);
	my $start = -s $node->logfile;

	$node->host->boot;
	$node->start;
	wait_until('the server refuses to start',
		sub { slurp_file($node->logfile, $start) =~ /there is no ring at/ });
	$start = -s $node->logfile;
	$node->discard_ring;

	is(settled_leader(@others, $node)->name, $heir->name, 'it is back, as a replica');
	is($node->times_cloned, $clones, 'without having been copied again');
	has_own_ring_and_every_commit($_, $heir) for @nodes;
	return ($heir, slurp_file($node->logfile, $start));
}

sub others ($node)
{
	return grep { $_ != $node } @nodes;
}

note 'The leader loses its ring, and its pg_wal ends before the fork';
start_load($beta);
($leader, my $log) = comes_back_without_ring($beta, others($beta));
unlike($log, qr/rewinding from last common checkpoint/, 'it has needed no rewind');

note 'The leader loses its ring, and its pg_wal ends beyond the fork';
my $old = $leader;
start_load($old);
$old->stop_sender($_) for split /\n/, $old->sql('SELECT pid FROM pg_stat_replication');
$old->sql('SET synchronous_commit = local; INSERT INTO unreplicated DEFAULT VALUES; CHECKPOINT');
($leader, $log) = comes_back_without_ring($old, others($old));
like($log, qr/rewinding from last common checkpoint/, 'it has been rewound');
is($old->sql('SELECT count(*) FROM unreplicated'), 0, 'and lacks what only it had');

note 'A replica loses its ring';
my ($replica) = others($leader);
$leader->commit_wal(1, 'on');
comes_back_without_ring($replica, others($replica));
ok(wait_until('it has caught up', sub { !-e $replica->data_dir . '/pg_wal/nvwal_forgotten' }),
	'it may lead again');

note 'It loses it again, and rejoin takes the place of discard';
my $clones = $replica->times_cloned;
$replica->host->power_cut;
unlink $replica->ring or die "could not remove the ring: $!";
$replica->host->boot;
$leader->wait_until('count(*) = 1 FROM pg_replication_slots WHERE active');
$replica->host->output(
	[
		qw(nvwalctl rejoin -D), $replica->data_dir,
		'--from=' . $leader->connstr,
		'--primary-conninfo=' . $leader->connstr . ' user=replicator application_name=' . $replica->name
	]);
$replica->start;
settled_leader(@nodes);
is($replica->times_cloned, $clones, 'Patroni takes it as it is');
has_own_ring_and_every_commit($replica, $leader);

done_testing();
