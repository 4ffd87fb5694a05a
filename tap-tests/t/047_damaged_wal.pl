# Damage to a crashed ring's undrained WAL is refused, and what a crash cuts off is not.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint foretold);
use Nvwal::Test::Receiver;
use Nvwal::Test::Refill qw(small_primary from refill state_of);
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my ($PAGE, $DATA, $CAPACITY, $DURABLE) = (8192, 2 << 20, 2 << 20, 12_288);
my $COUNT = 'SELECT count(*) FROM t';
my $node = small_primary('primary');
my $directory = $node->data_dir;

sub number ($lsn) { return hex($lsn =~ s{^0/}{}r); }
sub status () { return ctl('status', -D => $directory); }

sub edit ($ring, $offset, $length, $change)
{
	open my $file, '+<:raw', $ring or die "could not open $ring: $!";
	sysseek $file, $offset, 0;
	sysread($file, my $bytes, $length);
	sysseek $file, $offset, 0;
	syswrite $file, $change->($bytes);
	return close $file;
}

# Doing it again undoes it.
sub flip ($position, $ring = $node->ring)
{
	return edit($ring, $DATA + $position % $CAPACITY, 1, sub ($byte) { chr(ord($byte) ^ 0x10) });
}

# Commit rows one by one, and return where the next record will begin.
sub commit ($rows)
{
	$node->sql('INSERT INTO t VALUES (1);' x $rows);
	return number($node->lsn('insert'));
}

sub notices ($position, $name)
{
	flip($position);
	like(status()->{refusal}{message}, qr/the WAL in ring .* is damaged/, "status notices a flipped bit in $name");
	return flip($position);
}

my $receiver = Nvwal::Test::Receiver->new('receiver')->start($node, '--no-loop');
commit(1);
$receiver->catch_up_with($node);
$node->sql('CHECKPOINT');
my $drained = number($node->stat_nvwal('drained'));
my $middle = commit(199);
commit(200);
$receiver->catch_up_with($node);

flip($middle + 20);
is(status()->{verdict}, 'running', "status does not read a running server's WAL");
flip($middle + 20);
$receiver->finish('KILL');
$node->crash;

is(join(' ', status()->{verdict}, number(status()->{ring}{drained})), "needs_ring $drained", 'sound WAL passes');
notices($drained + 20, 'the first record');
my ($final) = ctl('inspect', -D => $directory)->{records}[-1] =~ /lsn: (0\/\w+)/;
notices(number($final) + 1, "the last record's length");
notices($middle - $middle % $PAGE + $PAGE + $_->[0], "a page's $_->[1]") for [ 0, 'magic number' ], [ 4, 'timeline' ];

flip($middle + 20);
my $before = state_of($node);
my $durable = status()->{ring}{durable};
my $BOTH = qr/valid WAL ends at (0\/\w+), but the ring holds WAL up to $durable:/;
my ($valid) = foretold($node, qr/is damaged.*$BOTH.*nvwalctl refill.*nvwalctl discard/s, 'a flipped bit')
  ->{refusal}{detail} =~ $BOTH;
ok(number($valid) <= $middle && number($valid) >= $middle - 40, 'the valid WAL ends at the damaged record');
refusal_like(ctl('drain', -D => $directory), $BOTH, 'drain refuses it');
my $output = PostgreSQL::Test::Utils::tempdir() . '/saved';
my @save = ('drain', '--nvwal-path=' . $node->ring, -o => $output);
refusal_like(ctl(@save), qr/$BOTH.*--force/, 'so does drain -o');
ok(!-e $output, 'which writes nothing');
is(ctl(@save, '--force')->{to}, $valid, 'unless it is told to save the valid part');
is(state_of($node), $before, 'none of them changes anything');

flip($middle + 20, $receiver->ring);
$before = fingerprint($receiver->folder, $receiver->ring);
command_fails_like($receiver->drain_command, qr/$BOTH.*drain --nvwal-path=PATH -o/s, 'a receiver refuses it too');
is(fingerprint($receiver->folder, $receiver->ring), $before, 'and changes nothing');
flip($middle + 20, $receiver->ring);

# The source is damaged where the ring is not, so each has to give its part.
command_ok($receiver->drain_command, 'a receiver drains sound WAL');
my ($partial) = $receiver->files(qr/partial$/);
edit($receiver->folder . "/$partial", ($drained + 20) % (1 << 20), 1, sub ($byte) { chr(ord($byte) ^ 1) });
my $result = refill($node, from($receiver));
is("@$result{qw(exit from to enough)}", "0 $valid $durable 1", 'refill adds what follows the damage, and knows that it has all');
$node->start;
is($node->sql($COUNT), 400, 'no commit is lost');

$middle = commit(100);
commit(100);
$node->crash;
flip($middle + 20);
like("@{ ctl('discard', '--force', -D => $directory)->{messages} }", qr/Kept the valid WAL/, 'discard keeps the valid part');
$node->start;
is($node->sql($COUNT), 500, 'and only the commits after the damage are lost');

# The drain stops in the middle of a record that is larger than the ring.
$node->sql('SELECT pg_switch_wal()');
my $end = number($node->sql("SELECT pg_logical_emit_message(true, 'large', repeat('x', 3000000))"));
$node->crash;
$drained = number(status()->{ring}{drained});
ok($drained % $PAGE == 0 && $drained < $end - 2 * $PAGE, 'a record begins in pg_wal, and ends in the ring');
notices($drained + 100, 'such a record');
edit($node->ring, $DURABLE, 8, sub ($) { pack 'Q', $end - $end % $PAGE - $PAGE });
foretold($node, 'ok', 'a record that the crash cut off');
is($node->sql($COUNT), 500, 'costs no commit');

# The same in a receiver, whose file for that record's head is not finished.
my $large = Nvwal::Test::Node->primary('large');
$large->start;
$large->sql('SELECT pg_switch_wal()');
$receiver = Nvwal::Test::Receiver->new('straddled')->start($large);
$receiver->wait_for_output(qr/starting log streaming/);

# Only whole pages are sent until the commit, and the last of them completes a megabyte.
my $session = $large->background_psql('postgres');
$end = number($session->query_safe("BEGIN; SELECT pg_logical_emit_message(true, 'large', repeat('x', 1049400))"));
$drained = $end - $end % $PAGE;
wait_until('the receiver drains', sub { number(ctl('status', -D => $receiver->folder)->{ring}{drained}) == $drained });
$session->query_safe('COMMIT');
$session->quit;
$receiver->catch_up_with($large);
$receiver->finish('KILL');
flip($drained + 100, $receiver->ring);
command_fails_like($receiver->drain_command, qr/the WAL in ring .* is damaged/, 'a receiver notices a flipped bit in such a record');

done_testing();
