# nvwalctl refill, and a WAL-only replica that has lost its marker or its ring.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Receiver;
use Nvwal::Test::Refill qw(small_primary from refill refuses lose_ring);
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = small_primary('primary', nvwal_size => '16MB', synchronous_standby_names => 'ANY 1 (swept, forgetful)',
	synchronous_commit => 'local');
$primary->stop_background_writer;
my ($swept, $forgetful) = map { Nvwal::Test::Receiver->new($_)->start($primary) } qw(swept forgetful);
my $forgotten = $forgetful->folder . '/nvwal_forgotten';

sub forget ()
{
	$forgetful->catch_up_with($primary);
	$forgetful->finish('KILL');
	return unlink $forgetful->ring, $forgetful->marker;
}

# It catches up, and so remembers.
$forgetful->catch_up_with($primary);
$primary->write_wal(3);
forget();
$primary->write_wal(3);
$forgetful->start($primary, '--endpos=' . $primary->sql('SELECT pg_current_wal_lsn() - 2 * 1024 * 1024'))->finish;
ok(-e $forgotten, 'a receiver that goes on without its ring records that');
ok(ctl('status', -D => $forgetful->folder)->{forgotten}, 'status says so');
command_checks_all($forgetful->drain_command, 2, [qr/^$/], [qr/has not caught up/], '--drain does not call the folder complete');
$forgetful->start($primary)->catch_up_with($primary);
wait_until('the record goes', sub { !-e $forgotten });
ok(!ctl('status', -D => $forgetful->folder)->{forgotten}, 'until it has caught up');

# The primary loses its ring before the receiver can catch up again.
$primary->sql('INSERT INTO t VALUES (1)');
my $end = $swept->catch_up_with($primary);
forget();
$swept->finish('KILL');
unlink $swept->marker;
lose_ring($primary);

my @sources = (from($swept, 'swept'), from($forgetful, 'forgetful'));
refuses($primary, \@sources, qr/Missing: "forgetful"/, 'a folder whose marker and ring are gone proves nothing');
$forgetful->start($primary)->finish;
ok(-e $forgotten, 'a start with no server to reach records the loss too');
refuses($primary, \@sources, qr/Missing: "forgetful"/, 'and the folder still proves nothing');

is(refill($primary, from($swept, 'swept'), '--force')->{to}, $end, 'a folder whose marker was swept away gives the WAL in its ring');
$primary->start;
is($primary->sql('TABLE t'), 1, 'and so the last commit');

done_testing();
