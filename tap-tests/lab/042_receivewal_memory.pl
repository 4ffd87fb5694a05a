#!/usr/bin/perl
# nvwal-receivewal takes WAL over RDMA into a memory ring, and knows what a reboot has taken.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary MEMORY);
use Nvwal::Lab::Reboots qw(FORGETFUL);
use Nvwal::Wait qw(wait_until);

my ($alpha, $beta) = Nvwal::Lab::emulated_guests(qw(alpha beta));
my $primary = new_primary($alpha, MEMORY, FORGETFUL, wal_keep_size => '256MB');
my $folder = $beta->disk . '/wal';
$beta->output("mkdir $folder && sync");
my $replica = $beta->node(name => 'replica');

sub start_receiver ()
{
	my $receiver = $beta->start(
		[
			'nvwal-receivewal',
			-d => $primary->connstr . ' application_name=' . $replica->name,
			-D => $folder,
			'--nvwal-path=' . $beta->tmpfs . '/replica/ring',
			qw(--nvwal-memory --nvwal-drain-interval=10s --nvwal-size=2MB --transport=rdma --no-loop)
		]);
	$primary->wait_until("count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'");
	return $receiver;
}

sub commit ($level)
{
	return $primary->sql("SET synchronous_commit = '$level'; SELECT pg_logical_emit_message(true, 'a', 'b')");
}

sub is_exposed { return $beta->run([ 'grep', '-qx', 'EXPOSED: yes', "$folder/nvwal_marker" ])->{status} == 0; }
sub drain { return $beta->run([ 'nvwal-receivewal', '--drain', -D => $folder ]); }

my $receiver = start_receiver();
$primary->make_synchronous($replica);
is($primary->connection('send')->{transport}, 'rdma', 'it streams over RDMA');

my $position = commit('on');
is($primary->sql("SELECT flush_lsn >= '$position' FROM pg_stat_replication"), 't', 'a commit at "on" waits for its folder');
ok( wait_until(
		'a commit stays in its ring',
		sub {
			$position = commit('remote_write');
			return $primary->sql("SELECT write_lsn >= '$position' AND flush_lsn < '$position' FROM pg_stat_replication") eq 't';
		}),
	'one at remote_write does not');

# A guest that the host neglects may take its peer for lost, hence the further tries.
wait_until(
	'it stays exposed',
	sub {
		$receiver->signal('CONT');
		commit('remote_write');
		sleep 2;
		$receiver->signal('STOP');
		return is_exposed();
	});
my $sender = $primary->connection('send')->{pid};
$beta->power_cut;
$beta->boot;
like(drain()->{stderr}, qr/has gone, and may have held acknowledged commits/, 'after a reboot it says what may be lost');

$primary->sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_replication WHERE pid = $sender");
start_receiver();
commit('remote_write');
ok(wait_until('it has caught up', sub { $beta->run([ 'test', '-e', "$folder/nvwal_forgotten" ])->{status} != 0 }),
	'it catches up by itself');

commit('remote_write');
$alpha->power_cut;
wait_until('it is no longer exposed', sub { !is_exposed() });
$beta->power_cut;
$beta->boot;
is(drain()->{status}, 0, 'if its primary falls silent first, a reboot takes nothing');

done_testing();
