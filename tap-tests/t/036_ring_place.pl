# Paths and names that would put a ring where it is lost, or leave a server without one.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir;
my $REFUSAL = qr/ring ".*" must not (?:lie in|have a name)/;

my $node = Nvwal::Test::Node->small('primary');
$node->use_ring(Nvwal::Test::Node::no_drainer());
my $data = $node->data_dir;

# Links into PostgreSQL's folders, and out of them.
symlink "$data/pg_notify", "$scratch/link";
rename "$data/pg_replslot", "$scratch/slots";
symlink "$scratch/slots", "$data/pg_replslot";
mkdir $_ for "$scratch/space", "$scratch/folder", "$data/pg_stat_mine";
$node->start;
$node->sql("CREATE TABLESPACE space LOCATION '$scratch/space'");

sub backup ($path, @program)
{
	return [
		@program, '-Ncfast',
		-d => $node->connstr,
		"-D$scratch/copy", "-T$scratch/space=$scratch/space2", "--nvwal-path=$path"
	];
}

note 'Programs';
my @folders = map { s{^\Q$data\E/}{}r } grep { -d && !/pg_wal$|mine$/ } glob "$data/* $data/pg_wal/*";
cmp_ok(scalar @folders, '>=', 18, "PostgreSQL's folders are found");
for my $path ((map { "$_/ring" } @folders),
	qw(pgsql_tmp/ring pgsql_tmp.ring pg_wal/../pg_serial/ring standby.signal pg_wal/xlogtemp.1))
{
	command_fails_like([ 'initdb', "$scratch/new", "--nvwal-path=$path" ], $REFUSAL, "initdb: $path");
}
for my $program (['nvwal-basebackup'], [qw(pg_basebackup -Fn)])
{
	command_fails_like(backup('pg_snapshots/ring', @$program), $REFUSAL, "@$program: pg_snapshots");
	command_fails_like(backup('dev/dax0.0', @$program),
		qr/\A[^\n]*directory does not exist.*begins with "\/"/s,
		"@$program: a device without its slash, at once");
}
command_fails_like(backup('mnt/pmem/ring', 'nvwal-basebackup'),
	qr/will fail at its end.*directory does not exist/s, 'a folder that the source lacks');
is_deeply([ grep { -e } map { "$scratch/$_" } qw(new copy space2) ], [], 'nothing is left');

command_fails_like(
	[
		qw(nvwal-receivewal --no-loop --endpos=0/1 --nvwal-size=2), -d => $node->connstr,
		"-D$scratch/folder", "--nvwal-path=$data/pg_subtrans/ring"
	],
	$REFUSAL, "nvwal-receivewal: a server's pg_subtrans");
like(ctl('check', "--nvwal-path=$data/pg_stat_tmp/ring")->{findings}[0]{message},
	$REFUSAL, 'nvwalctl check');

note 'A dot for the underscore';
for my $name (split /\n/, $node->sql(q{SELECT name FROM pg_settings WHERE name LIKE 'nvwal%'}))
{
	my $misspelt = $name =~ s/_/./r;

	like(($node->psql('postgres', "ALTER SYSTEM SET $misspelt = 'on'"))[2],
		qr/"\Q$misspelt\E".*underscore/s, "ALTER SYSTEM refuses $misspelt");
}
$node->sql('CREATE TABLE t AS SELECT 42');
$node->crash;
command_fails_like([ 'postgres', -D => $data, qw(-C port -c NVWAL.Path=ring) ],
	qr/"nvwal.path".*"nvwal_path"/s, 'so does the command line');
append_to_file("$data/postgresql.auto.conf", "nvwal.size = 2MB\n");
$node->refuses_to_start(qr/"nvwal.size".*underscore/s, 'and a server with it in a file');
unlink "$data/postgresql.auto.conf";

note 'A crashed ring in such a place';
system_or_bail('mv', $node->ring, "$data/pg_snapshots/ring");
$node->configure(nvwal_path => 'pg_snapshots/ring');
$node->refuses_to_start(qr/$REFUSAL.*nvwalctl drain/s, 'the server says to drain it');
is(ctl('drain', -D => $data)->{exit}, 0, 'which works');
command_checks_all([ 'nvwalctl', 'status', -D => $data ],
	2, [$REFUSAL], [], 'nvwalctl status foresees that the server still refuses');

append_to_file("$scratch/outside", '');
symlink "$scratch/outside", "$data/pg_serial/link";
for my $path ("$scratch/link/ring", "$scratch/slots/ring", 'pg_serial/link',
	(glob "$scratch/space/PG_*")[0] . '/ring')
{
	$node->configure(nvwal_path => $path);
	$node->refuses_to_start($REFUSAL, "server: $path");
}

$node->configure(nvwal_path => 'pg_stat_mine/ring')->start;
is($node->sql('TABLE t'), 42, "a folder of the user's own will do, and no commit was lost");

done_testing();
