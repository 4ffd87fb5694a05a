# Sources and options that pg_basebackup copes with give a standby that follows.

use v5.36;
use warnings FATAL => 'all';

use IPC::Run;
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir;

# A primary that was once restored, and still has the settings for that.
my $primary = Nvwal::Test::Node->small('primary');
$primary->use_ring(
	recovery_target_timeline => 1,
	recovery_min_apply_delay => '1h',
	hot_standby => 'off',
	restore_command => 'false');
$primary->start;
$primary->stop;
$primary->set_recovery_mode;
$primary->start;
$primary->wait_until('NOT pg_is_in_recovery()');
$primary->sql('CREATE TABLE t (note text)');

# The running server knows nothing of this one.  The file ends without a newline.
my $auto_conf = $primary->data_dir . '/postgresql.auto.conf';
append_to_file($auto_conf, "recovery_target = 'immediate'\n# hands off");
chmod 0400, $auto_conf;

# Returns the node, or nothing if the command fails, and the messages.
sub build ($name, $source, @command)
{
	my $node = Nvwal::Test::Node->new($name);
	my $ok = IPC::Run::run([ @command, '-Ncfast', -d => $source->connstr, -D => $node->data_dir ],
		'&>', \my $output);

	ok($ok, "$name: the backup succeeds") or diag $output;
	return ($ok ? $node->configure(port => $node->port) : undef, $output);
}

sub ring_options ($name)
{
	return ("--nvwal-path=$ENV{NVWAL_SHM}/$name.ring", '--nvwal-emulate');
}

sub follows ($node)
{
	my $name = $node->name;

	is((stat $node->data_dir . '/postgresql.auto.conf')[2] & oct 777,
		oct 400, "$name: postgresql.auto.conf is still read-only");
	$node->start;
	$primary->sql("INSERT INTO t VALUES ('$name')");
	$node->wait_until("count(*) = 1 FROM t WHERE note = '$name'");
	return is($node->stat_nvwal('path, pg_is_in_recovery()'),
		$node->ring . '|t', "$name: it follows, with its own ring");
}

my ($streamed, $output) =
  build('streamed', $primary, 'nvwal-basebackup', '--target=client', ring_options('streamed'));
like($output, qr/gets recovery_target_timeline = 'latest' in place of the source's '1'/,
	'it says what it overrides');
like($output, qr/will run the source's restore_command/, 'and what it leaves to the user');
follows($streamed);

my $host_file = "$scratch/host.conf";
append_to_file($host_file, "nvwal_path = '$ENV{NVWAL_SHM}/fetched.ring'\nnvwal_size = 2\n");
append_to_file($host_file, "nvwal_emulate = on\n");
$primary->configure(wal_keep_size => '16MB')->reload;
my ($fetched) =
  build('fetched', $primary, qw(nvwal-basebackup -Xfetch), "--nvwal-settings=$host_file");
follows($fetched->configure(include => $host_file));
$fetched->stop('immediate');

my ($bare) = build('bare', $primary, qw(nvwal-basebackup -Xnone), ring_options('bare'));
is(substr(slurp_file($bare->ring), 0, 8), 'NVWALRNG', 'the ring is made without a stream too');
follows($bare);
$bare->stop('immediate');

my ($plain) = build('plain', $primary, qw(pg_basebackup -Fn -R), ring_options('plain'));
like(
	slurp_file($plain->data_dir . '/postgresql.auto.conf'),
	qr/^recovery_target = 'immediate'\n# hands off\nprimary_conninfo = .*^nvwal_path = /ms,
	'pg_basebackup only adds to the settings');

# On a standby a delay is in force, and so is meant.
chmod 0600, $streamed->data_dir . '/postgresql.auto.conf';
$streamed->sql("ALTER SYSTEM SET recovery_min_apply_delay = '2s'");
my ($delayed) = build('delayed', $streamed, 'nvwal-basebackup', ring_options('delayed'));
command_like([ qw(postgres -C recovery_min_apply_delay -D), $delayed->data_dir ],
	qr/^2000$/, "a delayed standby's copy is delayed");
$streamed->stop('immediate');

my $table = $primary->sql("SELECT pg_relation_filepath('t')");
$primary->stop;
$primary->corrupt_page_checksum($table, 0);
$primary->start;
command_fails_like(
	[ qw(nvwal-basebackup -Ncfast -d), $primary->connstr, "-D$scratch/bad", ring_options('bad') ],
	qr/checksum error occurred/, 'a bad page fails the backup');
ok(-f "$scratch/bad/$table", 'and the copy is kept, as pg_basebackup keeps it');

done_testing();
