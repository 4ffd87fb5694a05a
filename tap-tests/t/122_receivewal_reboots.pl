# What a crash or a reboot costs a folder of nvwal-receivewal with a memory ring, and
# that it knows so, whatever an archiver takes.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use Nvwal::Test::Refill qw(from refill);
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $GONE = qr/memory ring .* has gone, and may have held acknowledged commits/;
my $NOTHING_LOST = qr/memory ring .* has gone; the directory has all the WAL/;

my $replica = Nvwal::Test::Receiver->new('replica', memory => 1);
my $primary = Nvwal::Test::Node->small('primary');
$primary->use_ring(Nvwal::Test::Node::memory(), nvwal_drain_interval => '10s', autovacuum => 'off',
	wal_keep_size => '256MB', shared_buffers => '16MB')->start;

# With so long an interval, a reboot really takes acknowledged WAL with it.
sub start_replica ($source = $primary)
{
	$replica->start($source, '--nvwal-drain-interval=10s')->wait_for_output(qr/starting log streaming/);
	return;
}

# Returns with the replica stopped in its tracks, and exposed.
sub freeze_exposed ()
{
	return wait_until('the replica is exposed', sub {
		$replica->signal('CONT');
		$primary->sql("SELECT pg_logical_emit_message(true, 'a', 'b')");
		$replica->signal('STOP');
		return $replica->is_exposed;
	});
}

sub drain ($status, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return command_checks_all($replica->drain_command, $status, [qr/^$/], [$pattern], $name);
}

sub sweep () { return unlink map { $replica->folder . "/$_" } $replica->files(qr/^nvwal/); }

# A start that gets as far as a server that is not there.
sub start_alone ()
{
	return (run_command($replica->command($primary, -d => 'host=' . $replica->folder)))[1];
}

start_replica();
$primary->make_synchronous($replica);
my $standby = Nvwal::Test::Node->standby('standby', $primary, Nvwal::Test::Node::memory());

# What status makes of the folder, and whether refill takes it to have all that it acknowledged
sub tools_say ()
{
	my $status = ctl('status', -D => $replica->folder);

	return join ' ', @$status{qw(exit verdict)}, refill($standby, from($replica), '-n')->{sources}[0]{complete} ? 'complete' : ();
}

$standby->start;
$standby->stop;

freeze_exposed();
sweep();
$replica->finish('KILL');
drain(0, qr/recovered \d+ bytes/, 'a crash of the program loses nothing, even without the marker');

start_replica();
freeze_exposed();
unlink $replica->marker;
$replica->signal('CONT');
wait_until('the marker is back', sub { -e $replica->marker });
like(slurp_file($replica->marker), qr/^NVWAL MARKER 3\n.*^EXPOSED: /ms, 'the marker that is put back is a memory ring\'s');

my %meddling = (
	'left alone' => sub { },
	'swept away' => \&sweep,
	'damaged' => sub { truncate $replica->marker, 20 },
	'an older one' => sub {
		my $text = slurp_file($replica->marker);
		sweep();
		append_to_file($replica->marker, $text =~ s/EXPOSED: yes/EXPOSED: no/r);
	});

for my $how (sort keys %meddling)
{
	freeze_exposed();
	$replica->lose_memory;
	$meddling{$how}->();
	is(tools_say(), '1 forgotten', "exposed, marker $how: nvwalctl knows what a reboot has done");
	drain(2, qr/$GONE.*Start without --drain/s, '... --drain fails');
	$meddling{$how}->();
	like(start_alone(), $GONE, '... a start says what may be lost');
	ok($replica->has_forgotten, '... and the folder has forgotten');
	sweep();
	drain(2, qr/has not caught up since/, '... which no archiver can hide');
	sweep();
	is(tools_say(), '1 forgotten', '... from nvwalctl either');
	start_replica();
	wait_until('the replica has caught up', sub { !$replica->has_forgotten });
}

for my $how ('left alone', 'swept away')
{
	my $walsender;

	$primary->sql("SELECT pg_logical_emit_message(true, 'a', 'b')");
	kill STOP => $walsender = $primary->sql('SELECT pid FROM pg_stat_replication');
	wait_until('the replica is no longer exposed', sub { !$replica->is_exposed });
	$replica->lose_memory;
	kill CONT => $walsender;
	$meddling{$how}->();
	is(tools_say(), '0 safe complete', "not exposed, marker $how: nvwalctl knows that nothing is lost");
	if ($how eq 'left alone') { like(start_alone(), $NOTHING_LOST, 'not exposed: a start after a reboot finds nothing lost'); }
	else { drain(0, $NOTHING_LOST, 'so does --drain, even without the marker'); }
	is_deeply([ $replica->files(qr/^nvwal/) ], [], '... and the folder has not forgotten');
	start_replica();
}

# A standby may lack what only a primary and this replica had.
freeze_exposed();
$replica->lose_memory;
$standby->start;
start_replica($standby);
$primary->commit_wal(1);
$standby->catch_up_with($primary);
my $replayed = $standby->lsn('replay');
$standby->wait_until("flush_lsn >= '$replayed' FROM pg_stat_replication");
ok(!$replica->is_exposed, 'no commit waits for the replica of a standby, so that is not exposed');
$replica->finish('TERM');
ok($replica->has_forgotten, 'nor can a standby make good what it has forgotten');
$standby->stop;

start_replica();
my $load = $primary->start_load(clients => 2, row_bytes => 16);
$load->wait_for_commits(200);
$replica->lose_memory;
start_replica();
$load->wait_for_commits(2000);
wait_until('the replica has caught up', sub { !$replica->has_forgotten });
$primary->lose_memory;
wait_until('the marker is gone', sub { !-e $replica->marker });
$replica->lose_memory;
drain(0, qr/needs nothing from a ring/, 'the primary reboots, and then the replica: the folder is complete');

my $restored = Nvwal::Test::Node->new('restored');
$restored->init_from_backup($primary, 'standby');
$restored->use_ring(Nvwal::Test::Node::memory(), restore_command => $replica->restore_command,
	synchronous_standby_names => '');
$restored->set_recovery_mode;
$restored->start;
$restored->wait_until('NOT pg_is_in_recovery()');
is_deeply([ $load->lost_by($restored) ], [], '... and restores every acknowledged commit');

$standby->configure(synchronous_standby_names => '', restore_command => $replica->restore_command)->start;
$standby->wait_until("count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'RecoveryRetrieveRetryInterval'");
my $follower = Nvwal::Test::Receiver->new('follower', memory => 1);
append_to_file($follower->folder . '/nvwal_forgotten', '');
$follower->start($standby)->wait_for_output(qr/starting log streaming/);
$standby->promote;
ok(wait_until('the follower has caught up', sub { !$follower->has_forgotten }),
	'a standby does make good what was forgotten once it is promoted');

done_testing();
