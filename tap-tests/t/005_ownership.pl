# A server never guesses about a ring: each row of the ownership table.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(foretold);
use Nvwal::Test::Faults qw(overwrite);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

use Digest::SHA;
use File::Copy qw(copy);
use File::Path qw(rmtree);

my $node = Nvwal::Test::Node->primary('owner', Nvwal::Test::Node::no_drainer());
my $other = Nvwal::Test::Node->primary('other');
my ($ring, $data) = ($node->ring, $node->data_dir);
my $rows = 0;

sub digest (@files)
{
	return [ map { -f $_ ? Digest::SHA->new->addfile($_)->hexdigest : 'none' } @files ];
}

sub refuses ($server, $pattern, $name)
{
	my @files = ($ring, $other->ring, $server->marker, glob $server->data_dir . '/pg_wal/0*');
	my $before = digest(@files);

	foretold($server, $pattern, $name);
	return is_deeply(digest(@files), $before, "$name: nothing changed");
}

# Start, check that all earlier commits are there, and crash with one more in the ring.
sub recovers ($name)
{
	$node->start;
	$node->sql('CREATE TABLE IF NOT EXISTS t (n int)');
	is($node->sql('SELECT count(*) FROM t'), $rows, $name);
	$node->sql('INSERT INTO t VALUES (' . ++$rows . ')');
	return $node->crash;
}

# Run $code, and then put $file back as it was.
sub keeping ($file, $code)
{
	copy($file, "$file.kept") or die "$file: $!";
	$code->();
	return rename "$file.kept", $file;
}

$other->start;
$other->stop;
recovers('a ring is created where there is none');

for my $case (
	[ 'missing', sub { unlink $ring }, qr/there is no ring at .*\Q$ring\E.*nvwalctl discard/s ],
	[ 'blank', sub { truncate $ring, 0 }, qr/there is no ring at/ ],
	[ 'truncated', sub { truncate $ring, 3 * 2**20 }, qr/is damaged.*truncated/s ],
	[ 'without state', sub { overwrite($ring, $_, 'x' x 8) for 4096, 8192 }, qr/is damaged.*checksums/s ],
	[ 'with a wrong position', sub { overwrite($ring, 16384, "\1") }, qr/is damaged.*position/s ],
	[ 'of a newer format', sub { overwrite($ring, 8, "\2") }, qr/format version is 2/ ],
	[ "another cluster's", sub { copy($other->ring, $ring) }, qr/is not the one.*\Q${\$other->data_dir}\E/s ])
{
	my ($what, $spoil, $pattern) = @$case;
	keeping($ring, sub { $spoil->(); refuses($node, $pattern, "marker, and the ring is $what") });
}
keeping($node->marker, sub {
	truncate $node->marker, 20;
	refuses($node, qr/marker ".*" is damaged/, 'damaged marker');
	unlink $node->marker;
	refuses($node, qr/not shut down cleanly.*nvwalctl discard/s, 'no marker, and an undrained ring');
});
keeping("$data/postgresql.conf", sub {
	$node->configure(nvwal_path => '');
	refuses($node, qr/nvwal_path is empty.*\Q$ring\E/s, 'marker, and nvwal_path is gone');
});
append_to_file("$data/backup_label", "placed by hand\n");
refuses($node, qr/not shut down cleanly.*remove "backup_label"/s, 'a new backup_label, and an undrained ring');
for my $path ('', "$ring.new")
{
	keeping("$data/postgresql.conf", sub {
		$node->configure(nvwal_path => $path);
		refuses($node, qr/\Q$ring\E" was not shut down cleanly/, "the same, with nvwal_path = '$path'");
	});
}
unlink "$data/backup_label";

copy($ring, "$ring.old");
overwrite($ring, 4096, 'x' x 8);
recovers('after all that, and with one copy of the state damaged, nothing is lost');
keeping($ring, sub {
	copy("$ring.old", $ring);
	refuses($node, qr/is not the one/, 'an older copy of the ring has an older token');
});

my $copy = Nvwal::Test::Node->new('copy');
system_or_bail('cp', '-a', $data, $copy->data_dir);
refuses($copy, qr/belongs to another data directory.*\Q$data\E/s, 'a copy of a crashed directory');
rmtree($copy->data_dir);

# Stock PostgreSQL knows nothing of markers, but does not know our settings either.
system_or_bail('cp', '-a', $data, "$data.intact");
my @stock = ("$ENV{NVWAL_STOCK}/bin/postgres", '--single', -D => $data);
command_fails_like([ @stock, 'postgres' ], qr/unrecognized configuration parameter "nvwal_path"/,
	'stock PostgreSQL refuses while the settings are there');
system_or_bail('sh', '-c', '"$@" </dev/null', 'sh', @stock, '--config-file=/dev/null', 'postgres');
refuses($node, qr/does not continue the WAL/, 'a directory that stock has recovered without the ring');
rmtree($data);
rename "$data.intact", $data;

# The snapshot has the right marker, but pg_wal has moved on without it.
for my $end (qw(crash stop))
{
	$node->start;
	system_or_bail('cp', '-a', $data, "$data.snapshot");
	$node->write_wal(3);
	$node->$end;
	rename $data, "$data.current";
	rename "$data.snapshot", $data;
	unlink "$data/postmaster.pid";
	refuses($node, qr/does not continue the WAL/, "an older snapshot restored in place after a $end");
	rmtree($data);
	rename "$data.current", $data;
}
recovers('the right directory still starts');

sub swap_rings ()
{
	return rename($ring, "$ring.swap") && rename($other->ring, $ring) && rename("$ring.swap", $other->ring);
}

$other->start;
$other->crash;
swap_rings();
refuses($node, qr/is not the one.*\Q${\$other->data_dir}\E/s, 'two devices swap names: the first');
refuses($other, qr/is not the one.*\Q$data\E/s, 'two devices swap names: the second');
swap_rings();
$other->start;
$other->stop;

$node->start;
$other->configure(nvwal_path => $ring);
$other->refuses_to_start(qr/is in use by another process/, 'no marker, and the ring is held');
$node->stop;
refuses($other, qr/belongs to another cluster.*\Q$data\E.*nvwalctl discard/s, "no marker, and another cluster's clean ring");

$other->configure(nvwal_path => $other->ring);
overwrite($other->ring, 0, 'my notes');
refuses($other, qr/is not a ring, and is not blank/, 'a file that is something else');
truncate $other->ring, 0;
truncate $other->ring, 2**20;
ok($other->start(fail_ok => 1), 'a blank file becomes a ring');
$other->stop;

# A copy of the files in backup mode brings along a marker and an inner ring.
$node->configure(nvwal_path => 'ring')->start;
my $session = $node->background_psql('postgres');
$session->query_safe("SELECT pg_backup_start('test', true)");
system_or_bail('cp', '-a', $data, $copy->data_dir);
my $label = $session->query('SELECT labelfile FROM pg_backup_stop(false)');
$session->quit;
copy($_, $copy->data_dir . '/pg_wal') for glob "$data/pg_wal/0*";
append_to_file($copy->data_dir . '/backup_label', "$label\n");
unlink $copy->data_dir . '/postmaster.pid';
truncate $copy->data_dir . '/ring', 2**20;
$copy->configure(port => $copy->port)->start;
is($copy->sql('SELECT count(*) FROM t'), $rows, 'with a new backup_label, a copied marker and a torn ring mean nothing');

$node->crash;
unlink $node->marker;
append_to_file("$data/backup_label", "placed by hand\n");
$ring = "$data/ring";
refuses($node, qr/not shut down cleanly/, "but the directory's own inner ring is no copy");

done_testing();
