# A standby has the first part of a record, up to the end of a segment.  Its new primary
# has replaced that record, so the standby must stream that segment again, not the next.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $old = Nvwal::Test::Node->primary('old', autovacuum => 'off', wal_keep_size => '256MB');
$old->start;
$old->sql('CREATE TABLE t AS SELECT 1 AS n');
my ($new, $early, $late, $running) = map { Nvwal::Test::Node->standby($_, $old) } qw(new early late running);

$old->sql("SELECT pg_switch_wal(); INSERT INTO t VALUES (2)");
my ($torn, $torn_start) = split /\|/,
  $old->sql('SELECT file_name, lsn - file_offset FROM pg_current_wal_lsn() AS lsn, pg_walfile_name_offset(lsn)');
$old->sql("SELECT pg_logical_emit_message(false, '', repeat('x', setting::int), flush => true)"
	  . " FROM pg_settings WHERE name = 'wal_segment_size'");
$old->stop;

for my $node ($new, $early, $late, $running)
{
	for my $name (grep { /^[0-9A-F]{24}$/ && $_ le $torn } slurp_dir($old->data_dir . '/pg_wal'))
	{
		copy($old->data_dir . "/pg_wal/$name", $node->data_dir . "/pg_wal/$name") or die "could not copy $name: $!";
	}
}
$_->start for $new, $running;
$_->wait_until('count(*) = 2 FROM t') for $new, $running;
$new->promote;
$new->sql('INSERT INTO t VALUES (3)');

sub follows ($standby, $name)
{
	$standby->configure(primary_conninfo => $new->connstr, primary_slot_name => '');
	if ($standby == $running) { $standby->reload; }
	else { $standby->start; }
	ok($standby->poll_query_until('postgres', 'SELECT count(*) = 3 FROM t'), $name);
	is((slurp_file($standby->logfile) =~ /started streaming WAL from primary at (\S+) on timeline 2/)[0],
		$torn_start, 'its first stream leaves no gap');
	return $standby->stop;
}

follows($early, 'a standby follows a primary that is still in the segment of the torn record');
follows($running, 'so does one that was waiting for the rest of that record');
$new->sql("SELECT pg_switch_wal(); SELECT pg_logical_emit_message(false, '', repeat('y', 100000), flush => true)");
follows($late, 'and one that has gone on to the next');

# The WAL writer flushes whole pages, so until its transaction ends, only the first part of a record is streamed.
my $first = Nvwal::Test::Node->small('first');
$first->configure(autovacuum => 'off', wal_writer_delay => '10ms', wal_writer_flush_after => 0)->start;
$first->sql('CREATE TABLE t (n int)');
my $second = Nvwal::Test::Node->standby('second', $first)->configure(wal_retrieve_retry_interval => '50ms');
$second->start;
my $third = Nvwal::Test::Node->standby('third', $second);
$third->start;
$first->stop_background_writer;
$first->sql('SELECT pg_switch_wal(); INSERT INTO t VALUES (1)');
my $unfinished = $first->background_psql('postgres');
my $end = $unfinished->query_safe("BEGIN; SELECT pg_logical_emit_message(false, '', repeat('z', 100000))");
$third->wait_until("pg_last_wal_receive_lsn() BETWEEN '$end'::pg_lsn - 50000 AND '$end'::pg_lsn - 1");
$first->crash;
$unfinished->{run}->finish;
$second->promote;
$second->sql('INSERT INTO t VALUES (2)');
ok($third->poll_query_until('postgres', 'SELECT count(*) = 2 FROM t'),
	'a standby does not wait for the end of a record that is torn within its segment');

done_testing();
