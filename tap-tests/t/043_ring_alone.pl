# nvwalctl inspect, and drain --output, which need no data directory.

use v5.36;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->small('primary', has_archiving => 1);

# To write a page out is to drain its WAL, so none may be written unasked.
$node->use_ring(
	Nvwal::Test::Node::no_drainer(),
	nvwal_size => '8MB',
	autovacuum => 'off',
	shared_buffers => '64MB',
	bgwriter_lru_maxpages => 0);
my ($directory, $ring) = ($node->data_dir, $node->ring);
my $folder = $node->basedir . '/rescued wal';
my @rescue = ('drain', "--nvwal-path=$ring", -o => $folder);
local $ENV{TMPDIR} = PostgreSQL::Test::Utils::tempdir();

sub names ($result)
{
	return map { basename($_) } @{ $result->{files} };
}

# A new ring begins in the middle of a page, and never had the WAL before that.
$node->start;
$node->sql('CREATE TABLE t AS SELECT 1 AS n');
command_like([ 'nvwalctl', 'inspect', -D => $directory, '--', '--rmgr=Transaction' ],
	qr/held: +yes.*\nrmgr: Transaction .* COMMIT [^\n]*\n\z/s,
	"inspect shows a running server's ring, and passes options to pg_waldump");
refusal_like(ctl(@rescue), qr/in use by another process/, 'drain does not take a ring that is held');
$node->crash;

refusal_like(ctl(@rescue, -o => "$directory/pg_wal"), qr/has a ring of its own/, 'nor write beside a marker');

my $headless = ctl(@rescue);
my $first = (names($headless))[0] =~ s/\.headless$//r;
refusal_like($headless, qr/start of segment $first is not in the ring.*Copy that segment/,
	'a segment without its start is no success');
ok(-e "$folder/$first.headless" && !-e "$folder/$first", 'and does not get its name');

# A standby's copy has a recycled file's old contents behind the drained bytes.
my $drained_bytes = hex($headless->{from} =~ s{.*/}{}r) % 2**20;
append_to_file("$folder/$first.partial",
	substr(slurp_file("$directory/pg_wal/$first"), 0, $drained_bytes) . 'o' x (-$drained_bytes % 8192));
my $mended = ctl(@rescue);
command_like([ 'pg_waldump', -e => $mended->{to}, -p => $folder, $first ],
	qr/CHECKPOINT_SHUTDOWN.* COMMIT /s, 'a copy in the folder supplies the start');

# A server that ran without the ring has its only checkpoint where the ring's WAL begins.
my $astray = Nvwal::Test::Node->new('astray');
system_or_bail('cp', '-a', $directory, $astray->data_dir);
unlink $astray->marker;
$astray->configure(nvwal_path => '', archive_mode => 'off', port => $astray->port)->start;
$astray->stop;
my $astray_wal = $astray->data_dir . '/pg_wal';
my $untouched = fingerprint($astray_wal);
refusal_like(ctl(@rescue, -o => $astray_wal), qr/holds other WAL/, 'other WAL within one page is refused');
is(fingerprint($astray_wal), $untouched, 'and not overwritten');

# Now the undrained WAL begins in the middle of a segment, and runs through several.
$node->start;
$node->backup('base');
$node->sql('INSERT INTO t VALUES (2); CHECKPOINT');
$node->sql("CREATE TABLE filler AS SELECT repeat('x', 1800) FROM generate_series(1, 1200)");
$node->sql('INSERT INTO t VALUES (3)');
my $last_archived = $node->sql('SELECT pg_walfile_name(drained - 1024 * 1024) FROM pg_stat_nvwal');
$node->wait_until("last_archived_wal >= '$last_archived' FROM pg_stat_archiver");
$node->crash;
rename $directory, "$directory.lost";

my $before = fingerprint($ring);
my $seen = ctl('inspect', "--nvwal-path=$ring");
my ($drained, $durable) = @{ $seen->{ring} }{qw(drained durable)};
is("$seen->{exit} $seen->{ring}{owner}", "0 $directory", 'inspect shows a ring alone');
refusal_like(ctl('inspect', "--nvwal-path=$ring", '--', '--rmgr=none'), qr/pg_waldump failed/,
	'and fails if pg_waldump does');
system_or_bail('sh', '-c', 'nvwalctl inspect --nvwal-path="$0" | true', $ring);
is_deeply([ glob "$ENV{TMPDIR}/*" ], [], 'it leaves no copy of the WAL, even when its reader goes away');

$folder = $rescue[-1] = "$folder/second";
my @files = names(ctl(@rescue, '--dry-run'));
ok(@files > 2 && !-e $folder, 'a dry run names the segments, and makes nothing');
is_deeply([ names(ctl(@rescue)) ], \@files, 'the drain writes them');
is(ctl(@rescue)->{exit}, 0, 'and can be run again');
is(fingerprint($ring), $before, 'neither command changes the ring');

my $restored = Nvwal::Test::Node->new('restored');
$restored->init_from_backup($node, 'base');
$restored->configure(
	nvwal_path => '',
	archive_mode => 'off',
	restore_command => qq{cp "$folder/%f" "%p" || cp "} . $node->archive_dir . '/%f" "%p"');
$restored->set_recovery_mode;
$restored->start;
$restored->wait_until('NOT pg_is_in_recovery()');
is($restored->sql('SELECT sum(n) FROM t'), 6, 'backup, archive and folder restore the last commit');

my $stranger = 'not WAL' x 1000;
unlink "$folder/$files[1]";
append_to_file("$folder/$files[1]", $stranger);
refusal_like(ctl(@rescue), qr/$files[1]" holds other WAL/, 'a file with other contents is refused');
is(slurp_file("$folder/$files[1]"), $stranger, 'and kept');

is(ctl('drain', -D => "$directory.lost")->{exit}, 0, 'a directory that was only moved still gets its WAL');
my ($dump) = run_command([ 'pg_waldump', -p => "$directory.lost", -s => $drained, -e => $durable ]);
is_deeply($seen->{records}, [ split /\n/, $dump ], 'inspect printed just what pg_waldump does');
cmp_ok(scalar @{ $seen->{records} }, '>', 32, 'for all of the records');
is_deeply([ @{ ctl('inspect', "--nvwal-path=$ring") }{qw(exit records)} ], [ 0, [] ], 'a clean ring has none');

# A record larger than the ring is drained in pieces, and only its tail stays.
rename "$directory.lost", $directory;
$node->configure(nvwal_size => '2MB', archive_mode => 'off')->start;
my $record_end = $node->sql("SELECT pg_logical_emit_message(false, 'a', repeat('b', 5000000))");
$node->wait_until("durable >= '$record_end' FROM pg_stat_nvwal");
$node->crash;
$seen = ctl('inspect', "--nvwal-path=$ring");
cmp_ok($seen->{ring}{undrained_bytes}, '>', 0, 'a ring may hold just the tail of a record');
is_deeply([ $seen->{exit}, grep { /LogicalMessage/ } @{ $seen->{records} } ], [0], 'which inspect leaves out');

{
	local $ENV{HOME} = $node->basedir;
	symlink $ring, "$ENV{HOME}/ring";
	is(ctl('status', '--pgdata=~/pgdata')->{directory}, $directory, 'a tilde is the home directory');
	is(ctl('drain', '-n', '--nvwal-path=~/ring', '--output=~/wal')->{output}, "$ENV{HOME}/wal", 'in every path');
}

done_testing();
