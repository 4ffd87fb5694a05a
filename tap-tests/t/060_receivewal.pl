# nvwal-receivewal against a stock primary: options, slots, the folder's layout,
# reconnection and timelines.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Wait qw(wait_until);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use PostgreSQL::Test::Utils;
use Test::More;

program_help_ok('nvwal-receivewal');
program_version_ok('nvwal-receivewal');
program_options_handling_ok('nvwal-receivewal');

my $primary = Nvwal::Test::Node->stock('primary');
$primary->init(allows_streaming => 1, extra => ['--wal-segsize=1']);
$primary->configure(wal_keep_size => '1GB', autovacuum => 'off')->start;

sub write_wal ($node, $megabytes)
{
	return $node->sql(
		"SELECT pg_logical_emit_message(true, 'filler', repeat(md5(now()::text), 32768 * $megabytes))");
}

my $home = PostgreSQL::Test::Utils::tempdir();
my $receiver = Nvwal::Test::Receiver->new('replica', folder => "$home/l'été \"wal\"");

for my $case (
	[ ['--directory='], qr/no target directory specified/ ],
	[ ["--directory=$home/missing"], qr/could not open directory/ ],
	[ [ -D => $primary->data_dir ], qr/is a server's/ ],
	[ [ -D => $primary->data_dir . '/pg_wal' ], qr/is a server's/ ],
	[ ['--nvwal-size=1 potato'], qr/invalid value "1 potato"/ ],
	[ ['--transport=udp'], qr/"tcp", "rdma" or "prefer_rdma"/ ],
	[ ['--endpos=0/12x'], qr/could not parse end position/ ],
	[ ['--compress=zstd'], qr/ZSTD is not yet supported/ ],
	[ [qw(--no-sync --synchronous)], qr/cannot use --synchronous together with --no-sync/ ],
	[ ['--create-slot'], qr/--create-slot needs a slot/ ],
	[ [qw(--drain --drop-slot)], qr/only one of/ ],
	[ [qw(--slot=none --no-loop)], qr/slot "none" does not exist/ ],
	[ ["--host=$home"], qr/connection to server on socket/ ])
{
	command_checks_all($receiver->command($primary, @{ $case->[0] }),
		1, [qr/^$/], [ $case->[1] ], "@{ $case->[0] }");
}
ok(!-e $receiver->ring && !$receiver->files, 'none of that made a ring or a file');

my @create = qw(--slot=replica --create-slot);
command_ok($receiver->command($primary, @create), 'a slot is created');
command_fails_like($receiver->command($primary, @create), qr/already exists/, 'but not twice');
command_ok($receiver->command($primary, @create, '--if-not-exists'), 'unless that is allowed');
my $reserved = $primary->sql(
	'SELECT pg_walfile_name(restart_lsn + 1) FROM pg_replication_slots');

write_wal($primary, 5);
symlink $receiver->folder, "$home/link" or die "symlink: $!";
$receiver->start($primary, '--slot=replica', '--synchronous', -D => "$home/link/",
	'--nvwal-size=2 mb');
$receiver->catch_up_with($primary);
like($receiver->output, qr/warning: ring .* is emulated/, 'emulation is not hidden');
is(($receiver->files)[0], $reserved, "an empty folder starts at the slot's position");

$primary->sql('SELECT pg_switch_wal()');
ok($receiver->catch_up_with($primary), 'WAL that ends with its segment is acknowledged');

$primary->restart;
write_wal($primary, 1);
my $end = $receiver->catch_up_with($primary);
like($receiver->output, qr/to try again/, 'it reconnects');
is($receiver->finish('INT'), 0, 'SIGINT is a clean end');
is_deeply([ $receiver->differences_from($primary) ], [], "the segments are the primary's");
my $newest = $primary->sql("SELECT pg_walfile_name('$end')");
is_deeply([ $receiver->files(qr/[^0-9A-F.]/) ],
	["$newest.partial"], 'beside them is one partial segment, and no marker');

# The two programs take turns in one folder.
write_wal($primary, 1);
$end = $primary->lsn('flush');
write_wal($primary, 1);
command_ok(
	[ 'pg_receivewal', -d => $primary->connstr, -D => $receiver->folder, '-n', -E => $end ],
	'pg_receivewal goes on in the folder');
$end = $primary->lsn('flush');
write_wal($primary, 1);
command_checks_all($receiver->command($primary, '--no-sync', -E => $end), 0, [qr/^$/],
	[ qr/finished segment at \S+ \(timeline 1\)/, qr/stopped log streaming at/ ],
	'and so does this, up to --endpos');
is_deeply([ $receiver->differences_from($primary) ], [], 'with no gap');

command_checks_all($receiver->command($primary, qw(--transport=rdma --no-loop)),
	1, [qr/^$/], [ qr/PostgreSQL without nvwal/, qr/use --transport=tcp/ ],
	'--transport=rdma does not settle for TCP');
{
	# An installation that consists of the program alone
	local $ENV{LD_LIBRARY_PATH} = "$ENV{NVWAL_INSTALL}/lib";
	my $command = [
		"$home/bin/nvwal-receivewal",
		$receiver->arguments($primary, qw(--transport=rdma --no-loop))
	];

	mkdir "$home/$_" for qw(bin lib);
	system_or_bail('cp', "$ENV{NVWAL_INSTALL}/bin/nvwal-receivewal", "$home/bin");
	command_fails_like($command, qr{\Q$home\E/lib/nvwal_rdma.so": No such file.*Install nvwal}s,
		'the module is looked for beside the program');
	append_to_file("$home/lib/nvwal_rdma.so",
		slurp_file("$ENV{NVWAL_INSTALL}/lib/nvwal_rdma.so") =~ s/librdmacm\.so/libnowhere.s/gr);
	command_fails_like($command, qr/libnowhere.*Install libibverbs, librdmacm/s, 'a missing library is named');
}
$receiver->start($primary, qw(--transport=prefer_rdma --status-interval=1));
$primary->sql("SELECT pg_logical_emit_message(true, 'a', 'quiet' || 'ly')");
$receiver->catch_up_with($primary);
like($receiver->output, qr/falling back to TCP: .* without nvwal/, 'prefer_rdma does, and says so');
ok( wait_until(
		'the ring is drained',
		sub {
			grep { (eval { slurp_file($receiver->folder . "/$_") } // '') =~ /quietly/ }
			  ($receiver->files(qr/^0/))[ -2, -1 ];
		}),
	'a quiet ring is drained at the status interval');
$receiver->finish('TERM');

for my $method (qw(gzip lz4))
{
	my $packed = Nvwal::Test::Receiver->new($method);
	my $suffix = $method eq 'gzip' ? 'gz' : 'lz4';

	for (1 .. 2)
	{
		$packed->start($primary, "--compress=$method:1")->catch_up_with($primary);
		write_wal($primary, 1);
		$packed->catch_up_with($primary);
		$packed->finish('KILL');
	}
	command_ok($packed->drain_command("--compress=$method"), "$method: drained after a crash");
	like(join(' ', $packed->files),
		qr/^([0-9A-F]{24}\.$suffix ){2,}(([0-9A-F]{24})\.$suffix\.partial \3\.partial)$/,
		"$method: finished segments are compressed, and the last is there in both forms");
	next if $method ne 'gzip';
	command_ok([ 'gunzip', map { $packed->folder . "/$_" } $packed->files(qr/gz$/) ], 'gunzip');
	is_deeply([ $packed->differences_from($primary) ], [], "they are the primary's");
}

# One receiver streams from the standby while it is promoted.  The other comes
# later, with more of the old timeline than the standby ever had.
$primary->backup('backup');
my $standby = Nvwal::Test::Node->stock('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;
$primary->wait_for_catchup($standby);
my $cascade = Nvwal::Test::Receiver->new('cascade')->start($standby);
$cascade->wait_for_output(qr/starting log streaming/);
$standby->promote;
write_wal($standby, 2);

write_wal($primary, 3);
$receiver->start($primary)->catch_up_with($primary);
$receiver->finish('TERM');

mkdir my $obstacle = $receiver->folder . '/00000002.history.tmp';
$receiver->start($standby)->wait_for_output(qr/could not create timeline history.*to try again/s);
unlike($receiver->output, qr/timeline 2/, 'no timeline is streamed without its history file');
rmdir $obstacle;

for my $follower ($cascade, $receiver)
{
	my $name = $follower->name;

	$follower->wait_for_output(qr/switched to timeline 2 at|streaming at \S+ \(timeline 2\)/);
	$follower->catch_up_with($standby);
	$follower->finish('TERM');
	is( slurp_file($follower->folder . '/00000002.history'),
		slurp_file($standby->data_dir . '/pg_wal/00000002.history'),
		"$name has the history file");
	cmp_ok(scalar $follower->files(qr/^00000002[0-9A-F]{16}$/),
		'>=', 2, "$name has the new timeline's segments");
	is_deeply([ grep { /^00000002/ } $follower->differences_from($standby) ],
		[], "$name has them right");
}
unlike($cascade->output, qr/disconnected/, 'a timeline switch needs no new connection');
like($receiver->output, qr/the server left timeline 1 at/, 'abandoned WAL is pointed out');

my $history = $receiver->folder . '/00000002.history';
truncate $history, 3 or die "truncate: $!";
command_ok($receiver->command($standby, -E => '0/1'), 'it starts with a truncated history file');
is(slurp_file($history), slurp_file($standby->data_dir . '/pg_wal/00000002.history'), 'and completes it');

command_ok($receiver->command($primary, qw(--slot=lazy --create-slot --no-reserve-wal)), '--no-reserve-wal');
is($primary->slot('lazy')->{restart_lsn}, '', "makes pg_receivewal's kind of slot");
$primary->sql("SELECT pg_drop_replication_slot('lazy')");

command_ok($receiver->command($primary, qw(--slot=replica --drop-slot)), 'a slot is dropped');
is($primary->sql('SELECT count(*) FROM pg_replication_slots'), 0, 'and is gone');

done_testing();
