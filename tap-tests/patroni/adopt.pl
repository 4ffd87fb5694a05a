# A Patroni cluster on stock PostgreSQL moves to nvwal one node at a time, under load,
# as in docs/patroni.md.  It has Debian's layout, and gets memory rings.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Lab::Local;
use Nvwal::Lab::Patroni;
use Nvwal::Test::Patroni qw(has_own_ring_and_commits settled_leader start_etcd);
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $outside = Nvwal::Lab::Local->new('elsewhere');
my $etcd = start_etcd($outside);
my @nodes = map { Nvwal::Lab::Patroni->new($_, $etcd, stock => 1, memory => 1) } qw(eta theta);
my ($eta, $theta) = @nodes;
my (@loads, %service);

sub start_load ($leader)
{
	push @loads, $leader->start_load(from => $outside, clients => 1, row_bytes => 16);
	return $loads[-1]->wait_for_commits(300);
}

sub move ($node)
{
	$service{ $node->name }->signal('TERM');
	$service{ $node->name }->result;
	$node->adopt->start;
	return settled_leader(@nodes);
}

$service{eta} = $eta->start;
settled_leader($eta);
unlink $eta->data_dir . '/postgresql.conf' or die "could not remove initdb's configuration: $!";
$service{theta} = $theta->start;
settled_leader(@nodes);
is($_->sql("SELECT count(*) FROM pg_settings WHERE name LIKE 'nvwal%'"), 0, $_->name . ' runs stock PostgreSQL') for @nodes;

note 'The replica moves, takes over, and the old leader moves';
start_load($eta);
is(move($theta)->name, 'eta', 'a node with a ring is the synchronous standby of a stock leader');
$eta->patronictl(qw(switchover main --candidate=theta --force));
is(settled_leader(@nodes)->name, 'theta', 'and then leads the stock node');
start_load($theta);
move($eta);
$loads[-1]->signal('ALRM');
has_own_ring_and_commits($_, $theta, @loads) for @nodes;

note 'The replica is built again';
$theta->patronictl(qw(reinit main eta --force));
wait_until('nvwal-basebackup has copied it', sub { $eta->times_cloned });
settled_leader(@nodes);
has_own_ring_and_commits($eta, $theta, @loads);

note 'The leader reboots, with WAL that the replica never got';
start_load($theta);
$theta->stop_sender($theta->connection_to($eta)->{pid});
$theta->sql('SET synchronous_commit = local; CREATE TABLE unreplicated ()');
ok($theta->is_exposed, 'it is exposed');
$theta->lose_memory;
$theta->start;
is(settled_leader(@nodes)->name, 'eta', 'the replica takes over');
like($theta->log_content, qr/Rewound to .*this node may lead again/s, 'the old leader is rewound, and catches up, by itself');
has_own_ring_and_commits($_, $eta, @loads) for @nodes;

done_testing();
