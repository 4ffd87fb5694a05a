# nvwal-receivewal never guesses about a ring, and loses nothing to a bad disk.

use v5.36;
use warnings FATAL => 'all';

use Digest::MD5 qw(md5_hex);
use File::Copy qw(copy);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use PostgreSQL::Test::Utils;
use Test::More;

sub new_primary ($name)
{
	my $node = Nvwal::Test::Node->small($name);

	$node->use_ring(wal_keep_size => '1GB', autovacuum => 'off')->start;
	return $node;
}

my ($primary, $stranger) = map { new_primary($_) } qw(primary stranger);
my ($replica, $other, $fresh) = map { Nvwal::Test::Receiver->new($_) } qw(replica other fresh);

sub fingerprint ()
{
	return md5_hex(
		map { ($_, slurp_file($_)) }
		  grep { -f } map { ($_->ring, glob $_->folder . '/*') } $replica, $other, $fresh);
}

sub refuses ($command, $status, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $before = fingerprint();

	command_checks_all([ @$command, '--no-loop' ], $status, [qr/^$/], [$pattern], $name);
	return is(fingerprint(), $before, "$name: nothing has changed");
}

sub with_ring ($receiver, $path)
{
	return $receiver->command($primary, "--nvwal-path=$path");
}

$_->start($primary)->catch_up_with($primary) for $replica, $other;
$primary->write_wal(1);
$_->catch_up_with($primary) for $replica, $other;
command_fails_like($replica->drain_command, qr/directory .* is in use/, 'a folder has one user');
command_fails_like(with_ring($fresh, $replica->ring), qr/ring .* is in use/, 'so has a ring');

# The restarted stream is all in the ring, and the folder has its beginning.
$replica->finish('TERM');
$replica->start($primary);
$primary->sql('CREATE TABLE t ()');
$replica->catch_up_with($primary);
$_->finish('KILL') for $replica, $other;

refuses(with_ring($replica, $fresh->ring), 2, qr/there is no ring at.*replica\.ring/s, 'missing');
refuses(with_ring($replica, $other->ring), 2, qr/is not the one/, 'swapped');
refuses(with_ring($fresh, $other->ring), 1, qr/not shut down cleanly/, "another's, undrained");
refuses($fresh->drain_command('--nvwal-path=' . $other->ring),
	1, qr/has no marker for it/, 'a drain into the wrong folder');

my $copy = $replica->folder . '.copy';
system_or_bail('cp', '-R', $replica->folder, $copy);
refuses($replica->drain_command(-D => $copy), 2, qr/is a copy of that one/, 'a copied folder');

# In a snapshot, the segment before the ring's was still partial.
my ($partial) = $replica->files(qr/partial$/);
my $previous = ($replica->files(qr/^[0-9A-F]{24}$/))[-1];
unlink $replica->folder . "/$partial";
rename $replica->folder . "/$previous", $replica->folder . "/$previous.partial" or die "rename: $!";
truncate $replica->folder . "/$previous.partial", 100 or die "truncate: $!";
refuses($replica->drain_command, 2, qr/does not continue the WAL/, 'an older folder');
unlink $replica->folder . "/$previous.partial";
copy("$copy/$_", $replica->folder) or die "copy: $!" for $previous, $partial;

rename $replica->folder, $replica->folder . '.moved' or die "rename: $!";
command_ok($replica->drain_command(-D => $replica->folder . '.moved'), 'a folder may move');
rename $replica->folder . '.moved', $replica->folder or die "rename: $!";

refuses($replica->command($stranger), 1, qr/holds another cluster's WAL/, 'another cluster');
$stranger->stop;
refuses(with_ring($fresh, $stranger->ring), 1, qr/belongs to another cluster/, "a server's ring");
refuses(with_ring($fresh, "$copy/$partial"), 1, qr/is not a ring/, 'some other file');
refuses([ grep { $_ ne '--nvwal-emulate' } @{ $fresh->command($primary) } ],
	1, qr/volatile memory/, 'tmpfs');

# The way out that the refusals name.
unlink $other->marker;
command_ok([ qw(nvwalctl discard --force), '--nvwal-path=' . $other->ring ], 'a ring is given up');
$other->start($primary)->catch_up_with($primary);
is($other->finish('TERM'), 0, 'without its marker, a folder goes on after a lost ring');
$other->start($primary, '--nvwal-path=ring')->catch_up_with($primary);
$other->finish('TERM');
refuses(with_ring($fresh, $other->folder . '/ring'),
	1, qr/belongs to another directory/, "another's, clean and at a relative path");

my $faults = PostgreSQL::Test::Utils::tempdir();
for my $fault ([ disk_full => qr/No space left/ ], [ sync_fails => qr/could not fsync/ ])
{
	my ($name, $cause) = @$fault;
	{
		local $ENV{NVWAL_FAULTS} = $faults;
		local $ENV{LD_PRELOAD} = "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";
		$replica->start($primary, $name eq 'disk_full' ? '--no-loop' : ())->catch_up_with($primary);
	}
	append_to_file("$faults/$name", '');
	$primary->write_wal(2);
	is($replica->finish, 2, "$name: the exit status says that WAL is left in the ring");
	like($replica->output, qr/$cause.*safe in the ring/s, "$name: the message has the cause");
	unlink "$faults/$name";
}

{
	local $ENV{NVWAL_FAULTS} = $faults;
	local $ENV{LD_PRELOAD} = "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";
	$replica->start($primary)->catch_up_with($primary);
}
for my $then ('room', 'stop')
{
	my $seen = length $replica->output;

	append_to_file("$faults/disk_full", '');
	$primary->write_wal(3);
	Nvwal::Wait::wait_until('it warns', sub { substr($replica->output, $seen) =~ /No space left.*waits for room/ });
	is($replica->finish('TERM'), 2, 'it can be stopped while it waits for room') if $then eq 'stop';
	unlink "$faults/disk_full";
	ok($replica->catch_up_with($primary), 'like pg_receivewal, it outlasts a full disk') if $then eq 'room';
}

$replica->start($primary, '--nvwal-size=3')->catch_up_with($primary);
like($replica->output, qr/recovered.*emulated, 3 MB/s, 'it recovers, and takes a new size');

my $sender = $primary->sql("SELECT pid FROM pg_stat_replication WHERE state = 'streaming'");
kill STOP => $sender;
is($replica->finish('TERM'), 0, 'it stops without an answer from the server');
kill CONT => $sender;
is_deeply([ $replica->differences_from($primary) ], [], 'after all that, the WAL is whole');

# The primary goes back to a snapshot, and so loses a commit that the folder has.
$primary->sql('SELECT pg_switch_wal()');
$primary->stop;
system_or_bail('cp', '-a', $primary->data_dir, $primary->data_dir . '.snapshot');
$primary->start;
$primary->sql("SELECT pg_logical_emit_message(true, 'a', repeat('precious', 5000))");
$replica->start($primary)->catch_up_with($primary);
$replica->finish('TERM');
$primary->stop;
rename $primary->data_dir, $primary->data_dir . '.lost' or die "rename: $!";
rename $primary->data_dir . '.snapshot', $primary->data_dir or die "rename: $!";
$primary->start;
refuses($replica->command($primary), 1, qr/WAL ends at .* has more/, 'a primary that is behind');

$primary->write_wal(1);
($partial) = map { $replica->folder . "/$_" } $replica->files(qr/partial$/);
my $precious = slurp_file($partial);
command_checks_all($replica->command($primary), 2, [qr/^$/], [qr/WAL differs from/],
	'a primary that has written other WAL since');
ok($precious =~ /precious/ && slurp_file($partial) eq $precious, 'the lost commit is still there');

done_testing();
