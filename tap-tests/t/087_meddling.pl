# Someone deletes or changes a running server's ring, or the segment that it is filling.

use v5.36;
use warnings FATAL => 'all';

use File::Compare qw(compare);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $COUNT = 'SELECT count(*) FROM t';
my $node = Nvwal::Test::Node->small('primary', has_archiving => 1);
$node->use_ring(nvwal_size => '4MB', shared_buffers => '16MB', autovacuum => 'off', restart_after_crash => 'on')->start;
$node->sql('CREATE TABLE t (n int)');

# Returns the path of the segment that is being filled.
sub commit_and_drain ()
{
	my $name = $node->sql('INSERT INTO t VALUES (1) RETURNING pg_walfile_name(pg_current_wal_insert_lsn())');

	$node->sql("SELECT pg_ls_dir('pg_wal')");
	return $node->data_dir . "/pg_wal/$name";
}

sub archived ($path)
{
	my $name = $path =~ s{.*/}{}r;

	$node->sql('INSERT INTO t VALUES (1); SELECT pg_switch_wal()');
	$node->wait_until("last_archived_wal >= '$name' FROM pg_stat_archiver");
	return $node->archive_dir . "/$name";
}

sub zero ($path)
{
	my $size = -s $path;

	truncate $path, 0;
	return truncate $path, $size;
}

$node->sql('SELECT pg_switch_wal()');
my %MEDDLE = (deleted => sub ($path) { unlink $path }, truncated => sub ($path) { truncate $path, 10 }, zeroed => \&zero);
for my $how (sort keys %MEDDLE)
{
	my $path = commit_and_drain();

	$MEDDLE{$how}->($path);
	my ($records) = run_command([ 'pg_waldump', archived($path) ]);
	is(scalar(() = $records =~ /desc: COMMIT/g), 2, "a segment that was $how is archived whole");
}

# After a start, the ring does not vouch for the WAL before it.
commit_and_drain();
$node->restart;
my $path = commit_and_drain();
rename $path, "$path.moved";
like(($node->psql('postgres', 'INSERT INTO t VALUES (1); SELECT pg_switch_wal()'))[2],
	qr/has been deleted or changed.*Put it back/s, 'if the ring cannot restore it, that is an error');
ok(!-e $path, 'and no file takes its name');
rename "$path.moved", $path;
is(compare(archived($path), $path), 0, 'once it is back, the drain goes on');

my $standby = Nvwal::Test::Node->standby('standby', $node, archive_mode => 'off');
$standby->start;
$node->make_synchronous($standby);
for my $server ($node, $standby)
{
	unlink $server->ring;
	$server->wait_for_log(qr/ring ".*" has been deleted or replaced/);
	$server->wait_until("missing AND pg_stat_file('pg_wal/nvwal_marker', true) IS NULL FROM pg_stat_nvwal");
}
my $expected = $node->sql("INSERT INTO t VALUES (1); $COUNT");
$_->crash for $node, $standby;
$standby->start;
$standby->promote;
is($standby->sql($COUNT), $expected, 'a standby whose ring was deleted keeps what it acknowledges');
$standby->stop;
$node->configure(synchronous_standby_names => '')->start;
is($node->sql("$COUNT; SELECT missing FROM pg_stat_nvwal"), "$expected\nf", 'so does a primary, which makes a new ring');

# The postmaster restarts the server with the old ring still open.
unlink $node->ring;
$node->wait_until("pg_stat_file('pg_wal/nvwal_marker', true) IS NULL");
my $offset = -s $node->logfile;
kill KILL => $node->sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'");
$node->wait_for_log(qr/ready to accept connections/, $offset);
ok(-e $node->ring, "a process's crash makes a new ring too");

for my $case ([ truncated => qr/It has been truncated|there is no ring/ ], [ zeroed => qr/there is no ring/ ])
{
	my ($how, $cause) = @$case;

	commit_and_drain();
	$offset = -s $node->logfile;
	$how eq 'zeroed' ? zero($node->ring) : truncate $node->ring, 4096;
	$node->wait_for_log(qr/database system is shut down/, $offset);
	like(slurp_file($node->logfile, $offset), qr/PANIC: +ring ".*" has been \w+ while in use.*FATAL: .*$cause/s,
		"a server whose ring was $how says why it stops");
	$node->stop('immediate', fail_ok => 1);
	system_or_bail('nvwalctl', 'discard', '--force', -D => $node->data_dir);
	$node->start;
}

done_testing();
