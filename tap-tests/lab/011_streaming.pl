#!/usr/bin/perl
# One primary with three standbys, one for each method and one over TCP, does
# all that streaming replication does.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Faults qw(set);
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings);
use Nvwal::Wait qw(wait_until);

my ($host) = Nvwal::Lab::guests('host');

# Commits wait for a standby only where the test asks them to.
my $primary = new_primary(
	$host,
	name => 'primary',
	nvwal_size => '4MB',
	synchronous_standby_names => 'tcp',
	synchronous_commit => 'local',
	wal_sender_timeout => 0,
	wal_receiver_timeout => 0,
	wal_receiver_status_interval => 1,
	hot_standby_feedback => 'on');
$primary->sql('CREATE TABLE commits (label text)');

my $count = 'SELECT count(*) FROM commits';

my %settings = (
	persists => [ method_settings('standby_persists'), nvwal_size => '2MB' ],
	direct => [ method_settings('direct_write'), nvwal_size => '3MB' ],
	tcp => [ nvwal_transport => 'tcp', nvwal_size => '5MB' ]);
my @ALL = qw(direct persists tcp);
my @RDMA = qw(direct persists);
my %standby =
  map { $_ => new_standby($host, $primary, name => $_, @{ $settings{$_} }) } @ALL;

# A query for $columns of the streams to the standbys named, in order of name.
sub streams ($columns, @names)
{
	return "SELECT $columns FROM pg_stat_replication"
	  . ' JOIN pg_stat_nvwal_connections USING (pid)'
	  . ' JOIN pg_replication_slots ON active_pid = pid'
	  . " WHERE application_name = ANY ('{${\join ',', @names}}') ORDER BY application_name";
}

# Waits until the condition holds for the stream to each standby named.
sub await_streams ($condition, @names)
{
	return $primary->wait_until('count(*) = ' . @names
		  . ' FROM (' . streams("$condition AS holds", @names) . ') s WHERE holds');
}

sub streams_reach ($condition, @names)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $name = pop @names;
	return ok(eval { await_streams($condition, @names) }, $name) || diag $@;
}

sub wal_end { return "'" . $primary->sql('SELECT pg_current_wal_flush_lsn()') . "'"; }

sub start_commit ($level)
{
	return $primary->start_sql(
		"SET synchronous_commit = '$level'; INSERT INTO commits VALUES ('$level')");
}

my @waiting;

# Starts a commit at each level.  Those at the levels $free must return.  Is it
# true that those at the levels $held do not, once the streams have got as far
# as they can?  %reached says how far that is, with a column for each stream.
sub only_held_commits_wait ($free, $held, %reached)
{
	@waiting = map { start_commit($_) } @$held;
	$_->output for map { start_commit($_) } @$free;

	my $all_wait = 'SELECT count(*) = ' . @waiting
	  . " FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
	wait_until(
		'the other commits wait or return',
		sub { $primary->sql($all_wait) eq 't' || grep { !$_->is_running } @waiting });
	my $end = wal_end();
	await_streams("$reached{$_} >= $end", $_) for sort keys %reached;
	return $primary->sql($all_wait) eq 't';
}

sub finish_commits
{
	$_->output for splice @waiting;
	return;
}

# $states is the sync_state of each of @ALL.
sub synchronous_standbys ($names, $states)
{
	$primary->sql("ALTER SYSTEM SET synchronous_standby_names = '$names'; SELECT pg_reload_conf()");
	$primary->wait_until("string_agg(sync_state, ' ') = '$states' FROM ("
		  . streams('sync_state', @ALL) . ') s');
	return;
}

sub synchronous_standby ($name)
{
	return synchronous_standbys($name, join ' ', map { $_ eq $name ? 'sync' : 'async' } @ALL);
}

# Many rings behind

my $start = $primary->wal_position;
$primary->commit_wal(16);
$primary->sql(<<'END');
CREATE TABLE backlog AS
	SELECT n, rpad('', 1000, md5(n::text)) AS payload FROM generate_series(1, 200) n;
CHECKPOINT;
END
my $backlog = $primary->wal_position - $start;

$standby{$_}->start for @ALL;
my $end = wal_end();
await_streams("replay_lsn >= $end", @ALL);
is( $primary->sql(streams('transport, rdma_method', @ALL)),
	"rdma|direct_write\nrdma|standby_persists\ntcp|",
	'one primary streams by both methods and by TCP');
my $digest = 'SELECT count(*), sum(hashtext(n || payload)) FROM backlog';
my $expected = $primary->sql($digest);
for my $name (@RDMA)
{
	my $row = $standby{$name}->row("SELECT size, wal_bytes, d.*"
		  . " FROM pg_stat_nvwal, pg_stat_nvwal_connections, ($digest) d");
	cmp_ok($backlog, '>', 5 * $row->{size}, "$name: the standby was five rings behind");
	cmp_ok($row->{wal_bytes}, '>=', $backlog, "$name: RDMA carried all that its slot had kept");
	is("$row->{count}|$row->{sum}", $expected, "$name: it has caught up intact");
}
streams_reach("restart_lsn >= $end", @RDMA, 'their slots move on');

my $senders = $primary->sql(streams('pid', @ALL));
my (%sender, %receiver);
@sender{@ALL} = split /\n/, $senders;
$receiver{$_} = $standby{$_}->connection('receive')->{pid} for @RDMA;

# Hot standby feedback

my @readers = map {
	$standby{$_}->start_sql("SET application_name = reader; SELECT pg_sleep(3600) FROM backlog")
} @RDMA;
my $readers = "FROM pg_stat_activity WHERE application_name = 'reader'";
$standby{$_}->wait_until("true $readers AND wait_event = 'PgSleep'") for @RDMA;
my $deleter = $primary->sql(
	'BEGIN; DELETE FROM backlog; SELECT pg_current_xact_id(); COMMIT');
await_streams("xmin::text::bigint > $deleter", 'tcp');

my $vacuum = "VACUUM (TRUNCATE off) backlog; SELECT pg_stat_force_next_flush();"
  . "SELECT pg_stat_get_dead_tuples('backlog'::regclass)";
is($primary->sql(streams("xmin::text::bigint <= $deleter", @RDMA)),
	"t\nt", "a query on the standby holds back its slot's xmin");
like($primary->sql($vacuum), qr/^200\z/m, 'so VACUUM spares its rows');
$standby{$_}->sql("SELECT pg_cancel_backend(pid) $readers") for @RDMA;
$_->result for @readers;
streams_reach("xmin::text::bigint > $deleter", @RDMA, 'xmin moves on when it ends');
like($primary->sql($vacuum), qr/^0\z/m, 'and VACUUM removes them');

# Standbys that are slow: they receive, but do not replay.

for my $name (@RDMA)
{
	$standby{$name}->sql('SELECT pg_wal_replay_pause()');
	$standby{$name}->wait_until("pg_get_wal_replay_pause_state() = 'paused'");
}
$primary->commit_wal(5, 'on');
$end = wal_end();
streams_reach("flush_lsn >= $end AND write_lsn >= $end AND replay_lsn < $end",
	@RDMA, 'a slow standby takes more than a ring, and holds up no commit');
streams_reach("write_lag > '0' AND flush_lag > '0' AND replay_lag > flush_lag",
	@RDMA, 'the lag columns show that replay is behind');

for my $name (@RDMA)
{
	synchronous_standby($name);
	ok( only_held_commits_wait(
			[qw(off local remote_write on)], ['remote_apply'], $name => 'flush_lsn'),
		"$name: only remote_apply waits for replay");
	$standby{$name}->sql('SELECT pg_wal_replay_resume()');
	finish_commits();
	my $applied = "$count WHERE label = 'remote_apply'";
	is($standby{$name}->sql($applied), $primary->sql($applied),
		"$name: its row is then visible");
}
streams_reach('coalesce(write_lag, flush_lag, replay_lag) IS NULL',
	@RDMA, 'the lag columns are cleared once the standby has caught up');

# Standbys that are stuck: their walreceivers do not run.

synchronous_standby('tcp');
$standby{$_}->signal(STOP => $receiver{$_}) for @RDMA;
$primary->commit_wal(9, 'on');
$end = wal_end();
is($primary->sql(streams("$end - sent_lsn > 4 * 2^20", @RDMA)),
	"t\nt", "commits go on with a stuck standby more than the primary's ring behind");

for my $name (@RDMA)
{
	synchronous_standby($name);
	ok( only_held_commits_wait(
			[qw(off local)], [qw(remote_write on remote_apply)],
			tcp => 'replay_lsn'),
		"$name: every remote level waits for a stuck standby, and no other");
	$standby{$name}->signal(CONT => $receiver{$name});
	finish_commits();
}

# FIRST and ANY.  Stopping a walsender silences a stream of any kind at once.

sub while_silent ($outcome, @silent)
{
	my %heard = map { $_ => 'flush_lsn' } @ALL;
	delete @heard{@silent};
	$primary->stop_sender($_) for @sender{@silent};
	my $as_expected =
	  only_held_commits_wait($outcome eq 'waits' ? ([], ['on']) : (['on'], []), %heard);
	$primary->signal(CONT => "@sender{@silent}");
	finish_commits();
	return $as_expected;
}

synchronous_standbys('FIRST 2 (direct, tcp, persists)', 'sync potential sync');
ok(while_silent(waits => 'direct'), 'FIRST waits for a direct-write standby');
ok(while_silent(commits => 'persists'), 'but not for one further down the list');
synchronous_standbys('FIRST 2 (persists, tcp, direct)', 'potential sync sync');
ok(while_silent(waits => 'persists'), 'nor does direct write stand in for another');

synchronous_standbys('ANY 2 (direct, persists, tcp)', 'quorum quorum quorum');
ok(while_silent(commits => $_), "ANY 2 has its quorum without $_") for @ALL;
ok(while_silent(waits => qw(persists tcp)), 'direct write alone is no quorum');

is($primary->sql(streams('pid', @ALL)), $senders, 'no stream was broken by any of this');

# With no WAL and no regular reports, only keepalives hold off the timeouts.

sub set_everywhere (%settings)
{
	set($_, %settings) for values %standby, $primary;
	return;
}

set_everywhere(
	wal_receiver_status_interval => 0,
	wal_sender_timeout => '20s',
	wal_receiver_timeout => '20s');
$primary->sql('SELECT pg_sleep(45)');
is($primary->sql(streams('pid', @ALL)), $senders, 'an idle stream outlasts its timeouts');
set_everywhere(
	wal_receiver_status_interval => 1,
	wal_sender_timeout => 0,
	wal_receiver_timeout => 0);

synchronous_standbys('FIRST 1 (direct, persists, tcp)', 'sync potential potential');
$standby{direct}->stop;
start_commit('remote_apply')->output;
is($primary->sql(streams('sync_state', 'persists')),
	'sync', 'when the first standby leaves, the next takes over');
is($standby{persists}->sql($count), $primary->sql($count), 'with every commit');

done_testing();
