# nvwalctl counts the WAL that only direct write's records tell of.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl fingerprint);
use Nvwal::Test::Faults qw(move_into_records);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->small('node', allows_streaming => 0);
$node->use_ring(Nvwal::Test::Node::no_drainer(), nvwal_size => '8MB', autovacuum => 'off')->start;
my ($directory, $ring) = ($node->data_dir, $node->ring);
my $folder = PostgreSQL::Test::Utils::tempdir();

$node->sql('CREATE TABLE t (n int); SELECT pg_switch_wal(); CHECKPOINT');
$node->sql('INSERT INTO t SELECT generate_series(1, 100)');
$node->crash;

my $plain = ctl('inspect', -D => $directory);
my ($end, $bytes) = @{ $plain->{ring} }{qw(durable undrained_bytes)};
like($plain->{records}[-1], qr/COMMIT/, 'the last commit is in the ring');
move_into_records($ring);
my $before = fingerprint($ring, "$directory/pg_wal");

my $status = ctl('status', -D => $directory);
is("$status->{verdict} @{ $status->{ring} }{qw(end_of_wal undrained_bytes)}",
	"needs_ring $end $bytes", 'status counts it');
is_deeply(ctl('inspect', -D => $directory)->{records}, $plain->{records}, 'inspect shows it');
is(ctl('discard', '-n', -D => $directory)->{undrained_bytes}, $bytes, 'discard warns of it');
is(ctl('drain', '-n', -D => $directory)->{to}, $end, 'a dry run would drain it');

my $rescued = ctl('drain', "--nvwal-path=$ring", -o => $folder);
my ($dump) = run_command([ 'pg_waldump', -p => $folder, -s => $rescued->{from}, -e => $end ]);
is_deeply([ split /\n/, $dump ], $plain->{records}, 'drain copies it into a folder');
is(fingerprint($ring, "$directory/pg_wal"), $before, 'none of that changes the ring or pg_wal');

is(ctl('drain', -D => $directory)->{bytes}, $bytes, 'drain moves it into pg_wal');
$node->configure(nvwal_path => '')->start;
is($node->sql('SELECT count(*) FROM t'), 100, 'where recovery finds it');

done_testing();
