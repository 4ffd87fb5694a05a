# Three synchronous nodes under Patroni, with the examples for memory rings.  The
# reboot of any one loses no acknowledged commit, and needs no operator.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Lab::Local;
use Nvwal::Lab::Patroni;
use Nvwal::Test::Node;
use Nvwal::Test::Patroni qw(has_own_ring_and_commits settled_leader start_etcd);
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $WAITS = qr/Patroni starts when this node has caught up/;

# etcd and the clients are on a host that stays up.
my $outside = Nvwal::Lab::Local->new('clients');
my $etcd = start_etcd($outside);
my @nodes = map { Nvwal::Lab::Patroni->new($_, $etcd, memory => 1) } qw(delta epsilon zeta);
my (@loads, %log_start);

sub others ($node)
{
	return grep { $_ != $node } @nodes;
}

sub start_load ($leader)
{
	my $load = $leader->start_load(from => $outside, clients => 2, row_bytes => 16);

	$load->wait_for_commits(300);
	return $load;
}

sub start ($node)
{
	$log_start{ $node->name } = -s $node->logfile;
	return $node->start;
}

sub log_since_start ($node) { return slurp_file($node->logfile, $log_start{ $node->name }); }

sub wait_until_held_back ($node)
{
	return wait_until($node->name . ' waits for a leader', sub { log_since_start($node) =~ $WAITS });
}

# Returns the leader.
sub all_is_well (@rebooted)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $leader = settled_leader(@nodes);

	for my $node (@rebooted)
	{
		like(log_since_start($node), $WAITS, $node->name . ' had forgotten');
		is($node->stat_nvwal('may_lead, forgotten'), 't|f', 'has caught up');
		unlike(log_since_start($node), qr/replica has been created/, 'and was not copied again');
	}
	has_own_ring_and_commits($_, $leader, @loads) for @nodes;
	return $leader;
}

# This WAL is on the leader's disk, and these replicas never get it.
sub commit_without ($leader, @replicas)
{
	$leader->stop_sender($leader->connection_to($_)->{pid}) for @replicas;
	$leader->sql('SET synchronous_commit = local; INSERT INTO unreplicated DEFAULT VALUES; CHECKPOINT');
	return;
}

# None may see another go, or it would drain.
sub lose_memory_at_once (@victims)
{
	kill STOP => map { ($_, Nvwal::Test::Node::children_of($_)) } map { $_->postmaster_pid } @victims;
	$_->lose_memory for @victims;
	return;
}

sub was_rewound ($node)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	like(log_since_start($node), qr/rewinding from last common checkpoint/, $node->name . ' has been rewound');
	is($node->sql('SELECT count(*) FROM unreplicated'), 0, 'and lacks what the leader never got');
	return;
}

my @service_types = map { slurp_file($_) =~ /^Type=(.*)/mg } '/lib/systemd/system/patroni.service',
  'tools/examples/patroni/drop-in-memory.conf';
is($service_types[-1], 'simple', "systemd does not wait for Patroni, and so does not end a node's wait for a leader");

note 'Bootstrap';

# With so long an interval, a reboot really takes acknowledged commits with it.
$_->configure(nvwal_drain_interval => '10s') for @nodes;
start($nodes[0]);
settled_leader($nodes[0]);
start($_) for others($nodes[0]);
my $leader = all_is_well();
is($_->stat_nvwal("medium, current_setting('synchronous_commit')"),
	'memory|remote_write', $_->name . ' has the settings of the example')
  for @nodes;
$leader->sql('CREATE TABLE unreplicated ()');

note 'A replica reboots';
my ($replica) = others($leader);
push @loads, start_load($leader);
my $forgotten = $replica->lose_memory;
start($replica);
settled_leader(@nodes);
$loads[-1]->signal('ALRM');
is(all_is_well($replica)->name, $leader->name, 'the leader stays');

note 'The leader reboots, and is back while it still has the lock';
my $old = $leader;
push @loads, start_load($old);
$forgotten += $old->lose_memory;
my $service = start($old);
wait_until_held_back($old);
is($replica->roles->{ $old->name }, 'leader', 'it has the lock');
$service->signal('TERM');
is($service->result->{status}, 0, 'its service can be stopped while it waits');
start($old);
$leader = all_is_well($old);
isnt($leader->name, $old->name, 'a replica has taken over');
cmp_ok($forgotten, '>', 0, 'these reboots have taken WAL that was on no disk of that node');

note 'The leader loses its replicas, drains, reboots, and is back after the failover';
$old = $leader;
push @loads, start_load($old);
commit_without($old, others($old));
wait_until('it has drained', sub { !$old->is_exposed });
$old->lose_memory;
settled_leader(others($old));
start($old);
$leader = all_is_well();
unlike(log_since_start($old), $WAITS, 'it has forgotten nothing, so Patroni starts at once');
was_rewound($old);

note 'The leader and a replica forget, both with WAL beyond the fork, and are back after the failover';
$old = $leader;
($replica, my $heir) = others($old);
push @loads, start_load($old);
commit_without($old, $heir);
$replica->catch_up_with($old);
$replica->sql('CHECKPOINT');

# The load waits for the heir, so it would not renew an exposure that has lapsed.
$old->start_sql('INSERT INTO unreplicated DEFAULT VALUES');
wait_until('both are exposed', sub { $old->is_exposed && $replica->is_exposed });
lose_memory_at_once($old, $replica);
settled_leader($heir);
start($_) for $old, $replica;
$leader = all_is_well($old, $replica);
is($leader->name, $heir->name, 'the other replica leads');
was_rewound($_) for $old, $replica;

note 'All reboot at once';
my $load = start_load($leader);
lose_memory_at_once(@nodes);
start($_) for @nodes;
wait_until_held_back($_) for @nodes;
wait_until('the lock expires', sub { $leader->patronictl('list') !~ /Leader/ });
unlike(log_since_start($_), qr/starting PostgreSQL/, $_->name . ' starts no server') for @nodes;
is_deeply([ grep { !-e $_->data_dir . '/standby.signal' } @nodes ], [$leader],
	'the operator can tell which one led');
$leader->discard_ring;
is(all_is_well(others($leader))->name, $leader->name, 'told to go on, it leads');
is_deeply([ sort $load->held_by($_) ], [ sort $load->held_by($leader) ], $_->name . ' has the same last commits')
  for others($leader);

done_testing();
