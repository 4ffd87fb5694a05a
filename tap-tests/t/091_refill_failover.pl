# nvwalctl refill tops up a standby before its promotion, and only ever adds WAL.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use Nvwal::Test::Refill qw(small_primary from refill refuses state_of lose_ring copy_of rows_after_promotion);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = small_primary('primary');
my @standbys = map { Nvwal::Test::Node->standby($_, $primary) } qw(behind ahead late stopped);
my ($behind, $ahead, $late, $stopped) = @standbys;
my $replica = Nvwal::Test::Receiver->new('replica')->start($primary);
$replica->catch_up_with($primary);
$_->start for @standbys;

sub add_rows ($node, $count)
{
	$node->write_wal(1);
	return $node->sql("INSERT INTO t SELECT generate_series(1, $count)");
}

# "ahead" gets 111 rows, the WAL-only replica 11, and the others 1.
$primary->sql('INSERT INTO t VALUES (1)');
$primary->wait_for_catchup($_) for @standbys;
$behind->crash;
lose_ring($late);
$stopped->stop;
add_rows($primary, 10);
$replica->catch_up_with($primary);
$replica->finish('KILL');
add_rows($primary, 100);
$primary->wait_for_catchup($ahead, 'flush');
$ahead->crash;

my $elsewhere = copy_of($replica->folder);
rename $replica->ring, $replica->ring . '.away';
refuses($behind, [ from($elsewhere) ], qr/could not get all the WAL.*--drain/,
	'a folder whose ring is out of reach is not taken for complete');
rename $replica->ring . '.away', $replica->ring;

my $before = state_of($behind);
my $plan = refill($behind, from($replica), '-n');
is("@$plan{qw(exit role ring new_timeline)}", '0 standby sound 0', 'a dry run on a crashed standby');
is(state_of($behind), $before, 'drains nothing');
my $result = refill($behind, from($replica));
is("@$result{qw(exit from to)}", "0 @$plan{qw(from to)}", 'but has allowed for the ring');
cmp_ok($result->{drain}{bytes}, '>', 0, 'which the real run drains');
ok(-e $replica->marker, "the replica's ring is read, and left as it is");

$primary->crash;
is(rows_after_promotion($behind), 11, 'a standby that was behind the WAL-only replica gets its commits');

$ahead->configure(restore_command => $replica->restore_command);
$result = refill($ahead, from($replica));
is("@$result{qw(exit bytes)}", '0 0', 'a replica that is behind the standby adds nothing');
like("@{ $result->{messages} }", qr/Clear restore_command/, 'and a restore_command that would cut WAL off is pointed out');
$ahead->configure(restore_command => '');

# "behind" is now a primary on timeline 2, which forks before the end of "ahead".
add_rows($behind, 1000);
refuses($ahead, [ from($behind) ], qr/another history.*left timeline 1 at.*rejoin/,
	'a standby that is past the fork cannot be topped up');
refuses($late, [ from($behind), from($ahead->data_dir) ], qr/sources .* have different histories/,
	'sources on both sides of a fork');
refuses($primary, [ from($behind), '--force' ], qr/promotion past this primary.*nvwalctl rejoin/,
	'the old primary is sent to rejoin');
is(refill($stopped, from($replica), from($ahead->data_dir))->{exit}, 0, "a stopped standby's pg_wal and ring are a source");
is(rows_after_promotion($stopped), 111, 'and the longest source counts');
is(rows_after_promotion($ahead), 111, 'the standby that was ahead has kept its commits');
refuses($late, [ from($behind), from($ahead) ], qr/different histories.*different branches/,
	'two timelines with one number');

$late->configure(recovery_target_timeline => 'current');
refuses($late, [ from($behind) ], qr/would not follow.*"latest"/, 'a standby that is held to its timeline');
$late->configure(recovery_target_timeline => 'latest');
refuses($late, [ from($replica) ], qr/only its primary has/, 'a standby that has lost its ring needs the primary');
$result = refill($late, from($behind));
is("@$result{qw(exit ring timeline enough)}", '0 lost 2 1', 'and is topped up from it across the timeline switch');
is(rows_after_promotion($late), 1011, 'with every commit of both timelines');

done_testing();
