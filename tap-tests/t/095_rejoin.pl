# nvwalctl rejoin, for each state in which a server can be left.  The nodes take turns to lead.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(move);
use JSON::PP ();
use Nvwal::Test::Ctl qw(ctl fingerprint);
use Nvwal::Test::Node;
use Nvwal::Test::Rejoin qw(small_primary from rejoin change cut_off follows);
use PostgreSQL::Test::Utils;
use Test::More;

sub fields ($result, @names)
{
	return [ map { JSON::PP::is_bool($_) ? 0 + $_ : $_ } $result->@{ 'exit', @names } ];
}

sub slots ($node)
{
	return $node->sql("SELECT string_agg(slot_name, ' ' ORDER BY slot_name) FROM pg_replication_slots");
}

my $alpha = small_primary('alpha');
my $beta = Nvwal::Test::Node->standby('beta', $alpha);
my $result;
$beta->start;

note 'A clean stop, with settings and a history file that are left from a restore';
$alpha->sql("SELECT pg_create_physical_replication_slot('left_over', true)");
$alpha->wait_for_replay_catchup($beta);
$alpha->stop;
$beta->promote;
$alpha->configure(recovery_target_name => 'old', recovery_target_timeline => 1);
$alpha->set_recovery_mode;
append_to_file($alpha->data_dir . '/pg_wal/00000003.history', "1\t7/0\tnever reached\n");

# The slot begins at this checkpoint, and the next one removes the WAL before it.
$beta->write_wal(3);
$beta->sql('CHECKPOINT');
$result = rejoin($alpha, $beta);
is_deeply(
	fields($result, qw(ring rewind given_up_bytes dropped_slots fork)),
	[ 0, 'not_needed', 0, 0, ['left_over'], $result->{end_of_wal} ],
	'a primary that handed over all its WAL needs no rewind');
my $settings = slurp_file($alpha->data_dir . '/postgresql.auto.conf');
is(rejoin($alpha, $beta)->{exit}, 0, 'it can be run again');
is(slurp_file($alpha->data_dir . '/postgresql.auto.conf'), $settings, 'which adds no lines');
$beta->sql('ALTER SYSTEM SET wal_keep_size = 0');
$beta->reload;
$beta->sql('CHECKPOINT');
follows($alpha, $beta, 'it follows, though the primary has removed WAL meanwhile');
is(slots($alpha), '', 'without the slots that it had');
$beta->sql('ALTER SYSTEM RESET wal_keep_size');
$beta->reload;

note 'A crash, with the ring and other files of its own inside the directory';
my $inside = $beta->data_dir;
mkdir "$inside/conf.d";
append_to_file("$inside/conf.d/own.conf", "work_mem = '7MB'\nnvwal_path = 'own.ring'\n");
append_to_file("$_/server.key", "the key in $_") for $inside, $alpha->data_dir;
append_to_file($alpha->data_dir . '/not_for_beta', 'secret');
$beta->append_conf('postgresql.conf', "include_dir = 'conf.d'");
$beta->restart;
change($beta, 'shared');
cut_off($alpha, $beta);
change($beta, 'diverged', 'id % 7 = 0');
change($beta, 'in the ring', 'id = 2');
$beta->crash;
$alpha->promote;
change($alpha, 'promoted', 'id % 9 = 0');

my @own = map { "$inside/$_" } qw(postgresql.conf pg_hba.conf conf.d server.key);
my ($all, $own, $inode) = (fingerprint($inside), fingerprint(@own), (stat "$inside/own.ring")[1]);
my @plan = qw(ring rewind given_up_commits given_up_bytes fork end_of_wal slot);
my $dry = rejoin($beta, $alpha, '--dry-run');
is(fingerprint($inside) . slots($alpha), $all, 'a dry run changes nothing on either side');
$result = rejoin($beta, $alpha);
is_deeply(fields($result, @plan[ 0 .. 2 ]), [ 0, 'drained', 1, 2 ], 'a rewind gives up two commits');
cmp_ok($result->{drain}{bytes}, '>', 0, 'one of which was only in the ring');
is_deeply(fields($dry, @plan), fields($result, @plan), 'as the dry run said');
is(fingerprint(@own), $own, 'its own files are as they were');
is((stat "$inside/own.ring")[1], $inode, 'and so is its ring');
ok(!-e "$inside/not_for_beta" && !-e $beta->marker, "the primary's own are not copied");
is_deeply(fields(rejoin($beta, $alpha), 'rewind'), [ 0, 0 ], 'a second run finds it rewound');
follows($beta, $alpha, 'it follows');

note 'The ring is lost, and pg_wal ends before the fork';
$alpha->sql('CHECKPOINT');
change($alpha, 'only on the standby', 'id = 3');
$beta->wait_until("note LIKE '%only on the standby' FROM t WHERE id = 3");
$alpha->crash;
unlink $alpha->ring;
$beta->promote;
$result = rejoin($alpha, $beta);
is_deeply(fields($result, qw(ring rewind)), [ 0, 'lost', 0 ], 'no rewind is needed');
isnt($result->{end_of_wal}, $result->{fork}, 'it lacks some of its own WAL');
follows($alpha, $beta, 'it gets that back, and follows');

note 'The ring is lost, pg_wal ends beyond the fork, and the configuration is elsewhere';
cut_off($alpha, $beta);
change($beta, 'diverged', 'true');
$beta->sql('CREATE TABLE diverged AS TABLE t; TRUNCATE t');
$beta->crash;
unlink "$inside/own.ring";
$alpha->promote;
my $etc = PostgreSQL::Test::Utils::tempdir;
append_to_file("$etc/postgresql.conf",
	"include '$inside/postgresql.conf'\ndata_directory = '$inside'\n");
$result = ctl('rejoin', '-D', $etc, from($alpha, $beta), '--nvwal-path', $beta->ring);
is_deeply(fields($result, qw(ring rewind)), [ 0, 'lost', 1 ], 'it is rewound');
ok(-e "$inside/pg_wal/nvwal_forgotten", 'and still knows that it has forgotten');
follows($beta, $alpha, 'it follows');
is($beta->stat_nvwal('path'), $beta->ring, 'with its ring in the new place');

note 'It has gone on without its ring, on the number and at the position that the standby chose';
$alpha->sql('CHECKPOINT');
$alpha->wait_for_replay_catchup($beta);
$alpha->crash;
unlink $alpha->ring;
ctl('discard', '-D', $alpha->data_dir, '--force');
$beta->promote;
$alpha->start;
change($alpha, 'alone', 'id % 3 = 0');
$alpha->stop;
change($beta, 'promoted', 'id % 4 = 0');
$result = rejoin($alpha, $beta);
is_deeply(
	fields($result, qw(timeline rewind given_up_commits)),
	[ 0, $result->{primary_timeline}, 1, 1 ],
	'two timelines of one number are told apart');
follows($alpha, $beta, 'it follows');

note 'Two standbys are promoted at one position, and write the same history file';
my $gamma = Nvwal::Test::Node->standby('gamma', $beta);
$gamma->append_conf('postgresql.auto.conf', "nvwal_path = '${\$gamma->ring}'");
is(rejoin($gamma, $beta)->{exit}, 0, 'a base backup that has not been started can rejoin');
follows($gamma, $beta, 'and follows');
$beta->stop;
$_->promote for $alpha, $gamma;
change($alpha, 'one', 'id % 5 = 0');
change($gamma, 'other', 'id % 6 = 0');
$gamma->crash;
$result = rejoin($gamma, $alpha);
is_deeply(
	fields($result, qw(timeline rewind given_up_commits)),
	[ 0, $result->{primary_timeline}, 1, 1 ],
	'their WAL tells them apart');
follows($gamma, $alpha, 'it follows');

note 'A standby is beyond the fork, and has written out nothing since an earlier checkpoint';
rejoin($beta, $alpha);
$beta->configure(shared_buffers => '16MB')->start;
$alpha->sql('CHECKPOINT');
$alpha->wait_for_replay_catchup($beta);
$beta->sql('CHECKPOINT');
change($alpha, 'in its buffers');
$alpha->sql('CHECKPOINT');
cut_off($gamma, $alpha);
change($alpha, 'diverged', 'id = 4');
$alpha->wait_for_replay_catchup($beta);
$beta->crash;
$gamma->promote;
$gamma->sql('CHECKPOINT');
is_deeply(fields(rejoin($beta, $gamma), qw(rewind given_up_commits)), [ 0, 1, 1 ], 'it is rewound');
follows($beta, $gamma, 'it follows');

note 'The WAL that a rewind needs is only in an archive';
$alpha->write_wal(3);
$alpha->stop;
my $archive = PostgreSQL::Test::Utils::tempdir;
$result = rejoin($alpha, $gamma, '--dry-run');
my ($segment) = map { sprintf '%08X%08X%08X', $result->{timeline}, 0, (hex >> 20) + 1 }
  $result->{fork} =~ m{/(.*)};
move($alpha->data_dir . "/pg_wal/$segment", $archive) or die "could not move $segment: $!";
like(rejoin($alpha, $gamma)->{error}{detail}, qr/"$segment" is missing/, 'it is refused');
$alpha->configure(restore_command => "cp '$archive/%f' %p");
is_deeply(fields(rejoin($alpha, $gamma), 'rewind'), [ 0, 1 ], 'until there is a restore_command');
follows($alpha, $gamma, 'it follows');

done_testing();
