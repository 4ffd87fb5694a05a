# Reboots of servers with memory rings lose no acknowledged commit, unless they take
# every copy at once; and then the servers say so, and lose no more than the window.
#
# A reboot is a power cut that also takes the ring.  Each round has a load, trouble
# for some standbys, the end of the primary, and whatever gives the cluster a leader
# again.  --force is used only after the servers and refill have refused to do without.
# $CUTS and $SEED are as in server.pl.  Reboots at one instant count as one cut.

use v5.36;
use warnings FATAL => 'all';

use Carp;
use List::Util qw(max reduce shuffle);
use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::PowerCut;
use Nvwal::Test::Rejoin qw(rejoin);
use Nvwal::Test::TimedLedger;
use Nvwal::Wait qw(time_limit);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

my $READY = qr/ready to accept (?:read-only )?connections/;
my $WRITABLE = qr/ready to accept connections/;
my $GONE = qr/memory ring .* has gone, and may have held acknowledged commits/;
my $NO_PROMOTION = qr/cannot promote a standby that may lack acknowledged commits/;

# The number of standbys, and how many of them a commit waits for
my @SHAPES = ([ 1, 'FIRST', 1 ], [ 2, 'ANY', 1 ], [ 1, 'ANY', 1 ], [ 2, 'FIRST', 1 ], [ 2, 'ANY', 2 ], [ 2, 'FIRST', 2 ]);

# About how many persistence steps each of these takes
my %STEPS = (start => 30, load => 20, promotion => 25);

my $wanted = $ENV{CUTS} || 50;
my $seed = $ENV{SEED} || 1 + int rand 1_000_000;
my ($cuts, $commits, $clusters, %tally, %widest) = (0, 0, 0);

# The cluster under test
my ($primary, @standbys, $waits_for, $fast, $flushed);

sub one_of (@choices) { return $choices[ rand @choices ]; }
sub some_of (@choices) { return (shuffle @choices)[ 0 .. rand @choices ]; }
sub some_steps ($of) { return 1 + int rand $STEPS{$of}; }
sub running (@nodes) { return grep { $_->is_running } @nodes; }
sub is_exposed ($node) { return -e $node->marker && $node->is_exposed; }
sub has_forgotten ($node) { return -e $node->data_dir . '/pg_wal/nvwal_forgotten'; }

# Nothing that follows a fault would mean anything, so the first one ends the test.
sub expect ($got, $expected, $what)
{
	return is($got, $expected, "cut $cuts: $what") || die "the cluster has gone wrong\n";
}

# Nvwal::Wait's naps would be most of a round.
sub await ($what, $condition)
{
	my $deadline = time + time_limit();

	until ($condition->())
	{
		croak "timed out waiting until $what" if time > $deadline;
		sleep 0.01;
	}
	return;
}

sub await_sql ($node, $condition)
{
	return await($node->name . " has $condition", sub { $node->sql("SELECT $condition") eq 't' });
}

sub await_unexposed ($node)
{
	return await($node->name . ' is no longer exposed', sub { !is_exposed($node) });
}

sub await_commits ($ledger)
{
	my $before = $ledger->progress;

	return await('the clients commit', sub { $ledger->progress > $before });
}

# With the longest interval only a lost peer drains in time.  Among three it need not be lost.
sub power_on ($node, $steps = undef)
{
	$node->{interval} = one_of(10, 10, 50, @standbys > 1 ? 1000 : (10_000) x 2);
	$node->power_on(
		$steps,
		nvwal_insert_mode => one_of(qw(direct staged)),
		nvwal_drain_interval => $node->{interval},
		wal_buffers => one_of('64kB', '1MB'));
	return;
}

sub reboot ($kind, @nodes)
{
	$_->fail_now for @nodes;
	for my $node (@nodes)
	{
		$node->reboot;
		$node->{rebooted} = 1;
		$node->{forgets} ||= is_exposed($node);
	}
	$cuts++;
	$tally{"cuts: $kind"}++;
	return;
}

# Let the power fail at one of the next steps, or between two.
sub run_a_little ($node)
{
	my $deadline = time + rand 0.1;

	$node->fail_after(some_steps('load'));
	sleep 0.002 while !$node->has_failed && time < $deadline;
	return;
}

# Only a node whose ring has gone is cut again, so that this takes no further copy.
sub start ($node)
{
	while ($node->{rebooted} && rand() < 0.4)
	{
		power_on($node, some_steps('start'));
		$node->run_until($READY);
		if (rand() < 0.2) { $node->crash; }
		else { reboot('during start-up', $node); }
	}
	power_on($node);
	$node->run_until($READY);
	$node->{rebooted} = 0;
	return;
}

# Reboot nodes under load, and have $next happen to the others.  In silence they see
# no connection close until that is over.
sub reboot_and ($kind, $nodes, $silence, $next)
{
	run_a_little($nodes->[0]);
	if (rand() < $silence)
	{
		$_->fall_silent for @$nodes;
		$next->();
		return reboot("$kind, in silence", @$nodes);
	}
	reboot($kind, @$nodes);
	return $next->();
}

sub await_primary_drained (@gone)
{
	return await_unexposed($primary) if running(@standbys) == running(@gone);
	return await_sql($primary, "drained >= '${\$primary->stat_nvwal('durable')}' FROM pg_stat_nvwal");
}

# The standby may stay away, and the primary may end before it has caught up.
sub trouble_standby ($standby, $ledger)
{
	if (rand() < 0.2)
	{
		$standby->crash;
		$tally{'crashes of a standby'}++;
	}
	else
	{
		reboot_and('of a standby', [$standby], 0.2, sub { await_primary_drained($standby) });
	}
	return if rand() < 0.4;

	start($standby);
	$standby->{forgets} = 0;    # it can catch up at any time
	await_primary_drained() if running(@standbys) > 1;
	await_commits($ledger) if running(@standbys) >= $waits_for && rand() < 0.7;
	return;
}

# The ways for a primary to end.  Each returns whether every copy of a commit may have gone at once.

sub crash_some ()
{
	$_->crash for $primary, grep { rand() < 0.5 } @standbys;
	$tally{'crashes of a primary, alone or with standbys'}++;
	return 0;
}

sub reboot_primary ()
{
	run_a_little($primary);
	reboot('of a primary', $primary);
	return 0;
}

sub reboot_primary_first ()
{
	my @survivors = running(@standbys) or return reboot_primary();

	reboot_and(
		'of a primary', [$primary], 0.6,
		sub {
			await_unexposed($_) for @survivors;
			reboot('of a standby, after its primary', $_) for some_of(@survivors);
		});
	return 0;
}

sub reboot_standbys_first ()
{
	my @first = running(@standbys) or return reboot_primary();

	reboot_and(
		'of every standby', \@first, 0.6,
		sub {
			await_unexposed($primary);
			reboot('of a primary, after its standbys', $primary);
		});
	return 0;
}

# Some disks hang first, for longer than the shorter intervals, while commits go on.
sub reboot_all ()
{
	run_a_little(one_of($primary, running(@standbys)));
	$_->fail_now for some_of($primary, running(@standbys));
	sleep one_of(0, 0.03, 0.15);
	reboot('of all at once', $primary, @standbys);
	return 1;
}

# If a commit waits for both standbys, the other one has it.
sub reboot_primary_and_one ()
{
	return reboot_all() if running(@standbys) < 2;
	run_a_little($primary);
	reboot('of a primary and one of two standbys at once', $primary, one_of(@standbys));
	return $waits_for == 1;
}

# The standbys that have forgotten nothing, by their own account.  No primary is running.
sub witnesses ()
{
	my @witnesses;

	for my $standby (@standbys)
	{
		await_sql($standby, "count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'RecoveryRetrieveRetryInterval'");
		my ($may_lead, $end) = split /\|/,
		  $standby->stat_nvwal("may_lead, greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) - '0/0'");

		$standby->{end} = $end;

		# Catching up removes two files.  After a cut between them it may lead, but refill is wary.
		push @witnesses, $standby if $may_lead eq 't' && !has_forgotten($standby);
		next if !$standby->{forgets};
		my $refusal = ($standby->psql('postgres', 'SELECT pg_promote(false)'))[2];
		expect($may_lead . ($refusal =~ $NO_PROMOTION), 'f1', 'a standby that rebooted while exposed refuses to lead');
	}
	return @witnesses;
}

sub furthest (@nodes)
{
	return reduce { $a->{end} >= $b->{end} ? $a : $b } @nodes;
}

sub rejoin_all ()
{
	for my $standby (@standbys)
	{
		reboot('of a standby that is to rejoin', $standby) if $standby->is_running;
		$standby->hand_over;

		my $forgets = is_exposed($standby) && !-e $standby->ring;
		expect(rejoin($standby, $primary)->{error}{message}, undef, 'a node rejoins');
		expect(ctl('may-lead', -D => $standby->data_dir)->{exit} != 0, 1, 'it may not lead yet') if $forgets;
		$standby->{rebooted} = 0;
		start($standby);
	}
	return;
}

sub promote ($standby)
{
	if (rand() < 0.4)
	{
		await_unexposed($standby);
		$standby->fail_after(some_steps('promotion'));
		$standby->ask_to_promote;
		$standby->run_until($WRITABLE);
		reboot('during promotion', $standby);

		# PostgreSQL removes this first, and would lead on the old timeline, beyond any rejoin.
		$standby->set_standby_mode;
		start($standby);
	}
	$standby->ask_to_promote;
	$standby->run_until($WRITABLE);
	@standbys = map { $_ == $standby ? $primary : $_ } @standbys;
	$primary = $standby;
	return rejoin_all();
}

sub refill (@options)
{
	my @sources = map { ('--from=' . $_->connstr('postgres'), '--name=' . $_->name) } @standbys;

	return ctl('refill', -D => $primary->data_dir, @sources, @options)->{exit};
}

# A standby's own window bounds its loss if every commit has waited for it throughout.
sub discard ()
{
	my $node = one_of($primary, grep { $waits_for == @standbys && !$_->{troubled} } @standbys);

	reboot('of a standby that is to be forced', $node) if $node->is_running;
	expect(ctl('discard', -D => $node->data_dir, '--force')->{exit}, 0, 'discard --force');
	start($node);
	if ($node == $primary)
	{
		rejoin_all();
		return 'discard --force on a primary';
	}
	promote($node);
	return 'discard --force on a standby';
}

# Give the cluster a leader, and return the way.
sub find_leader ($all_gone)
{
	start($_) for grep { !$_->is_running } @standbys;
	my @witnesses = witnesses();
	my $enough = @witnesses > @standbys - $waits_for;

	expect($flushed->faults(furthest(@standbys)), '', 'the standbys have the commits at "on" between them') if $all_gone;
	if ($enough && rand() < 0.4)
	{
		promote(furthest(@witnesses));
		return 'promotion';
	}
	if (!$primary->{forgets})
	{
		start($primary);
		return 'a plain start';
	}

	power_on($primary);
	$primary->run_until(qr/$GONE|$WRITABLE/);
	$primary->hand_over;
	expect(scalar $primary->log_contains($GONE, $primary->{log_offset}), 1, 'a primary that rebooted while exposed refuses to lead');
	expect(refill(), $enough ? 0 : 1, 'refill goes on just if enough standbys have forgotten nothing');
	return discard() if !$enough && $all_gone && rand() < 0.7;
	expect(refill('--force'), 0, 'refill --force') if !$enough;
	start($primary);
	return $enough ? 'refill' : 'refill --force';
}

sub accept_loss ($interval)
{
	my ($lost, $span, $is_prefix) = $fast->write_off($primary);

	expect($is_prefix ? '' : 'there is a hole', '', 'what is left is a prefix of the history');
	expect($span <= $interval ? '' : "the lost commits span $span ms, not $interval", '', 'the loss is within the window');
	$tally{'forced starts that lacked commits'}++ if $lost;
	$tally{'commits at remote_write that those lacked'} += $lost;
	$widest{$interval} = max($span, $widest{$interval} // 0);
	return;
}

sub await_standbys ()
{
	my $end = $primary->sql("SELECT pg_logical_emit_message(false, '', '', flush => true)");

	await_sql($primary, 'count(*) = ' . @standbys . " FROM pg_stat_replication WHERE replay_lsn >= '$end'");
	for my $node ($primary, @standbys)
	{
		await($node->name . ' has caught up', sub { !has_forgotten($node) });
		$node->{forgets} = 0;
	}
	return;
}

# Commits at "on" drain the others' too, so most rounds have none.
sub round ()
{
	my @levels = one_of([ [ $fast, 'remote_write' ] ], [ [ $fast, 'remote_write' ] ], [ [ $flushed, 'on' ] ],
		[ [ $fast, 'remote_write' ] ], [ [ $flushed, 'on' ], [ $fast, 'remote_write' ] ])->@*;
	my @ledgers = map { $_->[0] } @levels;
	my %interval = map { $_->name => $_->{interval} } $primary, @standbys;

	$_->[0]->start_clients($primary, synchronous_commit => $_->[1], row_bytes => one_of(32, 32, 1600)) for @levels;
	await_commits($_) for @ledgers;
	$_->{troubled} = rand() < 0.4 for @standbys;
	trouble_standby($_, $ledgers[0]) for grep { $_->{troubled} } shuffle @standbys;

	my $all_gone = one_of(\&crash_some, \&reboot_standbys_first, (\&reboot_primary, \&reboot_primary_first) x 2,
		(\&reboot_primary_and_one) x 2, (\&reboot_all) x 3)->();
	$_->collect for @ledgers;
	my $way = find_leader($all_gone);

	$tally{"leaders by $way"}++;
	accept_loss($interval{ $primary->name }) if $all_gone && $way =~ /force/ && $ledgers[-1] == $fast;
	expect(join('', map { $_->faults($primary) } @ledgers), '', "after $way, the leader has every commit");
	await_standbys();

	my $standby = one_of(@standbys);
	expect(join('', map { $_->faults($standby) } @ledgers), '', 'and so has a standby');
	$_->tidy_up($primary) for @ledgers;
	return;
}

sub make_cluster ($count, $method, $quorum)
{
	my @names = map { "cluster${clusters}_$_" } 0 .. $count;
	my %settings = (Nvwal::Test::Node::memory(), synchronous_commit => 'local', wal_keep_size => '8MB', max_wal_senders => 5);

	$waits_for = $quorum;
	$primary = Nvwal::Test::PowerCut->primary($names[0])->configure(%settings);
	start($primary);
	$primary->sql("ALTER DATABASE $_ IS_TEMPLATE false; DROP DATABASE $_") for qw(template0 template1);
	$primary->sql('CREATE EXTENSION amcheck');
	($fast, $flushed) = map { Nvwal::Test::TimedLedger->new($primary, clients => $_) } 3, 2;

	@standbys = map { Nvwal::Test::PowerCut->standby($_, $primary)->configure(%settings) } @names[ 1 .. $count ];
	for my $node ($primary, @standbys)
	{
		my $others = join ', ', grep { $_ ne $node->name } @names;

		$node->configure(synchronous_standby_names => "$method $quorum ($others)");
	}
	$primary->crash;
	start($_) for $primary, @standbys;
	return await_standbys();
}

# A short run has a pair and one cluster of three; a long one has every shape several times.
sub run ()
{
	srand $seed;
	while ($cuts < $wanted)
	{
		my $shape = $wanted < 300 && $clusters % 2 ? one_of(grep { $_->[0] > 1 } @SHAPES) : $SHAPES[ $clusters % @SHAPES ];
		my $until = $cuts + ($wanted < 300 ? $wanted / 2 : 50);

		make_cluster(@$shape);
		round() while $cuts < $until && $cuts < $wanted;
		expect($primary->corruption, '', 'the whole database is sound at the end');
		$_->crash for $primary, @standbys;
		$_->scrap for $primary, @standbys;
		$commits += $_->commits for $fast, $flushed;
		$tally{ sprintf 'clusters with %d standbys, %s %d', @$shape }++;
		$clusters++;
	}
	return cmp_ok($commits, '>', $cuts, 'the clients were committing');
}

diag "SEED=$seed";
if (!eval { run() })
{
	diag $@;
	fail "the run has ended after $cuts cuts; SEED=$seed repeats its choices";
}
diag "$cuts cuts, $commits acknowledged commits";
diag "  $tally{$_} $_" for sort keys %tally;
diag "  with an interval of $_ ms, the widest loss spanned $widest{$_} ms" for sort { $a <=> $b } keys %widest;
done_testing();
