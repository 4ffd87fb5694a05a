# Power cuts under a real server lose no acknowledged commit.
#
# A primary is cut under load, as it shuts down and as it starts.  Then it gets
# a synchronous standby; both are cut, and the standby takes over, to be cut in
# its turn.  Before some cuts a disk fills, or someone meddles with a file.
# This goes on until there have been $CUTS cuts.  $SEED fixes every
# choice that is made here, though not how the server's processes interleave.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::PowerCut;
use PostgreSQL::Test::Utils;
use Test::More;

my $READY = qr/ready to accept (?:read-only )?connections/;
my $WRITABLE = qr/ready to accept connections/;

# About how many persistence steps each of these takes
my %STEPS = (start => 60, load => 1200, shutdown => 30, promotion => 25);

my $wanted = $ENV{CUTS} || 60;
my $seed = $ENV{SEED} || 1 + int rand 1_000_000;
my ($cuts, $failovers, %cuts_by_kind) = (0, 0);
my $ledger;

sub one_of (@choices) { return $choices[ rand @choices ]; }
sub some_steps ($of) { return 1 + int rand $STEPS{$of}; }

# Every start may resize the ring and change the insert mode.
sub power_on ($node, $steps = undef, %settings)
{
	$node->{mode} = one_of(qw(direct staged));
	$node->power_on(
		$steps,
		nvwal_insert_mode => $node->{mode},
		nvwal_size => one_of(2, 2, 3),
		wal_buffers => one_of('64kB', '1MB'),
		%settings);
	return;
}

sub cut ($node, $kind)
{
	$node->power_cut;
	$cuts++;
	$cuts_by_kind{$kind}++;
	return;
}

# Start a node, perhaps after more trouble on the way up.
sub recover ($node, %settings)
{
	while (rand() < 0.4)
	{
		power_on($node, some_steps('start'), %settings);
		$node->run_until($READY);

		# A kill leaves unflushed stores behind, for a later cut to take.
		if (rand() < 0.25) { $node->crash; }
		else { cut($node, 'during start-up'); }
	}
	power_on($node, undef, %settings);
	$node->run_until($READY);
	return;
}

# Nothing that follows a loss would mean anything, so the first one ends the test.
sub verify ($node, $what, $thorough = 0)
{
	is($ledger->faults($node) . $node->corruption($thorough ? () : '--schema=public'), '', "cut $cuts: $what")
	  or die "the data is wrong\n";
	return $ledger->tidy_up($node);
}

# Narrow rows crowd the same cache lines; wide ones lap the ring.
sub start_clients ($primary, $level)
{
	return $ledger->start_clients($primary, synchronous_commit => $level, row_bytes => one_of(32, 32, 1600, 16000));
}

sub cut_primary ($primary, $synchronous_commit, %next_settings)
{
	start_clients($primary, $synchronous_commit);
	$primary->fail_after(some_steps('load'));
	$primary->run_until;
	cut($primary, "of a primary under load, $primary->{mode}");
	$ledger->collect;
	recover($primary, %next_settings);
	verify($primary, 'a primary recovers');
	return;
}

# Each runs beside the clients, which a full disk may turn away, up to the cut.
my %TROUBLE = (
	'with a full disk' => sub ($node) { $node->fill_disk },
	'after a full disk' => sub ($node) {
		$node->fill_disk;
		$node->make_room;
		$node->sql('CHECKPOINT');
	},
	'with its ring deleted' => sub ($node) {
		$node->delete_ring;
		$node->fail_after(some_steps('load'));
		$node->run_until;
	});

# The server restores the segment that it is filling, or else we have to.
sub move_segment ($primary)
{
	my $write = "SELECT pg_walfile_name(pg_logical_emit_message(false, '', '', flush => true))";
	my $path = $primary->data_dir . '/pg_wal/' . $primary->sql($write);

	rename $path, "$path.moved" or die "$path: $!\n";
	$primary->psql('postgres', $write);
	-e $path ? unlink "$path.moved" : rename "$path.moved", $path;
	return;
}

sub cut_in_trouble ($primary)
{
	my $trouble = one_of(sort keys %TROUBLE);

	move_segment($primary);
	start_clients($primary, 'local');
	$TROUBLE{$trouble}->($primary);
	cut($primary, "of a primary $trouble");
	$primary->make_room;
	$ledger->collect;
	recover($primary);
	verify($primary, "a primary recovers $trouble");
	return;
}

sub cut_shutdown ($primary)
{
	$primary->fail_after(some_steps('shutdown'));
	$primary->ask_to_stop;
	$primary->run_until(qr/database system is shut down/);
	cut($primary, 'during shutdown');
	recover($primary);
	verify($primary, 'a primary recovers from half a shutdown');
	return;
}

# Once a standby is back, it is sent WAL again that it has already acknowledged.
sub cut_both ($primary, $standby)
{
	start_clients($primary, 'on');
	if (rand() < 0.3)
	{
		$standby->fill_disk;
		$standby->make_room;
	}
	$standby->fail_after(some_steps('load'));
	while (1)
	{
		$standby->run_until;
		cut($standby, 'of a synchronous standby');
		last if rand() < 0.5;
		power_on($standby, some_steps(one_of(qw(start start load))));
	}
	$primary->crash;
	$ledger->collect;
	return;
}

sub promote ($standby)
{
	recover($standby);
	if (rand() < 0.5)
	{
		$standby->fail_after(some_steps('promotion'));
		$standby->ask_to_promote;
		$standby->run_until($WRITABLE);
		cut($standby, 'during promotion');
		recover($standby);
	}
	$standby->ask_to_promote if $standby->is_standby;
	$standby->run_until($WRITABLE);
	return;
}

# Returns the new primary.
sub fail_over ($primary)
{
	my $standby = Nvwal::Test::PowerCut->standby('node' . ++$failovers, $primary);

	recover($standby);
	cut_primary($primary, 'on');
	cut_both($primary, $standby);
	$primary->scrap;
	promote($standby);
	verify($standby, 'a promoted standby has every commit', $failovers % 10 == 1);
	return $standby;
}

sub run ()
{
	my $primary = Nvwal::Test::PowerCut->primary('node0');

	srand $seed;
	recover($primary);
	$primary->sql('CREATE EXTENSION amcheck');
	$ledger = $primary->ledger(mixed => 1);

	# They would be two thirds of every base backup.
	$primary->sql("ALTER DATABASE $_ IS_TEMPLATE false; DROP DATABASE $_")
	  for qw(template0 template1);

	while ($cuts < $wanted)
	{
		# The drain's own syncs must not depend on the setting "fsync".
		cut_primary($primary, 'local', fsync => $_) for qw(off off on);
		cut_in_trouble($primary);
		cut_shutdown($primary) if $failovers % 2 == 0;
		$primary = fail_over($primary);
	}
	verify($primary, 'the whole database is sound at the end', 1);
	$primary->crash;
	return cmp_ok($ledger->commits, '>', $cuts, 'the clients were committing');
}

diag "SEED=$seed";
if (eval { run() })
{
	diag "$cuts cuts, $failovers failovers, " . $ledger->commits . ' acknowledged commits';
	diag "  $cuts_by_kind{$_} $_" for sort keys %cuts_by_kind;
}
else
{
	diag $@;
	fail "the run has ended after $cuts cuts; SEED=$seed repeats its choices";
}
done_testing();
