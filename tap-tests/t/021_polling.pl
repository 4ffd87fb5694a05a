# Polling and napping change how soon a process hears news, and nothing else.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = Nvwal::Test::Node->primary('primary', nvwal_size => '16MB', wal_keep_size => '256MB');
$primary->start;
$primary->sql(<<'SQL');
CREATE TABLE t (n int);
CREATE PROCEDURE commits(count int) LANGUAGE plpgsql AS
$$ BEGIN FOR i IN 1 .. count LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END $$;
SQL
my ($sync, $async) = map { Nvwal::Test::Node->standby($_, $primary) } qw(sync async);
$_->start for $sync, $async;
$primary->make_synchronous($sync);

my $COUNT = 'SELECT count(*) FROM t';

for my $limit (0, 10_000, 300)
{
	for my $node ($primary, $sync, $async)
	{
		$node->configure(nvwal_poll_limit => $limit)->reload;
		$node->wait_until("current_setting('nvwal_poll_limit') = '$limit'");
	}
	my $rows = $primary->sql("SET synchronous_commit = remote_apply; CALL commits(2000); $COUNT");
	is($sync->sql($COUNT), $rows, "limit $limit: remote_apply's commits are visible at once");

	is( $primary->sql(<<~'SQL'), 't', "limit $limit: a commit returns only once the standby has it");
		CALL commits(2000);
		BEGIN;
		INSERT INTO t VALUES (0) RETURNING pg_current_wal_insert_lsn() AS lsn \gset
		COMMIT;
		SELECT flush_lsn > :'lsn' FROM pg_stat_replication WHERE application_name = 'sync';
		SQL
	$async->catch_up_with($primary);
	is($async->sql($COUNT), $primary->sql($COUNT), "limit $limit: the last of a burst reaches an asynchronous standby");
}

# The standby falls silent under a backend that has learned to poll.
my $session = $primary->background_psql('postgres', on_error_stop => 0);
my $pid = $session->query_safe('SELECT pg_backend_pid()');
my $before = $primary->sql($COUNT);
$session->query_until(qr/started/, "\\echo started\nCALL commits(100000000);\n");
$primary->wait_until("count(*) > $before + 1000 FROM t");
my $walreceiver = $sync->sql('SELECT pid FROM pg_stat_wal_receiver');
kill STOP => $walreceiver;
Nvwal::Wait::wait_until('the backend sleeps', sub { slurp_file("/proc/$pid/stat") =~ /\) S / });
ok($primary->wait_until("wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = $pid"), 'it sleeps, and shows for what');
$primary->sql("SELECT pg_terminate_backend($pid)");
ok($primary->wait_until("count(*) = 0 FROM pg_stat_activity WHERE pid = $pid"), 'and can be ended');
kill CONT => $walreceiver;
$session->{run}->finish;

like(($primary->psql('postgres', 'ALTER SYSTEM SET nvwal_poll_limit = 10001'))[2], qr/outside the valid range/, 'the limit has a bound');
command_fails_like(Nvwal::Test::Receiver->new('receiver')->command($primary, '--poll-limit=1ms'),
	qr/invalid value "1ms" for option --poll-limit/, "nvwal-receivewal's is checked too");

done_testing();
