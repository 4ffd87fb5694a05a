# Archivers and operators move, rename and truncate the files of nvwal-receivewal.
# It puts them right or says that it cannot, and no acknowledged commit is lost.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(move);
use IO::Compress::Gzip qw(gzip);
use IPC::Run;
use Nvwal::Wait qw(wait_until);
use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Faults qw(overwrite);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use PostgreSQL::Test::Utils;
use Test::More;

my $MB = 1024 * 1024;

# A segment is larger than a receiver's ring, which then cannot make up for the file.
my $primary = Nvwal::Test::Node->stock('primary');
$primary->init(allows_streaming => 1, extra => [qw(--wal-segsize=4 --allow-group-access)]);
$primary->configure(wal_keep_size => '1GB', autovacuum => 'off')->start;
my $wal = $primary->data_dir . '/pg_wal';
my $away = PostgreSQL::Test::Utils::tempdir();

sub commit ($text = 'words', $times = 1)
{
	return $primary->sql("SELECT pg_logical_emit_message(true, 'a', repeat('$text', $times))");
}

sub next_segment ()
{
	$primary->sql('SELECT pg_switch_wal()');
	return $primary->sql("SELECT pg_walfile_name('" . commit() . "')");
}

# What the manual's restore_command would deliver.
sub restored ($receiver, $segment)
{
	my ($path) = grep { -e } map { $receiver->folder . "/$segment$_" } '', '.partial';

	return defined $path ? slurp_file($path) : '';
}

sub has_wal ($receiver, $segment, $end, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $length = hex($end =~ s{.*/}{}r) % (4 * $MB) || 4 * $MB;
	my $ours = restored($receiver, $segment);

	return ok(length $ours == 4 * $MB && substr($ours, 0, $length) eq substr(slurp_file("$wal/$segment"), 0, $length), $name);
}

# Each takes the path of a segment, without ".partial".
my %meddle = (
	renamed => sub ($x) { rename "$x.partial", $x },
	moved => sub ($x) { move("$x.partial", $away) },
	truncated => sub ($x) { truncate "$x.partial", 100 },
	compressed => sub ($x) { gzip("$x.partial", "$x.gz") && unlink "$x.partial" },
	lz4 => sub ($x) { IPC::Run::run([ qw(lz4 -q --rm), "$x.partial", "$x.lz4" ]) },
	damaged => sub ($x) { overwrite("$x.partial", 3 * 8192, 'junk' x 100) },
	replaced => sub ($x) { overwrite("$x.partial", 0, 'junk' x $MB) });
my @ways = sort keys %meddle;
my %receiver = map { $_ => Nvwal::Test::Receiver->new($_) } @ways;
my @all = @receiver{@ways};

# One query, however many there are.
sub catch_up (@receivers)
{
	my $end = $primary->lsn('flush');
	my $names = join ', ', map { "'" . $_->name . "'" } @receivers;

	$primary->poll_query_until('postgres',
		"SELECT count(*) FROM pg_stat_replication WHERE flush_lsn >= '$end' AND application_name IN ($names)",
		scalar @receivers)
	  or die "not all of $names reached $end";
	return $end;
}

# The first MB of a segment is then in the file, and the last commit only in the ring.
sub drain_into ($segment, @receivers)
{
	commit('drained ', $MB / 8);
	wait_until($_->name . ' has drained', sub { substr(restored($_, $segment) || "\0" x $MB, $MB - 100, 100) =~ /drained/ })
	  for @receivers;
	commit();
	return catch_up(@receivers);
}

sub meddle ($segment)
{
	$meddle{$_}->($receiver{$_}->folder . "/$segment") or die "$_: $!" for @ways;
	return;
}

sub nothing_shadows ($receiver, $segment, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(scalar $receiver->files(qr/^$segment(\.gz|\.lz4|\.partial)?$/), 1, "$name, in one file");
}

# While it runs.  pg_receivewal writes on into a renamed file, so it loses nothing either.
my $segment = next_segment();
my $stock = Nvwal::Test::Receiver->new('stock');
my $pg_receivewal = IPC::Run::start(
	[ qw(pg_receivewal --synchronous --no-loop), -D => $stock->folder, -d => $primary->connstr . ' application_name=stock' ],
	'&>' => \my $stock_output);
$_->start($primary) for @all;
catch_up(@all, $stock);
drain_into($segment, @all, $stock);
meddle($segment);
$meddle{renamed}->($stock->folder . "/$segment");
commit();
my $next = next_segment();
catch_up(@all);
$pg_receivewal->finish;
has_wal($stock, $segment, '0/0', 'pg_receivewal completes a renamed segment');
for my $way (@ways)
{
	$receiver{$way}->wait_for_output(qr/finished segment/);
	has_wal($receiver{$way}, $segment, '0/0', "$way while it runs: the segment is whole");
	nothing_shadows($receiver{$way}, $segment, $way);
}
like(slurp_file($receiver{replaced}->folder . "/$segment.partial.unknown"), qr/^junk/, 'what is not ours is kept');

# Just before a clean stop, and then while it is stopped.
$segment = $next;
my $end = drain_into($segment, @all);
meddle($segment);
for my $way (@ways)
{
	is($receiver{$way}->finish('TERM'), 0, "$way before a stop");
	has_wal($receiver{$way}, $segment, $end, "$way before a stop: the folder is complete");
}
meddle($segment);
$next = next_segment();
$_->start($primary) for @all;
catch_up(@all);
for my $way (@ways)
{
	wait_until("$way: $segment is finished", sub { $receiver{$way}->output =~ /finished segment/ });
	has_wal($receiver{$way}, $segment, '0/0', "$way after a stop: it is fetched again");
	nothing_shadows($receiver{$way}, $segment, $way);
}

# After a crash, while the ring still has the segment's start.
$segment = $next;
$end = drain_into($segment, @all);
$_->finish('KILL') for @all;
meddle($segment);
for my $way (@ways)
{
	command_ok($receiver{$way}->drain_command, "$way after a crash: --drain");
	has_wal($receiver{$way}, $segment, $end, "$way after a crash: the commit is there");
	is((stat $receiver{$way}->folder . "/$segment.partial")[2] & oct 777, oct 640, "$way: with the server's group access");
}

# And when only the server has it.
my $replica = $receiver{truncated};
my $file = $replica->folder . "/$segment";
commit('lapped ', int($MB / 6));
$end = $replica->start($primary)->catch_up_with($primary);
$replica->finish('KILL');
$meddle{truncated}->($file);
command_checks_all($replica->drain_command, 2, [qr/^$/], [qr/WAL of segment $segment is missing.*start without --drain/s],
	'--drain cannot make up for it');
is(-s "$file.partial", 100, 'and writes nothing');
$replica->start($primary)->catch_up_with($primary);
like($replica->output, qr/restored from the server/, 'a start streams again');
is($replica->finish('TERM'), 0, 'and stops');
has_wal($replica, $segment, $end, 'with all the WAL');

my ($oldest) = $replica->files(qr/^[0-9A-F]{24}$/);
truncate $replica->folder . "/$oldest", 100 or die "truncate: $!";
$replica->start($primary)->catch_up_with($primary);
has_wal($replica, $oldest, '0/0', 'a finished segment that was truncated is fetched again');

# The marker
unlink $replica->marker;
ok(wait_until('the marker is back', sub { -e $replica->marker }), 'a marker that is swept away comes back');
for my $case ([ 'no options', sub { unlink $replica->marker } ],
	[ 'a damaged marker', sub { truncate $replica->marker, 0 } ],
	[ '--nvwal-path', sub { unlink $replica->marker }, '--nvwal-path=' . $replica->ring ])
{
	my ($name, $sweep, @options) = @$case;

	commit();
	$end = $replica->catch_up_with($primary);
	$replica->finish('KILL');
	$sweep->();
	command_ok($replica->drain_command(@options), "$name: --drain finds the ring");
	has_wal($replica, $segment, $end, "$name: the last commit is there");
	$replica->start($primary)->catch_up_with($primary);
}

# An older release's pages have another magic number, which is no damage.
$replica->finish('KILL');
my $older = Nvwal::Test::Receiver->new('older');
next_segment();
$older->start($primary)->catch_up_with($primary);
$older->finish('KILL');
overwrite($older->ring, 2 * $MB, pack 'S', 0xD116);
is(ctl('status', -D => $older->folder)->{verdict}, 'needs_ring', "status finds no damage in an older release's WAL");
is(ctl('drain', '--dry-run', '--nvwal-path=' . $older->ring, -o => PostgreSQL::Test::Utils::tempdir())->{exit}, 0, 'nor does drain -o');
command_ok($older->drain_command, "a ring with an older release's WAL is drained");
chmod 01700, $older->folder;
command_fails_like($_, qr/could not tell whether.*--nvwal-path/s, "where no note can be kept, $_->[0] asks for the ring")
  for $older->drain_command, [ 'nvwalctl', 'status', -D => $older->folder ];
is(ctl('status', -D => $older->folder, '--nvwal-path=' . $older->ring)->{verdict}, 'safe', 'and then can tell');
$segment = next_segment();
$replica->start($primary)->catch_up_with($primary);

# The ring
unlink $replica->ring;
$replica->wait_for_output(qr/has been deleted or replaced.*starting log streaming/s);
commit();
$end = $replica->catch_up_with($primary);
$replica->finish('KILL');
unlink $replica->marker;
rename $replica->ring, $replica->ring . '.away' or die "rename: $!";
command_checks_all($replica->drain_command, 2, [qr/^$/], [qr/has lost its marker/], 'with neither marker nor ring, --drain refuses');
command_ok($replica->drain_command('--nvwal-path=' . $replica->ring . '.away'), 'until it is shown the ring');
has_wal($replica, $segment, $end, 'a commit that followed the deletion of the ring is there');

for my $case ([ 'in use', \&commit ], [ 'idle', sub { } ])
{
	$replica->start($primary)->catch_up_with($primary);
	truncate $replica->ring, 0 or die "truncate: $!";
	$case->[1]->();
	is($replica->finish, 2, "a ring that is truncated while $case->[0] ends it");
	like($replica->output, qr/has been truncated.*remove the ring/s, 'and it says why');
	unlink $replica->ring, $replica->marker;
}
$end = $replica->start($primary)->catch_up_with($primary);
$replica->finish('TERM');
has_wal($replica, $segment, $end, 'the hint leads to a complete folder');

# pg_receivewal leaves a compressed partial segment, and each program goes on from the other's.
my $packed = Nvwal::Test::Receiver->new('packed');
my @stock = (qw(pg_receivewal --no-loop --compress=gzip), -D => $packed->folder, -d => $primary->connstr);
$segment = next_segment();
$end = $primary->lsn('flush');
commit();
command_ok([ @stock, -E => $end ], 'pg_receivewal compresses a partial segment');
$next = next_segment();
$end = $primary->lsn('flush');
commit();
command_ok($packed->command($primary, '--compress=gzip', -E => $end), 'this program goes on');
is_deeply([ $packed->files ], [ "$segment.gz", "$next.gz.partial", "$next.partial" ], 'and leaves the same files, and its own');
my ($unpacked) = run_command([ 'sh', '-c', 'gunzip <"$0" | wc -c', $packed->folder . "/$next.gz.partial" ]);
cmp_ok($unpacked, '>', hex($end =~ s{.*/}{}r) % (4 * $MB), 'which hold the last commit');

done_testing();
