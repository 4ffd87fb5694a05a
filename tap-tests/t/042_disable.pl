# nvwalctl disable hands a crashed directory to unpatched PostgreSQL.

use v5.36;
use warnings FATAL => 'all';

use Encode qw(decode);
use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->primary('primary', Nvwal::Test::Node::no_drainer());
my $directory = $node->data_dir;
my $ring = "$ENV{NVWAL_SHM}/it's \"caf\xc3\xa9\" \\ #1";

$node->configure(nvwal_path => $ring, nvwal_size => '32MB', archive_mode => 'on');
$node->start;
$node->sql('CREATE TABLE t AS SELECT 1 AS n');
my $full_segment = $node->sql('SELECT pg_walfile_name(pg_current_wal_insert_lsn())');
$node->write_wal(16);
$node->sql('INSERT INTO t VALUES (2)');
$node->crash;

# Move the configuration out, as Debian keeps it, and spread the settings around.
my $etc = $node->basedir . '/etc';
my $others = "# nvwal_size = 3\r\nnvwal_ext.note = 'kept'\r\nwork_mem = 5MB";
mkdir $_ for $etc, "$etc/conf.d";
rename "$directory/postgresql.conf", "$etc/postgresql.conf";
append_to_file("$etc/postgresql.conf",
	"data_directory = '$directory'\nhba_file = '$directory/pg_hba.conf'\n"
	  . "include_dir 'conf.d'\ninclude_if_exists = 'absent'\ninclude = 'linked'\n");
append_to_file("$etc/linked", "  NVWAL_Transport tcp # why not\r\n$others");
chmod 0644, "$etc/linked";
symlink '../linked', "$etc/conf.d/again.conf";
append_to_file("$directory/postgresql.auto.conf", "nvwal_rdma_ports='7471'");

my @watched = ($etc, "$directory/pg_wal", "$directory/postgresql.auto.conf", $ENV{NVWAL_SHM});
my $before = fingerprint(@watched);
refusal_like(ctl('disable', -D => $directory), qr/postgresql\.conf.*kept elsewhere/,
	'it does not claim success without the configuration');
chmod 0444, "$etc/postgresql.conf";
refusal_like(ctl('disable', -D => $etc), qr/could not change.*postgresql\.conf/, 'nor if that is read-only');
chmod 0600, "$etc/postgresql.conf";
rename $ring, "$ring.away";
refusal_like(ctl('disable', -D => $etc), qr/there is no ring/, 'nor without the ring');
rename "$ring.away", $ring;

my $dry = ctl('disable', '-n', -D => $etc);
my %planned = map { lc $_->{name} => $_->{value} } @{ $dry->{settings} };
is(join(' ', sort keys %planned),
	'nvwal_emulate nvwal_insert_mode nvwal_path nvwal_rdma_ports nvwal_size nvwal_transport',
	'a dry run finds the settings in every file');
is_deeply([ $planned{nvwal_path}, $dry->{ring_path} ], [ (decode('UTF-8', $ring)) x 2 ],
	'a path stays text, from the configuration into JSON');
is(fingerprint(@watched), $before, 'none of that has changed anything');

symlink $etc, "$etc link";
is(ctl('disable', -D => "$etc link/")->{exit}, 0, 'disable works, through a symbolic link');
is(slurp_file("$etc/linked"), $others, 'other lines stay as they were');
is((stat "$etc/linked")[2] & oct 777, oct 644, 'and so does the mode');
ok(-l "$etc/conf.d/again.conf", 'and a link to a file');
ok(!-e $node->marker, 'the marker is gone');
ok(-e "$directory/pg_wal/archive_status/$full_segment.ready", 'a segment that it completed will be archived');
is_deeply([ @{ ctl('disable', -D => $etc) }{qw(exit settings)} ], [ 0, [] ], 'running it again does nothing');

IPC::Run::run([ "$ENV{NVWAL_STOCK}/bin/postgres", '--single', -D => $etc, 'postgres' ],
	'<' => \"SELECT sum(n) FROM t\n", '>&' => \my $output);
like($output, qr/automatic recovery.*sum = "3"/s, 'stock PostgreSQL recovers every commit');

done_testing();
