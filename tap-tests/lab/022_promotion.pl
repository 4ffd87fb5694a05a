#!/usr/bin/perl
# A standby is promoted under load, and the old primary is not told: it goes on
# writing to the connection that it had.  Then it is rewound, and follows.  The
# two swap roles once by each method.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Faults qw(PATIENT ways_between can_lose_packets start_load end_load
  write_locally confirmed holds_ok);
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings METHODS);
use Nvwal::Wait qw(wait_until);

my $RING_MB = 2;
my $HEADER_MB = 2;

my ($alpha, $beta) = Nvwal::Lab::guests(qw(alpha beta));
my %way_from;
@way_from{ $alpha->name, $beta->name } = ways_between($alpha, $beta);

# Of the whole medium, header included.  A DAX device can only be mapped.
sub ring_digest ($node)
{
	require 'syscall.ph';    ## no critic (RequireBarewordIncludes)
	return $node->host->output(
		[ 'perl', '-', $node->host->devdax, ($HEADER_MB + $RING_MB) << 20, SYS_mmap() ],
		stdin => <<'END');
use Digest::MD5 'md5_hex';
my ($path, $size, $mmap) = @ARGV;
my ($PROT_READ, $MAP_SHARED) = (1, 1);
open(my $device, '<', $path) or die "could not open $path: $!\n";
my $address = syscall($mmap, 0, 0 + $size, $PROT_READ, $MAP_SHARED, fileno $device, 0);
die "could not map $path: $!\n" if $address == -1;
print md5_hex(unpack "P$size", pack 'Q', $address);
END
}

sub signal_server ($node, $signal)
{
	my $pid = $node->postmaster_pid;
	my @steps = ("kill -$signal $pid", "kill -$signal \$(cat /proc/$pid/task/$pid/children)");

	# Its children stay the same only while the postmaster is stopped.
	return $node->host->output(join '; ', $signal eq 'STOP' ? @steps : reverse @steps);
}

# Do the writes of $writer change the ring of $target, whose own processes are
# stopped meanwhile?
sub writes_reach ($writer, $target)
{
	my $way = $way_from{ $writer->name };
	signal_server($target, 'STOP');
	my $before = ring_digest($target);

	$way->watch('writes');
	write_locally($writer);
	wait_until($writer->name . ' has written over RDMA', sub { $way->passed >= 4 });
	$way->mend;

	my $changed = ring_digest($target) ne $before;
	signal_server($target, 'CONT');
	return $changed;
}

# Returns the load that was running.
sub promote_unannounced ($old, $new, $method)
{
	$old->make_synchronous($new);
	my $unheard = can_lose_packets("$method: writes after promotion", $alpha, $beta);
	ok(writes_reach($old, $new), "$method: a primary's writes change its standby's ring")
	  if $unheard;

	my $load = start_load($old);
	$way_from{ $new->name }->lose('farewells') if $unheard;
	$new->promote;
	my $late = $old->start_sql('CREATE TABLE diverged ()');
	$old->wait_until('count(*) = ' . ($load->clients + 1)
		  . " FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
	if ($unheard)
	{
		ok(!writes_reach($old, $new), "$method: after promotion they change no byte of it");
		$way_from{ $new->name }->mend;
	}

	my %confirmed = confirmed($old);
	cmp_ok($confirmed{ $new->name }, '<=', $new->sql("SELECT pg_last_wal_receive_lsn() - '0/0'"),
		"$method: the old primary gets no acknowledgement beyond what was received");
	ok($late->is_running, "$method: and cannot complete a commit");
	end_load($old);
	holds_ok($load, $method, $new);
	return $load;
}

# pg_rewind brings the source's settings along.
sub rewind ($old, $new, $method)
{
	my $slot = $old->name;
	$new->sql("SELECT pg_create_physical_replication_slot('$slot', true)");
	$old->host->output(
		[ qw(pg_rewind --no-sync -D), $old->data_dir, '--source-server', $new->connstr ]);
	$old->follow($new);
	$old->configure(
		method_settings($method),
		listen_addresses => $old->host->address,
		port => $old->port,
		nvwal_path => $old->host->devdax,
		primary_slot_name => $slot);
	$old->offer_rdma;
	return $old->start;
}

sub follows_ok ($old, $new, $method, $load)
{
	$new->sql("CREATE TABLE for_$method AS SELECT 42");
	$old->catch_up_with($new);
	is($old->connection('receive')->{rdma_method}, $method,
		'rewound ' . $old->name . " follows by $method");
	is($old->sql("SELECT *, to_regclass('diverged') FROM for_$method"), '42|',
		"it has the new timeline's commit, and not its own");
	return is_deeply([ sort { $a cmp $b } $load->held_by($old) ],
		[ sort { $a cmp $b } $load->held_by($new) ],
		'and the same rows of the load');
}

my @methods = METHODS;
my $primary = new_primary($alpha, PATIENT, nvwal_size => "${RING_MB}MB", wal_keep_size => '64MB');
my $standby =
  new_standby($beta, $primary, nvwal_size => "${RING_MB}MB", method_settings($methods[0]));
$standby->start;

# After a crash, pg_rewind first recovers its target.
for my $shutdown (qw(fast immediate))
{
	my $load = promote_unannounced($primary, $standby, $methods[0]);
	$primary->stop($shutdown);

	@methods = reverse @methods;
	rewind($primary, $standby, $methods[0]);
	follows_ok($primary, $standby, $methods[0], $load);
	($primary, $standby) = ($standby, $primary);
}

done_testing();
