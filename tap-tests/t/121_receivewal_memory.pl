# What nvwal-receivewal acknowledges with a memory ring, and when.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Faults qw(start_with_faults);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use Nvwal::Wait qw(time_limit wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $replica = Nvwal::Test::Receiver->new('replica', memory => 1);
my $primary = Nvwal::Test::Node->small('primary');
$primary->use_ring(Nvwal::Test::Node::memory(), nvwal_drain_interval => '10s', autovacuum => 'off',
	wal_keep_size => '64MB')->start;
$primary->sql('CREATE TABLE t ()');
$primary->sql('SELECT pg_switch_wal()');

sub start_replica ($interval)
{
	my $faults = start_with_faults($replica,
		sub { $replica->start($primary, '--status-interval=1', "--nvwal-drain-interval=$interval") });

	$replica->wait_for_output(qr/starting log streaming/);
	$primary->make_synchronous($replica);
	$replica->catch_up_with($primary);
	return $faults;
}

sub sender ($expression) { return $primary->sql("SELECT $expression FROM pg_stat_replication"); }

# So often that it would time out if each round waited for a timer of some seconds.
sub repeats_promptly ($level, $then, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$primary->psql('postgres', <<~"SQL", timeout => time_limit(), timed_out => \my $timed_out, on_error_die => 1);
		SET synchronous_commit = $level;
		DO \$\$ DECLARE lsn pg_lsn; BEGIN FOR n IN 1 .. 100 LOOP
			lsn := pg_logical_emit_message(true, 'a', 'b');
			COMMIT;
			$then
		END LOOP; END \$\$;
		SQL
	return ok(!$timed_out, $name);
}

# Runs statements until one of their commits has gone unconfirmed in a later reply.
sub held_up ($statements)
{
	my $session = $primary->background_psql('postgres');

	$session->query_until(qr/begun/, "\\echo begun\n$statements\n");
	$primary->wait_until("reply_time > a.query_start + '0.5s' AND write_lsn < sent_lsn"
		  . " FROM pg_stat_replication, pg_stat_activity a WHERE a.wait_event = 'SyncRep'");
	return $session;
}

my $faults = start_replica('10 s');
like($replica->output, qr/using ring .* \(memory, 2 MB\)/, 'it makes the ring, and its folder');
repeats_promptly('on', '', 'commits at "on" do not wait for the drain interval');

wait_until('both are exposed',
	sub { $primary->sql("SELECT pg_logical_emit_message(true, 'a', 'b')"); $primary->is_exposed && $replica->is_exposed });
$faults->on('sync_hangs');
my $commit = $primary->sql("SELECT pg_logical_emit_message(true, 'a', 'b')");
is(sender("write_lsn > '$commit', flush_lsn < '$commit'"), 't|t', 'one at remote_write waits for no disk');
ok($replica->is_exposed, '... and the marker says so');
my $session = $primary->background_psql('postgres');
$session->query_until(qr/begun/, "\\echo begun\nSET synchronous_commit = on; INSERT INTO t DEFAULT VALUES;\n");
$primary->wait_until("reply_time > a.query_start + '0.5s'"
	  . " FROM pg_stat_replication, pg_stat_activity a WHERE a.wait_event = 'SyncRep'");
is(sender("flush_lsn < '$commit'"), 't', 'one at "on" does wait for it');
$faults->off('sync_hangs');
is($session->query('SELECT count(*) FROM t'), 1, '... and goes on when the drain has moved');
$session->quit;

# A machine without power closes no connection.
my $walsender = sender('pid');
$commit = $primary->sql("SELECT pg_logical_emit_message(true, 'a', 'the last words')");
kill STOP => $walsender;
wait_until('the replica is no longer exposed', sub { !$replica->is_exposed });
ok((grep { slurp_file($replica->folder . "/$_") =~ /the last words/ } $replica->files(qr/^0/)),
	'when the server falls silent, it drains and ends the exposure');

$faults->on('disk_full');
kill CONT => $walsender;
$session = held_up('INSERT INTO t DEFAULT VALUES;');
is(sender('write_lsn - flush_lsn'), 0, 'it acknowledges nothing beyond the folder until the marker is written');
$faults->off('disk_full');
is($session->query('SELECT count(*) FROM t'), 2, '... and goes on when there is room');
$session->quit;
wait_until('the replica is exposed again', sub { $primary->sql('INSERT INTO t DEFAULT VALUES'); $replica->is_exposed });
is($replica->finish('TERM'), 0, 'it stops');
is_deeply([ $replica->files(qr/^nvwal/) ], [], '... and leaves no marker');

start_replica('0.01s');
repeats_promptly('remote_write',
	'WHILE flush_lsn < lsn FROM pg_stat_replication LOOP PERFORM pg_sleep(0.001); END LOOP;',
	'WAL that the primary has not flushed is drained within the interval, and reported');

for my $fault (qw(sync_hangs disk_full))
{
	$primary->sql('TRUNCATE t');
	$faults->on($fault);
	$session = held_up("INSERT INTO t DEFAULT VALUES;\nSELECT pg_sleep(0.02) \\g /dev/null\nINSERT INTO t DEFAULT VALUES;");
	cmp_ok($primary->sql('SELECT count(*) FROM t'), '<', 2, "$fault: commits wait once the window is too old");
	$faults->off($fault);
	is($session->query('SELECT count(*) FROM t'), 2, '... and go on with the drain');
	$session->quit;
}

$primary->commit_wal(5, 'remote_write');
$primary->stop;
wait_until('the marker is gone', sub { !-e $replica->marker });
is_deeply([ $replica->differences_from($primary) ], [], 'more WAL than the ring holds arrives whole');
$replica->finish('TERM');

# This one sends no pings of its own.
my $stock = Nvwal::Test::Node->stock('stock');
my $follower = Nvwal::Test::Receiver->new('follower', memory => 1);
$stock->init(allows_streaming => 1, extra => ['--wal-segsize=1']);
$stock->start;
$follower->start($stock);
$stock->make_synchronous($follower);
ok( wait_until(
		'an exposure outlasts a quiet spell',
		sub {
			$stock->sql("SELECT pg_logical_emit_message(true, 'a', 'b')");
			my $before = $follower->output;
			$stock->sql('SELECT pg_sleep(1)');
			return $follower->is_exposed && $follower->output eq $before;
		}),
	'an idle stock server answers pings, and is not taken for lost');
$follower->finish('TERM');

sub run_to_end (@options)
{
	return $follower->command($stock, '--no-loop', '--endpos=0/1', @options);
}

command_ok(run_to_end("--nvwal-drain-interval=$_"), "an interval of \"$_\"")
  for 1, '10ms', ' 10 MS ', '0.007s', '2 seconds', '1 sec', '5000us', '10s';
command_fails_like(run_to_end("--nvwal-drain-interval=$_"),
	qr/invalid value "\Q$_\E" for option --nvwal-drain-interval.*from 1ms to 10s/s, "no interval of \"$_\"")
  for '', 0, -1, '0.5', '500us', '10001', '1min', '10 m', '1e3', '10ms 5', 'soon';
command_fails_like(run_to_end('--nvwal-emulate'), qr/exclude each other/, 'no emulation too');
command_fails_like(run_to_end('--nvwal-path=ring'), qr/not on a memory file system/, 'no ring on a disk');
command_fails_like(run_to_end('--nvwal-size=16TB'), qr/No space left.*Lower --nvwal-size/s, 'no ring that does not fit');
command_fails_like(Nvwal::Test::Receiver->new('other')->command($stock, '--nvwal-drain-interval=5'),
	qr/--nvwal-drain-interval needs --nvwal-memory/, 'no interval for another ring');

done_testing();
