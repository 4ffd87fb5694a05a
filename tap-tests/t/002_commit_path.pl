# A commit makes no write or sync call for WAL, and the ring costs little memory.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $commits = 2000;
my $node = Nvwal::Test::Node->primary(
	'primary',
	fsync => 'on',
	nvwal_size => '64MB',
	autovacuum => 'off');

# The calls by which one backend writes WAL files or syncs anything, as it commits.
sub wal_calls ()
{
	my $trace = PostgreSQL::Test::Utils::tempdir() . '/trace';

	system_or_bail(
		qw(strace --daemonize --follow-forks --output-separately --seccomp-bpf),
		'--decode-fds=path', "--output=$trace",
		'--trace=/write|sync',
		'pg_ctl', 'start', -D => $node->data_dir, -l => $node->logfile);
	$node->_update_pid(1);

	$node->sql('DROP TABLE IF EXISTS t; CREATE TABLE t (n int)');
	my $pid = $node->sql(<<~SQL);
		DO \$\$ BEGIN
			FOR i IN 1..$commits LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP;
		END \$\$;
		SELECT pg_backend_pid();
		SQL
	is($node->sql('SELECT count(DISTINCT xmin::text) FROM t'),
		$commits, "$commits transactions committed");
	$node->stop;

	return grep { /^\w*sync|pg_wal|\.ring/ } split /\n/, slurp_file("$trace.$pid");
}

sub shared_memory_mb ()
{
	my ($stdout) =
	  run_command([ 'postgres', -D => $node->data_dir, -C => 'shared_memory_size' ]);
	return $stdout;
}

is_deeply([ wal_calls() ], [], 'with a ring there is no write or sync call');

$node->configure(nvwal_size => '1TB');
my $with_ring = shared_memory_mb();
is(-s $node->ring, 66 * 2**20, 'postgres -C does not touch the ring');

$node->configure(nvwal_path => '');
cmp_ok(scalar wal_calls(), '>=', 2 * $commits,
	'without a ring, the same trace shows a write and a sync for each');
like($with_ring, qr/^[1-9]\d*$/, 'the size of shared memory is known');
is($with_ring, shared_memory_mb(), 'and does not grow with the ring');

done_testing();
