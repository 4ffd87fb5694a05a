# nvwalctl refill: a primary loses its ring under load, and leads again with
# every acknowledged commit.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Nvwal::Test::Refill qw(small_primary from refill refuses state_of lose_ring);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = small_primary('primary');
$primary->sql('CREATE ROLE replicator LOGIN REPLICATION');
my $beta = Nvwal::Test::Node->standby('beta', $primary);
my $stock = Nvwal::Test::Node->stock('gamma');
$stock->init_from_backup($primary, 'beta', has_streaming => 1);
system_or_bail('sed', '-i', '/^nvwal_/d', $stock->data_dir . '/postgresql.conf');

# On this standby, the role may make replication connections and no others.
my $hba = $beta->data_dir . '/pg_hba.conf';
my $rules = slurp_file($hba);
unlink $hba;
append_to_file($hba, "local all replicator reject\n$rules");
my $as_replicator = $beta->connstr . ' user=replicator';

$_->start for $beta, $stock;
$primary->configure(synchronous_standby_names => 'ANY 1 (beta, gamma)')->reload;
$primary->wait_until("count(*) = 2 FROM pg_stat_replication WHERE sync_state = 'quorum'");
$primary->sql('CHECKPOINT');

my $load = $primary->start_load(row_bytes => 1000);
$load->wait_for_commits(1500);
$primary->sql('INSERT INTO t VALUES (1)');
lose_ring($primary);
$primary->refuses_to_start(qr/there is no ring/, 'without its ring, the primary does not start');

my $result = refuses($primary, [ from($beta) ], qr/2 of those standbys.*Missing: "gamma".*--force/,
	'one of two standbys is not enough');
is_deeply($result->{quorum}, { needed => 2, seen => ['beta'], missing => ['gamma'] }, 'JSON says who is missing');
refuses($primary, [ from($as_replicator), from($stock) ], qr/Missing: "beta".*--name/,
	'a role that may not see the name is told to give it');

my @sources = (from($as_replicator, 'beta'), from($stock));
my $before = state_of($primary);
my $plan = refill($primary, @sources, '--dry-run');
is("@$plan{qw(exit dry_run role ring enough new_timeline may_corrupt)}", '0 1 primary lost 1 1 0',
	'a dry run gives the plan');
cmp_ok($plan->{bytes}, '>', 0, 'which adds WAL');
is(join(' ', map { "@$_{qw(kind name timeline complete)}" } @{ $plan->{sources} }),
	'server beta 1 1 server gamma 1 1', 'from an nvwal standby and a stock one');
is(state_of($primary), $before, 'and changes nothing');

command_checks_all([ 'nvwalctl', 'refill', -D => $primary->data_dir, @sources ], 0,
	[ qr/That is enough/, qr/synchronous_commit = local/, qr/Added $plan->{bytes} bytes .* to $plan->{to}/, qr/new timeline/ ],
	[qr/comparing WAL.*writing WAL/s], 'refill does as planned, and shows progress');
$result = refill($primary, @sources);
is("@$result{qw(exit bytes new_timeline)}", '0 0 1', 'a second run has nothing to add');

$primary->start;
is_deeply([ $load->lost_by($primary) ], [], 'the primary has every acknowledged commit');
is($primary->stat_nvwal('timeline'), 2, 'on a new timeline');
$primary->sql('INSERT INTO t VALUES (2)');
for my $standby ($beta, $stock)
{
	$primary->wait_for_catchup($standby);
	is($standby->sql('SELECT count(*) FROM t'), 2, $standby->name . ' follows it');
}

# After a restart, a standby sends only what it has replayed.
$stock->stop;
$primary->configure(synchronous_standby_names => 'beta')->reload;
$primary->wait_until("count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'");
$beta->configure(recovery_min_apply_delay => '1h')->restart;
$primary->sql("INSERT INTO t VALUES ($_)") for 3 .. 5;
lose_ring($primary);
ok(refill($primary, from($beta), '--dry-run')->{enough}, 'a standby whose replay lags sends all that it has received');

$beta->restart;
$result = refuses($primary, [ from($beta) ], qr/Missing: "beta"/, 'but not after a restart');
like($result->{sources}[0]{reason}, qr/let its replay finish/, 'and the reason is given');
refuses($primary, [ from($as_replicator, 'beta') ], qr/Missing: "beta"/, 'nor does it count if we cannot ask');

$beta->configure(recovery_min_apply_delay => 0)->reload;
is(refill($primary, from($beta))->{exit}, 0, 'it counts once it has replayed everything');
$primary->start;
is($primary->sql('SELECT count(*) FROM t'), 5, 'and no commit is lost');

done_testing();
