# Memory that is not saved, and memory of which that is unknown.  A made-up sysfs puts
# ordinary files on it; tap-tests/lab/006_media.pl has real devices.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl foretold refusal_like);
use Nvwal::Test::Node;
use Nvwal::Test::Receiver;
use Nvwal::Test::Sysfs;
use PostgreSQL::Test::Utils;
use Test::More;

my $disk = PostgreSQL::Test::Utils::tempdir();
my $node = Nvwal::Test::Node->primary('primary', nvwal_path => "$disk/ring", nvwal_emulate => 'off');
my $sysfs = Nvwal::Test::Sysfs->new;
my %environment = $sysfs->environment;
local @ENV{ keys %environment } = values %environment;

my @UNARMED = ('nmem1/nfit/flags' => 'not_armed smart_notify ');
my @FLUSH_FAILED = ('nmem0/nfit/flags' => 'flush_fail ');

sub finding ($name)
{
	my ($found) = grep { $_->{name} eq $name } ctl('check', '--nvwal-size=2', "$disk/new")->{findings}->@*;

	return "$found->{result}: $found->{message}; " . ($found->{remedy} // '');
}

sub persistence () { return $node->stat_nvwal("concat_ws(': ', persistence, persistence_reason)"); }
sub rows () { return $node->sql('SELECT count(*) FROM t'); }

for my $case (
	[ qr/nmem1 is not armed.*replace the module/s, @UNARMED ],
	[ qr/nmem0 failed to save.*replace the module/s, 'nmem0/nfit/flags' => 'save_fail ' ],
	[ qr/nmem0 failed to restore/, 'nmem0/nfit/flags' => 'restore_fail ' ],
	[ qr/nmem0 missed the last writes/, @FLUSH_FAILED ],
	[ qr/region0 is marked read-only/, 'region0/read_only' => 1 ],
	[ qr/declares region0 volatile.*nvwal.memory/s, 'region0/devtype' => 'nd_volatile' ])
{
	my ($cause, @files) = @$case;

	$sysfs->is(@files);
	foretold($node, $cause, "@files");
	like(finding('medium'), qr/^problem: .*would not survive a power cut: .*$cause/, "@files: check");
}
command_fails_like([ qw(initdb --no-sync), "--nvwal-path=$disk/new", "$disk/cluster" ],
	qr/declares region0 volatile/, 'initdb refuses it too');
is_deeply([ grep { !/^\./ } slurp_dir($disk) ], [], 'and none of them leaves a file there');

for my $case (
	[ qr/^ok$/ ],
	[ qr/^ok$/, @FLUSH_FAILED, 'nmem0/nfit/dirty_shutdown' => 1 ],
	[ qr/^$/, provider => 'virtio-pmem' ],
	[ qr/^unknown: .*memmap=/, 'region0/mapping0' => undef ],
	[ qr/^unknown: module nmem1 does not report/, 'nmem1/nfit/flags' => undef ],
	[ qr/^unknown: the firmware does not say/, 'region0/persistence_domain' => undef ],
	[ qr/^unknown: this is a virtual machine/, '../cpuinfo' => "flags\t: fpu hypervisor clwb" ],
	[ qr/^unknown: only root can see/, 'region0/badblocks' => '2048 8' ])
{
	my ($expected, @files) = @$case;
	my $name = $files[0] // 'sound modules';
	my $offset = -s $node->logfile;

	$sysfs->is(@files);
	$node->start;
	my ($reason) = persistence() =~ /^unknown: (.*)/;
	like(persistence(), $expected, "$name: the view");
	is((slurp_file($node->logfile, $offset) =~ /WARNING: +it is unknown whether .* power cut: (.*)/)[0],
		$reason, "$name: the log");
	is((finding('medium') =~ /^unknown: .* power cut: (.*);/)[0], $reason, "$name: check");
	$node->stop;
}
like(finding('health'), qr/^unknown: only root/, 'check does not call a list empty that it cannot read');

$sysfs->is('../shutdowns' => 0);
like(finding('health'), qr/^ok: .*shutdowns are counted/, 'modules may count their unsafe shutdowns');
$sysfs->is('../shutdowns' => 0, '../no_module' => 1);
like(finding('health'), qr/^unknown: .*not counted/, 'but a device without any cannot');

# A crash leaves commits in the ring, and the module is found to have failed.
$sysfs->is;
$node->configure(Nvwal::Test::Node::no_drainer())->start;
$node->sql('CREATE TABLE t AS SELECT 1 AS n');
$node->crash;
$sysfs->is(@FLUSH_FAILED);
refusal_like(ctl('drain', -D => $node->data_dir), qr/unsafe shutdown/, 'flushes that were lost count as an unsafe shutdown');
$sysfs->is(@UNARMED);
foretold($node, qr/not armed.*"nvwalctl drain"/s, 'a crashed ring on a module that is not armed');
cmp_ok(ctl('drain', -D => $node->data_dir)->{bytes}, '>', 0, 'can still be drained');
$node->configure(nvwal_emulate => 'on')->start;
is(rows(), 1, 'with its commits');
is($node->stat_nvwal('medium'), 'emulated', 'and serves for a trial');
is(ctl('status', -D => $node->data_dir)->{verdict}, 'running', 'in which status finds no fault');
$node->stop;

# A module fails under a running server, and under a receiver.
$sysfs->is;
$node->configure(nvwal_emulate => 'off', max_worker_processes => 2, restart_after_crash => 'on')->start;
my $receiver = Nvwal::Test::Receiver->new('receiver', ring => "$disk/receiver", real => 1);
$receiver->start($node)->catch_up_with($node);
$sysfs->is(@UNARMED);
$node->wait_for_log(qr/WARNING: .*would no longer survive a power cut: module nmem1 is not armed/);
like(persistence(), qr/^failed: module nmem1/, 'the view shows a module that fails later');
is(ctl('status', -D => $node->data_dir)->{exit}, 2, 'so does status');
is($receiver->finish, 1, 'nvwal-receivewal stops');
like($receiver->output, qr/no longer survive.*not armed/s, 'and says why');
ok(!-e $receiver->marker, 'with its ring drained');

# Within one statement, the drainer has no time to pass for the commit's own drain.
sub commits_are_drained ()
{
	return $node->sql(<<'END') eq '';
DO $$ DECLARE inserted pg_lsn; BEGIN FOR n IN 1..20 LOOP
	INSERT INTO t VALUES (n) RETURNING pg_current_wal_insert_lsn() INTO inserted;
	COMMIT;
	ASSERT (SELECT drained > inserted FROM pg_stat_nvwal);
END LOOP; END $$
END
}
ok(commits_are_drained(), 'commits then wait for pg_wal');

my $offset = -s $node->logfile;
kill KILL => $node->sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
$node->wait_for_log(qr/reinitializing.*would no longer survive.*ready to accept connections/s, $offset);
ok(commits_are_drained(), 'and still do after the crash of a process');

$node->crash;
unlink "$disk/ring";
is(ctl('discard', '--force', -D => $node->data_dir)->{exit}, 0, 'a power cut takes the ring');
$node->configure(nvwal_path => '')->start;
is(rows(), 41, 'and no commit');
$node->stop;

$sysfs->add_volume;
like(finding('medium'), qr/^problem: .*not armed/, 'a volume is judged by its parts');

done_testing();
