# Directories that have a marker: what the start makes of each, and that
# nvwalctl status says the same beforehand.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use File::Path qw(rmtree);
use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint foretold);
use Nvwal::Test::Faults qw(overwrite);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->new('primary');
my $wal = $node->basedir . '/wal';
$node->init(allows_streaming => 1, extra => [ '--wal-segsize=1', "--waldir=$wal" ]);
$node->use_ring(autovacuum => 'off', shared_buffers => '16MB', Nvwal::Test::Node::no_drainer());
my ($data, $ring, $saved) = ($node->data_dir, $node->ring, $node->basedir . '/saved');

sub drain () { return $node->sql("SELECT count(*) FROM pg_ls_dir('pg_wal')") }
sub rows () { return $node->sql('SELECT count(*) FROM t') }

sub stock ($directory = $data)
{
	return system_or_bail('sh', '-c', '"$@" </dev/null', 'sh', "$ENV{NVWAL_STOCK}/bin/postgres",
		'--single', -D => $directory, '--config-file=/dev/null', 'postgres');
}

# One crash serves every row: 21 rows are drained, and one more is only in the ring.
# The copies of the ring are from when it had just the first.
$node->start;
$node->sql('CREATE TABLE t (n int)');
$node->write_wal(3);
$node->sql('CHECKPOINT; CHECKPOINT; INSERT INTO t VALUES (0)');
my $with_undrained = slurp_file($ring);
drain();
my $without_undrained = slurp_file($ring);
$node->sql(join '', map { "INSERT INTO t VALUES ($_);" } 1 .. 20);
drain();
$node->sql('INSERT INTO t VALUES (21)');
my ($segment, $offset) = split /\|/,
  $node->sql('SELECT w.* FROM pg_stat_nvwal, pg_walfile_name_offset(durable) w');
$node->crash;
mkdir $saved;
system_or_bail('cp', '-a', $data, $wal, $ring, $saved);

sub restore ()
{
	$node->stop('immediate') if $node->postmaster_pid;
	rmtree([ $data, $wal ]);
	system_or_bail('cp', '-a', "$saved/pgdata", "$saved/wal", $node->basedir);
	unlink "$ring.new";
	return copy("$saved/primary.ring", $ring);
}

sub edit_marker ($from, $to) { return overwrite($node->marker, 0, slurp_file($node->marker) =~ s/$from/$to/r) }
sub alter_system ($line) { return append_to_file("$data/postgresql.auto.conf", "$line\n") }

# What a crash between the drain's write and its padding leaves in a recycled file.
sub leave_old_record ()
{
	return overwrite("$wal/$segment", $offset, pack('L L Q', 64, 700, 0x100028) . 'x' x 48);
}

my $lost = qr/nvwalctl refill.*nvwalctl discard -D DIR --force(?!.*corrupt).*snapshot/s;
my $corrupts = qr/nvwalctl refill.*nvwalctl discard.*may corrupt/s;
my $older = qr/does not continue the WAL.*older copy.*PATH -o.*$lost/s;
my $drain = qr/still at "\Q$ring\E".*"nvwalctl drain"(?!.*discard)/s;
my $no_wal = qr/pg_wal" is missing or empty(?!.*discard)/s;

# A state, how to bring it about, the verdict, and the command after which this many rows are there.
my @states = (
	[ 'as it crashed', sub { }, 'ok', 22 ],
	[ 'old WAL beyond the end', \&leave_old_record, 'ok', 22 ],
	[ 'an older copy of the ring', sub { overwrite($ring, 0, $with_undrained) }, $older, 21, qw(discard --force) ],
	[ 'one that was drained', sub { overwrite($ring, 0, $without_undrained) }, $older ],
	[ 'a lost ring', sub { unlink $ring }, qr/there is no ring.*$lost/s ],
	[ 'a ring without its magic', sub { overwrite($ring, 0, 'x') }, qr/is not a ring(?!.*remove the file).*$lost/s ],
	[ 'a lost ring, and marker 1', sub { unlink $ring; edit_marker('MARKER 2', 'MARKER 1') }, $corrupts ],
	[ 'a damaged marker', sub { edit_marker('TOKEN', 'TAKEN') }, qr/is damaged.*PATH -o.*$corrupts/s ],
	[ 'a new nvwal_path', sub { alter_system("nvwal_path = '$ring.new'") }, qr/no ring at.*$drain/s, 22, 'drain' ],
	[ 'one that names something else', sub { alter_system("nvwal_path = 'PG_VERSION'") }, qr/not a ring.*$drain/s ],
	[ 'no nvwal_path', sub { alter_system("nvwal_path = ''") }, qr/nvwal_path is empty.*$drain/s ],
	[ 'no nvwal_emulate', sub { alter_system('nvwal_emulate = no') }, qr/in volatile memory/, ],
	[ 'a size that does not fit', sub { alter_system('nvwal_size = 16TB') }, qr/No space left/ ],
	[ 'a wrong setting', sub { alter_system('nvwal_insert_mode = fast') }, qr/invalid value.*"fast"/ ],
	[ 'pg_wal gone', sub { rmtree($wal) }, $no_wal ],
	[ 'pg_wal not mounted', sub { rmtree($wal, { keep_root => 1 }); mkdir "$wal/lost+found" }, $no_wal ],
	[ "a standby's", sub { rmtree($wal, { keep_root => 1 }); $node->set_standby_mode }, $no_wal ],
	[ 'pg_wal read-only', sub { chmod 0500, $wal }, qr/Permission denied/ ],
	[ 'a backup restored in place', sub { unlink $node->marker; append_to_file("$data/backup_label", "restored\n") },
		qr/"backup_label" is new.*nvwalctl separate -D \Q$data\E$/ms ],
	[ 'stock has run, and missed WAL', \&stock, qr/does not continue the WAL.*PATH -o/s ]);

for my $row (@states)
{
	my ($state, $prepare, $verdict, $rows, @command) = @$row;

	$prepare->();
	foretold($node, $verdict, $state);
	if (@command)
	{
		is(ctl(@command, -D => $data)->{exit}, 0, "$state: $command[0] works");
		foretold($node, 'ok', "$state, after $command[0]");
	}
	is(rows(), $rows, "$state: $rows rows are there") if $rows;
	chmod 0700, $wal;
	restore();
}

note 'A bad block outside the WAL';
{
	local @ENV{qw(NVWAL_FAULTS LD_PRELOAD)} = ($saved, "$ENV{NVWAL_TEST_PROGRAMS}/faults.so");
	copy($ring, "$data/ring");
	alter_system("nvwal_path = 'ring'\nnvwal_emulate = off");
	append_to_file("$saved/listed", 2**20);
	like(foretold($node, qr/has a bad block/, 'a bad block')->{refusal}{hint},
		qr/^Run "nvwalctl drain"/, 'status does not call an undrained ring empty');
}
restore();

note 'WAL beyond the end, in a page that the ring has not drained into';
$node->start;
$node->sql("SELECT pg_logical_emit_message(true, '', repeat('x', 20000))");
my $old_ring = slurp_file($ring);
my ($name, $place) = split /\|/,
  $node->sql('SELECT w.* FROM pg_stat_nvwal, pg_walfile_name_offset(durable) w');
$node->sql('INSERT INTO t VALUES (22)');
drain();
$node->crash;
overwrite($ring, 0, $old_ring);
foretold($node, $older, 'of this timeline');

# The segments of an abandoned timeline are recycled with WAL from the same positions.
overwrite("$wal/$name", 4 + 8192 * $_, pack('L', 7)) for int($place / 8192), int(($place + 15) / 8192);
foretold($node, 'ok', 'of another timeline');
restore();

note 'An older copy of the ring that ends with a page';
$node->start;
$node->sql('SELECT pg_switch_wal()');
my $at_page = slurp_file($ring);
$node->sql('INSERT INTO t VALUES (22)');
drain();
$node->crash;
overwrite($ring, 0, $at_page);
my $before = fingerprint($wal, $ring);
foretold($node, $older, 'a copy that ends with a page');
refusal_like(ctl('drain', -D => $data), $older, 'drain refuses it too');
is(fingerprint($wal, $ring), $before, 'and nothing is padded over');
restore();

note 'Stock has run, and missed nothing';
$node->start;
$node->sql('CHECKPOINT');
drain();
$node->crash;
stock();
foretold($node, 'ok', 'stock has run, and the ring was empty');

note 'Copies of a running server';
my $copy = Nvwal::Test::Node->new('copy');

sub snapshot ()
{
	$copy->stop('immediate') if $copy->postmaster_pid;
	rmtree([ $copy->data_dir, $copy->ring ]);
	$node->sql('CHECKPOINT');
	system_or_bail('cp', '-aL', $data, $copy->data_dir);
	unlink $copy->data_dir . '/postmaster.pid';
	return $copy->configure(port => $copy->port);
}

foretold(snapshot(), qr/in use by another process.*$lost/s, "a snapshot, on its source's ring");
foretold($copy->use_ring, qr/there is no ring.*$lost/s, 'a snapshot, on a ring of its own');
ctl('discard', '--force', -D => $copy->data_dir);
my $status = ctl('status', -D => $copy->data_dir);
like("$status->{forgotten} @{ $status->{messages} }", qr/^1 .*new timeline/, 'status says that it has forgotten');
$before = fingerprint($copy->data_dir);
refusal_like(ctl('disable', -D => $copy->data_dir), qr/new timeline.*Start the server once/, 'stock may not recover it');
is(fingerprint($copy->data_dir), $before, 'and disable changes nothing');
foretold($copy, 'ok', 'a snapshot, after discard');
$copy->stop;
ok(!ctl('status', -D => $copy->data_dir)->{forgotten}, 'once it has started, it has forgotten nothing');
is(ctl('disable', -D => $copy->data_dir)->{exit}, 0, 'and may leave');

my $session = $node->background_psql('postgres');
$session->query_safe("SELECT pg_backup_start('snapshot', true)");
snapshot();
append_to_file($copy->data_dir . '/backup_label', $session->query('SELECT labelfile FROM pg_backup_stop(false)') . "\n");
$session->quit;
copy($_, $copy->data_dir . '/pg_wal') for glob "$wal/0*";
$copy->use_ring;
copy("$data/postmaster.pid", $copy->data_dir);
like(ctl('status', -D => $copy->data_dir)->{refusal}{message}, qr/was copied from/, "the source's postmaster.pid bars a start");
unlink $copy->data_dir . '/postmaster.pid';
is(foretold($copy, 'ok', 'a snapshot with a label')->{verdict}, 'safe', 'which needs no ring');

note 'A marker that pg_rewind has copied';
$node->configure(wal_keep_size => '64MB')->reload;
$copy->stop;
$copy = Nvwal::Test::Node->standby('rewound', $node, nvwal_path => '');
$copy->start;
$copy->promote;
$copy->stop;
$node->sql('INSERT INTO t VALUES (22); CHECKPOINT');
system_or_bail("$ENV{NVWAL_STOCK}/bin/pg_rewind", '--no-sync', -D => $copy->data_dir,
	'--source-server' => $node->connstr('postgres'));
stock($copy->data_dir);
ok(-e $copy->marker, "stock pg_rewind has copied its source's marker");
foretold($copy->use_ring(port => $copy->port), 'ok', 'rewound, run as stock and stopped');
is($copy->sql('SELECT count(*) FROM t'), 23, 'it has every row');

done_testing();
