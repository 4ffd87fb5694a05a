# A full or failing disk, an unsafe shutdown, and bad blocks; see tap-tests/faults/.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $faults = PostgreSQL::Test::Utils::tempdir();
local $ENV{NVWAL_FAULTS} = $faults;

my $node = Nvwal::Test::Node->primary('primary');
local $ENV{LD_PRELOAD} = "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";

sub with_fault ($name, $value, $code, $directory = $faults)
{
	append_to_file("$directory/$name", $value);
	$code->();
	return unlink "$directory/$name";
}

sub wait_for_exit ($pattern)
{
	$node->wait_for_log(qr/$pattern.*database system is shut down/s);
	return $node->stop('immediate', fail_ok => 1);
}

$node->start;
$node->sql('CREATE TABLE t (n int)');

my $load = $node->start_load;
$load->wait_for_commits(1);
with_fault(disk_full => '', sub {
	$node->wait_for_log(qr/No space left on device\n.*waits until there is room/);
	$node->stop('fast', fail_ok => 1);
	wait_for_exit(qr/PANIC: .*could not write to file "pg_wal.*No space left on device/);
	$node->refuses_to_start(qr/No space left on device/, 'with pg_wal and the ring full, the cause is in the log');
});
$node->start;
is_deeply([ $load->lost_by($node) ], [], 'once there is room, the server starts with every commit');

# With this, a failed fsync is an ERROR, and the server lives to be asked.
$node->configure(data_sync_retry => 'on')->restart;
for my $fault ([ disk_full => 'write to' ], [ sync_fails => 'fsync' ])
{
	my ($name, $verb) = @$fault;

	$node->wait_until("count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'nvwal drainer'");
	with_fault($name => '', sub {
		my $offset = -s $node->logfile;
		my $before = $node->lsn('insert');

		$node->sql('INSERT INTO t VALUES (1)');
		$node->wait_for_log(qr/ERROR: .*could not $verb file/, $offset);
		is($node->stat_nvwal("drained <= '$before' AND durable > '$before'"),
			't', "$name: commits go on, and drained stays");
	});
}
my $flushed = $node->lsn('flush');
$node->wait_until("drained >= '$flushed' FROM pg_stat_nvwal");

my $writer = $node->background_psql('postgres');
with_fault(sync_hangs => '', sub {
	$writer->query_until(qr/go/, "\\echo go\nSELECT pg_logical_emit_message(true, '', repeat('x', 1 << 22));\n");
	$node->wait_until("array_agg(wait_event) @> '{NvwalDrain,NvwalDrainSync}' FROM pg_stat_activity");
	cmp_ok($node->stat_nvwal('ring_full_waits'), '>', 0, 'a full ring behind a slow disk shows as waits');
});
$writer->quit;

# A standby runs out of room for a new segment, and then for the drain that the
# end of its stream calls for.
my $standby = Nvwal::Test::Node->standby('standby', $node, nvwal_size => '64MB',
	log_line_prefix => '%b[%p] ');
my $standby_faults = PostgreSQL::Test::Utils::tempdir();
{
	local $ENV{NVWAL_FAULTS} = $standby_faults;
	$standby->start;
}
for my $event (sub { $node->sql('SELECT pg_switch_wal()'); $node->write_wal(1) },
	sub { $node->write_wal(1); $node->restart })
{
	$node->wait_for_catchup($standby);
	with_fault(disk_full => '', sub {
		my $offset = -s $standby->logfile;

		$event->();
		$standby->wait_for_log(qr/startup\[\d+\] WARNING: .*No space left on device/, $offset);
		is($standby->sql('SELECT count(*) FROM t'), 2, 'a standby with a full disk goes on answering');
	}, $standby_faults);
}
$node->wait_for_catchup($standby);
$standby->stop;

# Emulated memory has no health to ask about; an ordinary file may.
$node->configure(nvwal_path => 'ring', nvwal_emulate => 'off', Nvwal::Test::Node::no_drainer());
with_fault(shutdowns => 3, sub { $node->restart });
$node->sql('INSERT INTO t VALUES (1)');
my $undrained = $node->stat_nvwal("2^21 + (drained - '0/0') % size");
$node->crash;

with_fault(shutdowns => 4, sub {
	$node->refuses_to_start(qr/unsafe shutdown.*newest commits may be missing.*nvwalctl discard/s,
		'an unsafe shutdown');
});
append_to_file("$faults/shutdowns", 3);
for my $kind (qw(listed poisoned))
{
	with_fault($kind => 4096, sub {
		$node->refuses_to_start(qr/bad block in its header/, "a $kind block in the header");
	});
	with_fault($kind => $undrained, sub {
		$node->refuses_to_start(qr/bad block in undrained WAL.*Commits between \S+ and \S+ may be lost/s,
			"a $kind block in undrained WAL");
	});
}
unlink "$faults/shutdowns";
$node->start;
ok($node->log_contains(qr/WARNING: .*could not read the unsafe shutdown count/),
	'a count that can no longer be read is reported');

for my $kind (qw(listed poisoned))
{
	my $unused = $node->stat_nvwal("2^21 + (durable + 65536 - '0/0') % size");

	$node->crash;
	with_fault($kind => $unused, sub {
		$node->refuses_to_start(qr/has a bad block\n.*Nothing is lost.*remove the file/s,
			"a $kind block where new WAL would go");
		unlink $node->data_dir . '/ring';
	});
	$node->start;
	is($node->sql('SELECT count(*) FROM t'), 3, 'and indeed nothing is lost');
}

with_fault(shutdowns => 3, sub { $node->restart; $node->stop });
with_fault(shutdowns => 4, sub {
	ok($node->start(fail_ok => 1), 'an unsafe shutdown after a clean stop is no concern');
});

done_testing();
