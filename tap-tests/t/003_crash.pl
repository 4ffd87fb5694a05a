# kill -9 loses no acknowledged commit, however the WAL lies in a 2 MB ring.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->primary('primary', restart_after_crash => 'on');
$node->start;

for my $round (1 .. 8)
{
	# Wide rows lap the ring many times; narrow ones crowd the same cache lines.
	my $load = $node->start_load(row_bytes => $round % 2 ? 6000 : 32);

	$load->wait_for_commits(1000 + int rand 1000);
	$node->crash;
	$node->start;
	is_deeply([ $load->lost_by($node) ], [],
		"round $round: none of " . $load->acknowledged . ' commits is lost');
}
ok($node->log_contains(qr/drained WAL from .* out of the ring/),
	'some of them were only in the ring');

$node->configure(Nvwal::Test::Node::no_drainer())->restart;
$node->sql('CREATE EXTENSION pg_walinspect; CREATE TABLE t (note text)');

my $start = $node->lsn('insert');
$node->sql(<<'SQL');
BEGIN;
SELECT pg_logical_emit_message(true, 'large', repeat('0123456789', 2000000));
INSERT INTO t VALUES ('large');
COMMIT;
SQL
cmp_ok($node->stat_nvwal('ring_full_waits'),
	'>', 0, 'a record of ten times the ring waits for room');
$node->sql("SELECT pg_switch_wal(); INSERT INTO t VALUES ('switch')");
is($node->stat_nvwal('durable > drained'), 't', 'the last commit is only in the ring');

my $end = $node->lsn('flush');
is( $node->sql(
		"SELECT count(*) FROM pg_get_wal_records_info('$start', '$end') "
		  . "WHERE record_length > 20000000 OR record_type = 'SWITCH'"),
	2,
	'the large record and the switch read back whole');
$node->crash;
$node->start;
is($node->sql('SELECT note FROM t ORDER BY 1'),
	"large\nswitch", 'and the commits after them survive');

# The postmaster lives on, and claims the ring that it already holds.
my $session = $node->background_psql('postgres', on_error_stop => 0);
my $offset = -s $node->logfile;
my ($backend) =
  $session->query_safe("INSERT INTO t VALUES ('backend') RETURNING pg_backend_pid()") =~ /^([1-9]\d*)$/
  or die 'no process ID';
kill KILL => $backend;
$node->wait_for_log(qr/out of the ring.*ready to accept connections/s, $offset);
is($node->sql('SELECT count(*) FROM t'), 3, "a backend's crash loses nothing either");
$session->{run}->kill_kill;

$node->sql("INSERT INTO t VALUES ('single')");
$node->crash;
my $output;
IPC::Run::run([ 'postgres', '--single', -D => $node->data_dir, 'postgres' ],
	\"SELECT count(*) FROM t\n", '&>' => \$output);
like($output, qr/count = "4"/, 'single-user mode recovers from the ring');
ok(!-e $node->marker, 'and leaves the directory clean');

done_testing();
