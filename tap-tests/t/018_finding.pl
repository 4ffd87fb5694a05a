# The tools find a directory and its settings as the server does, and so does a
# server that asks whether another directory still names a ring.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use File::Path qw(rmtree);
use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint foretold);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Nvwal::Test::Node->small('old', allows_streaming => 0);
$node->use_ring(Nvwal::Test::Node::no_drainer());
my ($old, $ring, $base) = ($node->data_dir, $node->ring, $node->basedir);
my $settings = slurp_file("$old/postgresql.conf");

my $rival = Nvwal::Test::Node->new('rival');
my $taken = qr/belongs to data directory "\Q$old\E"/;

sub write_file ($file, $text)
{
	unlink $file;
	return append_to_file($file, $text);
}

# Run the server with this command line, commit a row, and stop it in this mode.
sub run_with ($mode, @words)
{
	system_or_bail('pg_ctl', 'start', -l => $node->logfile, @words);
	my $data = $node->sql('INSERT INTO t VALUES (1); SHOW data_directory');
	return system_or_bail('pg_ctl', 'stop', -D => $data, -m => $mode);
}

sub rows_under_stock (@words)
{
	IPC::Run::run([ "$ENV{NVWAL_STOCK}/bin/postgres", '--single', @words, 'postgres' ],
		'<' => \"SELECT count(*) FROM t\n", '>&' => \my $output);
	return $output =~ /count = "(\d+)"/ ? $1 : $output;
}

$node->start;
$node->sql('CREATE TABLE t (n int)');
$node->stop;
system_or_bail('cp', '-a', $old, $rival->data_dir);
foretold($rival->configure(port => $rival->port), $taken, 'a copy beside a stopped server');

note 'Settings as people write them';
symlink $ring, "$base/it's a link";
mkdir "$old/conf.d";
for my $case (
	[ 'Windows line ends', "nvwal_path = '$ring'\r\n" ],
	[ 'no equals sign or last newline', "\tNVWAL_Path\t'$ring'\t# was '/dev/dax0.0'" ],
	[ 'a link, with a quote', "nvwal_path='$base/it''s a link'\n" ],
	[ 'a relative path, with an escape', "nvwal_path = '../it\\'s a link'\n" ])
{
	write_file("$old/postgresql.conf", "${settings}nvwal_path = ''\ninclude_dir 'conf.d'\n");
	write_file("$old/conf.d/ring.conf", $case->[1]);
	like(ctl('status', -D => $rival->data_dir)->{refusal}{message}, $taken, "$case->[0]: the owner names its ring");
	is(ctl('status', -D => $old)->{ring}{owner}, $old, "$case->[0]: and status finds it");
}
write_file("$old/conf.d/ring.conf", "\xef\xbb\xbfnvwal_path = '$ring'\n");
foretold($node, qr/unrecognized configuration parameter|syntax error/, 'a byte order mark');

note 'nvwal_path on the command line';
write_file("$old/conf.d/ring.conf", '');
run_with('fast', -D => $old, -o => "--nvwal-path=$ring");
foretold($rival, $taken, "a ring that its owner's last command line named");
run_with('immediate', -D => $old, -o => "-c nvwal_path=$ring");
my $status = ctl('status', -D => $old);
like("$status->{verdict} @{ $status->{messages} }", qr/^needs_ring .*same command line/, 'status goes by that too');
like("@{ ctl('disable', -D => $old)->{messages} }", qr/Leave nvwal_path out/, 'and disable points it out');

note 'config_file';
my $file = "$base/my settings.conf";
my $rows = 2;
for my $given ($old, undef)
{
	my $name = $given ? 'config_file with -D' : 'config_file with PGDATA';
	local $ENV{PGDATA} = $old;

	write_file($file, $settings);
	run_with('immediate', $given ? (-D => $given) : (), -o => "-c 'config_file=$file'");
	is(ctl('status')->{verdict}, 'needs_ring', "$name: status reads it");

	system_or_bail('cp', '-a', $old, "$base/copy");
	ctl('discard', '--force', -D => "$base/copy");
	unlink "$base/copy/pg_wal/nvwal_forgotten";
	is_deeply(ctl('disable', -D => "$base/copy")->{settings}, [], "$name: a copy is not led to it");
	rmtree("$base/copy");

	is(ctl('disable')->{exit}, 0, "$name: disable works");
	is(rows_under_stock("--config-file=$file"), ++$rows, "$name: stock has every commit");
}

note 'data_directory';
my $new = "$base/new";
write_file("$old/postgresql.conf", $settings);
run_with('fast', -D => $old);
system_or_bail('cp', '-a', $old, $new);
$node->configure(data_directory => $new);

# pg_ctl would wait for a postmaster.pid in the old directory.  The server takes the last -D.
run_with('immediate', -D => $new, -o => "-D '$old'");
my $before = fingerprint("$old/pg_wal");
is("@{ ctl('status', -D => $_) }{qw(verdict directory)}", "needs_ring $new", "status -D $_ finds the data")
  for $old, "$old/postgresql.conf", $new;
cmp_ok(ctl('disable', -D => $old)->{bytes}, '>', 0, 'disable drains the directory that the server used');
is(fingerprint("$old/pg_wal"), $before, 'and not the one that it was given');
is(rows_under_stock(-D => $old), $rows + 2, 'stock has every commit');

write_file("$old/postgresql.conf", $settings);
unlink $ring;
run_with('immediate', -D => $new, -o => "-D '$old' -c 'data_directory=$new'");
refusal_like(ctl('disable', -D => $old), qr/also configures data directory "\Q$new\E"/,
	'data_directory on the command line: the settings stay while that directory needs them');
is(ctl('disable', -D => $new)->{exit}, 0, 'it can be disabled by its own name');
is(rows_under_stock(-D => $old, "--data-directory=$new"), $rows + 3, 'and stock has every commit');

done_testing();
