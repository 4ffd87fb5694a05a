# The example queries and alerts, end to end: the exporter reads real servers, and
# promtool evaluates the alerts on what it has read.

use v5.36;
use warnings FATAL => 'all';

use HTTP::Tiny;
use JSON::PP qw(encode_json);
use Nvwal::Lab::Local;
use Nvwal::Wait qw(wait_until);
use Nvwal::Test::AtRisk qw(memory_cluster require_standbys freeze_at_risk thaw reboot);
use Nvwal::Test::Node;
use Nvwal::Test::Sysfs;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $EXAMPLE = "$ENV{HOME}/tools/examples/prometheus";
my $scratch = PostgreSQL::Test::Utils::tempdir;
my $exporters = Nvwal::Lab::Local->new('exporters');

# Returns a function that gives the node's nvwal metrics, by name.
sub start_exporter ($node)
{
	my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
	my $http = HTTP::Tiny->new(proxy => undef, http_proxy => undef);

	$exporters->start(
		[
			'env', 'DATA_SOURCE_NAME=' . $node->connstr . ' user=watcher dbname=postgres',
			'prometheus-postgres-exporter', "--web.listen-address=$address",
			"--extend.query-path=$EXAMPLE/queries.yml"
		]);
	return sub {
		my $text = wait_until('the exporter answers',
			sub { my $r = $http->get("http://$address/metrics"); $r->{success} && $r->{content} });
		my %metrics = $text =~ /^(pg_nvwal\w+)\S* (\S+)$/mg;
		$_ += 0 for values %metrics;
		return \%metrics;
	};
}

# Test which alerts fire once the metrics have stayed so for some minutes, with
# the count of waits rising by $waits in each.
sub alerts_are ($metrics, $minutes, $waits, $expected, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $file = "$scratch/alerts.yml";
	my @series = map {
		{   series => $_ . '{instance="db"}',
			values => "$metrics->{$_}+" . (/_total$/ ? $waits : 0) . "x$minutes"
		}
	} keys %$metrics;
	my %query = (
		expr => 'count by (alertname) (ALERTS{alertstate="firing"})',
		eval_time => "${minutes}m",
		exp_samples => [ map { { labels => qq{{alertname="$_"}}, value => 1 } } @$expected ]);

	unlink $file;
	append_to_file(
		$file,
		encode_json(
			{   rule_files => ["$EXAMPLE/alerts.yml"],
				tests => [
					{ interval => '1m', input_series => \@series, promql_expr_test => [ \%query ] }
				]
			}));
	return command_ok([ qw(promtool test rules), $file ], $name);
}

command_like([ qw(promtool check rules), "$EXAMPLE/alerts.yml" ],
	qr/12 rules found/, 'the alerts are valid');

my $primary = Nvwal::Test::Node->primary(
	'primary', Nvwal::Test::Node::no_drainer(),
	nvwal_path => 'ring',
	nvwal_size => '4MB',
	nvwal_emulate => 'off');
$primary->start;
$primary->sql('CREATE ROLE watcher LOGIN; CHECKPOINT');
my $scrape_file = start_exporter($primary);
alerts_are($scrape_file->(), 30, 0, ['NvwalOrdinaryFile'], 'a ring in an ordinary file raises an alert');

# There is no persistent memory here, so from now on the file stands in for it.
my $scrape_primary = sub { return { $scrape_file->()->%*, pg_nvwal_ordinary_file => 0 } };

my $healthy = $scrape_primary->();
is($healthy->{pg_nvwal_size_bytes}, 4 << 20, 'a role without privileges reads the size');
alerts_are($healthy, 30, 0, [], 'a healthy server raises no alert');

$primary->write_wal(3);
my $lagging = $scrape_primary->();
alerts_are($lagging, 1, 0, [], 'nor does a short burst of WAL');
alerts_are($lagging, 30, 0, ['NvwalDrainLag'], 'WAL that stays undrained does');

$primary->write_wal(4);
$primary->sql('CHECKPOINT');
my $waited = $scrape_primary->();
my $waits = $waited->{pg_nvwal_ring_full_waits_total};
alerts_are($waited, 30, 0, [], 'waits for room in the past raise none');
alerts_are($waited, 30, $waits, ['NvwalRingFull'], 'waits that go on do');

my $standby = Nvwal::Test::Node->standby('standby', $primary);
$standby->start;
$standby->wait_until("transport = 'tcp' FROM pg_stat_nvwal");
my $scrape_standby = start_exporter($standby);

# Its drain is no part of what follows.
sub standby_metrics ()
{
	return { $scrape_standby->()->%*, pg_nvwal_undrained_bytes => 0 };
}

alerts_are(standby_metrics(), 30, 0, ['NvwalEmulated'], 'so does emulation, but not TCP by choice');

$standby->configure(nvwal_transport => 'prefer_rdma')->reload;
$standby->wait_until('fallback_reason IS NOT NULL FROM pg_stat_nvwal_connections');
alerts_are(
	standby_metrics(), 30, 0,
	[qw(NvwalEmulated NvwalTransportFallback)],
	'and a fallback from RDMA');
$primary->wait_until('count(*) = 1 FROM pg_stat_nvwal_connections');
my @counts = map { "pg_nvwal_transport_$_" } qw(tcp_streams rdma_streams fallback);
is_deeply([ $scrape_primary->()->@{@counts} ],
	[ 1, 0, 0 ], 'the sender counts the stream, and no fallback');

$standby->stop;

# The exporter's first scrape after a restart is spent on its broken connection.
sub restart_primary (%settings)
{
	$primary->configure(%settings)->restart;
	$scrape_file->();
	return wait_until('the exporter reconnects', sub { exists $scrape_file->()->{pg_nvwal_ring_configured} });
}

# The drainer is what meets a full disk first, and what notices that the ring has gone.
{
	local $ENV{NVWAL_FAULTS} = $scratch;
	local $ENV{LD_PRELOAD} = "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";
	restart_primary(max_worker_processes => 2);
}
my ($succeeded, $failed) = map { "pg_nvwal_drain_last_${_}_timestamp_seconds" } qw(success error);
is($scrape_primary->()->{$failed}, 0, 'no drain has failed yet');

my $filled = time;
append_to_file("$scratch/disk_full", '');
$primary->sql("SELECT pg_logical_emit_message(true, '', 'to be drained')");
$primary->wait_until('drain_failing FROM pg_stat_nvwal');
my $failing = $scrape_primary->();
cmp_ok($failing->{$failed}, '>=', $filled, 'a full pg_wal shows as the last error');
alerts_are($failing, 2, 0, ['NvwalDrainFailing'], 'and soon raises an alert, with the ring nearly empty');

unlink "$scratch/disk_full";
$primary->wait_until('NOT drain_failing FROM pg_stat_nvwal');
my $recovered = $scrape_primary->();
cmp_ok($recovered->{$succeeded}, '>', $failing->{$failed}, 'with room again, a drain succeeds');
alerts_are($recovered, 30, 0, [], 'and the alert ends');

unlink $primary->data_dir . '/ring' or die "could not remove the ring: $!";
$primary->wait_until('missing FROM pg_stat_nvwal');
alerts_are($scrape_primary->(), 1, 0, ['NvwalRingMissing'], 'a deleted ring raises one at once');
restart_primary();
alerts_are($scrape_primary->(), 30, 0, [], 'until a restart makes a new one');

{
	my $sysfs = Nvwal::Test::Sysfs->new;
	my %environment = $sysfs->environment;

	local @ENV{ keys %environment } = values %environment;
	restart_primary();
	$sysfs->is('region0/read_only' => 1);
	$primary->wait_until("persistence = 'failed' FROM pg_stat_nvwal");
	alerts_are($scrape_primary->(), 1, 0, ['NvwalRingFailed'], 'a failed module raises one at once too');
}

restart_primary(nvwal_path => '');
alerts_are($scrape_file->(), 30, 0, ['NvwalNoRing'], 'a server without a ring raises only that alert');
$primary->stop;

# A pair on memory rings
my ($leader, $follower) = memory_cluster('leader', 'follower');
$leader->sql('CREATE ROLE watcher LOGIN');
{
	local $ENV{NVWAL_FAULTS} = $scratch;
	local $ENV{LD_PRELOAD} = "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";
	$leader->restart;
}
require_standbys($leader, 'FIRST 1', $follower);
my $scrape_leader = start_exporter($leader);
my $at_risk = wait_until('a scrape finds WAL at risk',
	sub { $leader->sql('INSERT INTO t VALUES (1)'); my $now = $scrape_leader->(); $now->{pg_nvwal_window_bytes} && $now });
is($at_risk->{pg_nvwal_window_limit_seconds}, 10, 'a memory ring has a window, and a limit for that');
alerts_are($at_risk, 30, 0, [], 'within which it raises no alert, as emulated or as a file either');

freeze_at_risk($leader, $follower);
append_to_file("$scratch/disk_full", '');
reboot($follower);
thaw($leader);
$leader->configure(nvwal_drain_interval => '10ms')->reload;
$leader->wait_until("drain_failing AND at_risk_since < now() - interval '0.2 s' FROM pg_stat_nvwal");
my $stuck = wait_until('the exporter sees the new limit', sub { my $now = $scrape_leader->(); $now->{pg_nvwal_window_limit_seconds} < 1 && $now });
alerts_are($stuck, 2, 0, [qw(NvwalDrainFailing NvwalWindowOld)], 'a window that outlasts its limit does');
unlink "$scratch/disk_full";
$leader->stop;

# Each start has an exporter of its own, whose connection is not broken.
sub metrics_after_start ($node)
{
	$node->start;
	return start_exporter($node)->();
}

alerts_are(metrics_after_start($follower), 30, 0, ['NvwalMustNotLead'], 'so does a standby that a reboot has made forget');
$follower->stop;
system_or_bail(qw(nvwalctl discard --force -D), $follower->data_dir);
alerts_are(metrics_after_start($follower), 30, 0, ['NvwalForgotten'], 'and, more mildly, one that may lead all the same');
$leader->start;
$follower->wait_until('NOT forgotten FROM pg_stat_nvwal');
alerts_are(start_exporter($follower)->(), 30, 0, [], 'until it has caught up');

done_testing();
