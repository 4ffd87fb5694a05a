# pg_createsubscriber, as docs/upgrading.md runs it, gives a standby another system
# identifier and resets its WAL.  The standby keeps its ring, and its subscription
# misses no row when it crashes or loses that ring.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Manual qw(code_blocks);
use Nvwal::Test::Ctl qw(ctl foretold);
use Nvwal::Test::Node;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my ($conversion) = (code_blocks('upgrading.md', 'pg_createsubscriber'))[0] =~ /^(pg_createsubscriber .*)/m;
my $CONTENTS = 'SELECT count(*), sum(n) FROM t';

sub identifier ($node) { return $node->sql('SELECT system_identifier FROM pg_control_system()'); }

sub follows ($subscriber, $publisher, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $last = $publisher->sql('INSERT INTO t DEFAULT VALUES RETURNING n');

	$subscriber->wait_until("max(n) = $last FROM t");
	return is($subscriber->sql($CONTENTS), $publisher->sql($CONTENTS), $name);
}

# The standby has crashed, so the program's own start of it has the ring to deal with.
sub convert ($standby, $primary)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $name = $standby->name;
	my $command = $conversion =~ s{/var/lib/nvwal/main}{$standby->data_dir}er =~ s{host=alpha user=postgres}{$primary->connstr}er;

	command_ok([ 'sh', '-c', "$command --socketdir=" . $standby->host . ' --subscriber-port=' . $standby->port ],
		"$name: pg_createsubscriber succeeds");
	foretold($standby, 'ok', "$name: the first start as a subscriber");
	isnt(identifier($standby), identifier($primary), "$name: it is another cluster");
	is(ctl('status', -D => $standby->data_dir)->{ring}{system_identifier}, identifier($standby), "$name: so is its ring");
	follows($standby, $primary, "$name: it subscribes");
	return;
}

my $primary = Nvwal::Test::Node->primary('primary', wal_retrieve_retry_interval => '10ms', wal_keep_size => '64MB');
$primary->start;
$primary->sql('CREATE TABLE t (n serial); INSERT INTO t SELECT generate_series(-1000, -1)');

my $pmem = Nvwal::Test::Node->standby('pmem', $primary);
$pmem->start;
follows($pmem, $primary, 'a standby streams into its ring');
$pmem->crash;

# Under load, the ring holds WAL beyond the point at which the standby is promoted.
my $load = $primary->start_load(clients => 1, row_bytes => 16);
convert($pmem, $primary);
$load->signal('ALRM');
$load->collect;

$pmem->sql('CREATE TABLE own AS SELECT 1');
$pmem->crash;
$pmem->start;
is($pmem->sql('TABLE own'), 1, 'a crash keeps its own commit');
follows($pmem, $primary, 'it goes on subscribing');
is_deeply([ sort $load->held_by($pmem) ], [ sort $load->acknowledged ], 'and has each row of the load, once');
$pmem->stop;

my $memory = Nvwal::Test::Node->standby('memory', $primary, Nvwal::Test::Node::memory());
$memory->start;
wait_until('the standby is exposed', sub { $primary->sql('INSERT INTO t DEFAULT VALUES'); $memory->is_exposed });
$memory->lose_memory;
convert($memory, $primary);
is($memory->stat_nvwal('medium, forgotten, may_lead'), 'memory|f|t', 'a standby that had forgotten has caught up on the way');

$memory->configure(nvwal_drain_interval => '10s')->reload;
wait_until(
	'a published row is only in the ring',
	sub {
		my $drained = $memory->stat_nvwal('drained');
		my $last = $primary->sql('INSERT INTO t DEFAULT VALUES RETURNING n');

		$memory->wait_until("max(n) = $last FROM t");
		return $memory->stat_nvwal("drained = '$drained'") eq 't';
	});
$memory->lose_memory;
$memory->start;
follows($memory, $primary, 'after a reboot it starts by itself, and has each published row, once');

done_testing();
