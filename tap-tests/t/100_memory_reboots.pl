# A pair on memory rings: what a crash or a reboot of either, or of both, costs,
# and who may lead afterwards.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Node;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $GONE = qr/memory ring .* has gone, and may have held acknowledged commits/;
my $NO_PROMOTION = qr/cannot promote a standby that may lack acknowledged commits/;

# With so long an interval, a reboot really takes acknowledged commits with it.
my %SETTINGS = (Nvwal::Test::Node::memory(), nvwal_size => '16MB', nvwal_drain_interval => '10s',
	wal_keep_size => '256MB', wal_retrieve_retry_interval => '50ms', autovacuum => 'off');

sub pair ($name)
{
	my $primary = Nvwal::Test::Node->primary("${name}_primary", %SETTINGS);
	$primary->start;
	my $standby = Nvwal::Test::Node->standby("${name}_standby", $primary, %SETTINGS);
	$standby->start;
	$primary->make_synchronous($standby);
	return ($primary, $standby);
}

sub load_of ($primary)
{
	my $load = $primary->start_load(clients => 2, row_bytes => 16);

	$load->wait_for_commits(200);
	return $load;
}

sub processes_of (@nodes)
{
	return map { $_->postmaster_pid, Nvwal::Test::Node::children_of($_->postmaster_pid) } @nodes;
}

sub wait_until_unexposed ($node)
{
	return wait_until($node->name . ' is no longer exposed', sub { !$node->is_exposed });
}

{
	my ($primary, $standby) = pair('a');
	my $load = load_of($primary);

	$primary->crash;
	$primary->start;
	is_deeply([ $load->lost_by($primary) ], [], 'a primary that crashes starts by itself, with every commit');

	$load = load_of($primary);
	$standby->lose_memory;
	wait_until_unexposed($primary);
	$primary->lose_memory;
	$standby->start;
	is($standby->stat_nvwal('forgotten, may_lead'), 't|f', 'a standby starts after a reboot, and has forgotten');
	command_fails_like([ qw(pg_ctl promote -D), $standby->data_dir ], $NO_PROMOTION, 'pg_ctl does not promote it');
	like(($standby->psql('postgres', 'SELECT pg_promote()'))[2], $NO_PROMOTION, 'nor does pg_promote()');

	my $offset = -s $standby->logfile;
	append_to_file($standby->data_dir . '/promote', '');
	kill USR1 => $standby->postmaster_pid;
	$standby->wait_for_log(qr/WARNING: +$NO_PROMOTION/, $offset);
	ok(!-e $standby->data_dir . '/promote', 'a request that gets past those is dropped');

	$standby->stop;
	unlink $standby->data_dir . '/standby.signal';
	like((run_command([ qw(postgres -D), $standby->data_dir ]))[1], qr/may start only as a standby/,
		'nor does it start as a primary after a clean stop');
	$standby->set_standby_mode;
	$standby->configure(recovery_target => 'immediate', recovery_target_action => 'promote', hot_standby => 'off');
	like((run_command([ qw(postgres -D), $standby->data_dir ]))[1], qr/FATAL: +$NO_PROMOTION/, 'nor does a recovery target let it lead');
	$standby->configure(recovery_target => '', hot_standby => 'on');
	$standby->start;

	$primary->start;
	is_deeply([ $load->lost_by($primary) ], [], 'a primary that had lost its standby leads again after a reboot');
	is($primary->stat_nvwal('timeline, forgotten'), '1|f', '... on its timeline');
	$standby->wait_until('may_lead AND NOT forgotten FROM pg_stat_nvwal');
	$primary->stop;
	$standby->promote;
	is_deeply([ $load->lost_by($standby) ], [], 'the standby catches up by itself, and can then be promoted');
	$standby->stop;
}

{
	my ($primary, $standby) = pair('b');
	my $load = load_of($primary);

	$primary->lose_memory;
	$primary->refuses_to_start(qr/$GONE.*Promote a standby and run "nvwalctl rejoin".*"nvwalctl refill"/s,
		'a primary refuses to lead after a reboot, and names both ways on');
	my $refill = ctl('refill', -D => $primary->data_dir, '--from=' . $standby->connstr, '--name=' . $standby->name);
	cmp_ok($refill->{bytes}, '>', 0, '... for it lacks WAL');
	$primary->start;
	is_deeply([ $load->lost_by($primary) ], [], 'refilled, it has every commit');

	# A machine without power closes no connection.
	$load = load_of($primary);
	kill STOP => processes_of($primary);
	wait_until_unexposed($standby);
	is($standby->sql('SELECT status FROM pg_stat_wal_receiver'), 'streaming',
		'a standby notices a silent primary before its stream times out');
	$standby->lose_memory;
	$primary->lose_memory;
	$standby->start;
	$standby->promote;
	is_deeply([ $load->lost_by($standby) ], [], 'a standby whose primary fell silent is promoted after a reboot');
	$standby->stop;
}

{
	my ($primary, $standby) = pair('c');

	# Nothing is written after this reboot, not even the record of running transactions.
	my $writer = $primary->stop_background_writer;
	wait_until('the standby is exposed', sub { $primary->sql("SELECT pg_logical_emit_message(true, '', '')"); $standby->is_exposed });
	$standby->catch_up_with($primary);
	$standby->lose_memory;
	$standby->start;
	ok($standby->wait_until('may_lead FROM pg_stat_nvwal'), 'a standby that lacked nothing has caught up with an idle primary');
	kill CONT => $writer;

	my $load = load_of($primary);
	kill STOP => processes_of($primary, $standby);
	$_->lose_memory for $primary, $standby;
	$primary->refuses_to_start(qr/$GONE.*nvwal_drain_interval/s, 'after both reboot at once, the primary says what may be lost');
	$standby->start;
	like($standby->log_content, qr/cannot be promoted until it has caught up.*nvwal_drain_interval/s, 'so does the standby');
	is(ctl('refill', -D => $primary->data_dir, '--from=' . $standby->connstr, '--name=' . $standby->name)->{exit},
		1, 'which is not enough for a refill');

	is(ctl('discard', -D => $primary->data_dir, '--force')->{exit}, 0, 'the primary is told to go on');
	$primary->start;
	is($primary->stat_nvwal('timeline'), 2, '... and does so on a new timeline');
	cmp_ok(scalar $load->lost_by($primary), '>', 0, '... without the last commits');
	$_->stop for $primary, $standby;
}

done_testing();
