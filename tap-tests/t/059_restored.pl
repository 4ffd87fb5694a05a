# A restored copy starts by itself, or with the one command that its message names,
# and never touches its source's ring.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint);
use Nvwal::Test::Faults qw(overwrite);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $ROWS = "SELECT string_agg(n::text, ' ' ORDER BY n) FROM t";

my $source = Nvwal::Test::Node->small('source', has_archiving => 1);
$source->use_ring(autovacuum => 'off', shared_buffers => '16MB', Nvwal::Test::Node::no_drainer());
my $copy = Nvwal::Test::Node->new('copy');
my ($data, $ring, $kept) = ($source->data_dir, $source->ring, $source->backup_dir);

sub keep ($name)
{
	system_or_bail('cp', '-a', $data, "$kept/$name");
	return unlink "$kept/$name/postmaster.pid";
}

sub restore ($node, $name, %settings)
{
	$node->stop('immediate') if $node->postmaster_pid;
	rmtree($node->data_dir);
	system_or_bail('cp', '-a', "$kept/$name", $node->data_dir);
	return $node->configure(port => $node->port, archive_mode => 'off', %settings);
}

sub command_in ($log) { return $log =~ /HINT: .*run this as the server's user: (.*)$/m ? $1 : die "no command in: $log\n" }

# Do as the refusal says, and start.  Returns what the command has printed.
sub obey ($node)
{
	my $offset = -s $node->logfile // 0;
	die "it has started by itself\n" if $node->start(fail_ok => 1);

	my $command = command_in(slurp_file($node->logfile, $offset));
	IPC::Run::run([ 'sh', '-c', $command ], '&>' => \my $said) or die "$command: $?\n";
	note "$command\n$said";
	$node->start;
	$node->wait_until('NOT pg_is_in_recovery()');
	return $said;
}

sub ring_of ($node) { return $node->sql('SHOW nvwal_path') }

$source->start;
$source->sql('CREATE TABLE t AS SELECT 1 AS n');
$source->stop;
keep('cold');
$source->start;
$source->backup('backup');
$source->sql('CHECKPOINT');
keep('snapshot');

sub beside ($state, @kinds)
{
	for my $kind (@kinds)
	{
		my $before = fingerprint($ring);
		obey(restore($copy, $kind));
		like(ring_of($copy), qr/^\Q$ring\E\.copy-\w+$/, "a $kind beside a $state source gets a ring of its own");
		is($copy->sql($ROWS), 1, 'and has its rows');
		$copy->stop;
		is(fingerprint($ring), $before, "the source's ring is untouched");
	}
	return;
}

my $writer = $source->stop_background_writer;
beside('running', qw(backup snapshot cold));
kill CONT => $writer;
$source->stop;
beside('stopped', qw(backup snapshot));
$source->start;
$source->sql('INSERT INTO t VALUES (2)');
my $switched = $source->sql('SELECT pg_walfile_name(pg_switch_wal()); CHECKPOINT');
$source->wait_until("last_archived_wal >= '$switched' FROM pg_stat_archiver");
$source->sql('INSERT INTO t VALUES (3)');
$source->crash;
beside('crashed', qw(backup cold));
is(scalar(() = glob "$ring.copy-*"), 1, 'all those restores have used one ring');
for my $kind (qw(cold backup))
{
	$copy->start;
	$copy->sql('INSERT INTO t VALUES (8); SELECT pg_switch_wal(); CHECKPOINT; INSERT INTO t VALUES (9)');
	$copy->crash;
	restore($copy, $kind);
	$copy->enable_restoring($source, 0) if $kind eq 'backup';
	like(obey($copy), qr/does not read that folder/, "a $kind over a copy that has crashed does not replay that one's WAL");
	$copy->stop;
}
keep('crashed');
system_or_bail('cp', $ring, "$kept/ring");

note 'What it refuses, or leaves alone';
{
	my $before = fingerprint($data, $ring);
	is(ctl(qw(separate --force -D), $data)->{exit}, 0, 'the crashed source has nothing to separate');
	refusal_like(ctl(qw(separate --force -D), $data, "--nvwal-path=$ring.new"), qr/nvwalctl drain/, 'and keeps its ring');
	restore($copy, 'backup', data_directory => $data);
	refusal_like(ctl(qw(separate --force -D), $copy->data_dir), qr/Correct data_directory/, "a copy's settings do not lead to it");

	my $snapshot = fingerprint(restore($copy, 'crashed')->data_dir);
	refusal_like(ctl('separate', -D => $copy->data_dir), qr/--force/, 'a snapshot gives commits up only by force');
	refusal_like(ctl(qw(separate --force -D), $copy->data_dir, "--nvwal-path=$ring"), qr/not shut down cleanly/,
		"it cannot ask for its source's ring");
	ok(ctl(qw(separate --force -n -D), $copy->data_dir)->{may_lose_commits}, 'a dry run warns');
	is(fingerprint($copy->data_dir), $snapshot, 'and none of these changes it');
	like(obey($copy), qr/without the commits that were only in the\sring/, 'the command says what a snapshot lacks');
	is($copy->sql("$ROWS; SELECT substr(pg_walfile_name(pg_current_wal_lsn()), 8, 1)"), "1 2\n2", 'it is on a new timeline');

	my $wal = restore($copy, 'crashed')->data_dir . '/pg_wal';
	rmtree($wal);
	symlink "$data/pg_wal", $wal or die $!;
	refusal_like(ctl(qw(separate --force -D), $copy->data_dir), qr/shares its pg_wal/, "a link does not lead it to its source's marker");

	restore($copy, 'backup');
	ctl('separate', -D => $copy->data_dir, '--nvwal-path=' . $copy->ring);
	$copy->start;
	is(ring_of($copy), $copy->ring, 'the user may choose the ring');
	is(fingerprint($data, $ring), $before, 'the source and its ring are untouched');
}

note 'On a machine that lacks the medium';
for my $kind (qw(backup snapshot cold))
{
	obey(restore($copy, $kind, nvwal_path => "$kept/no/such/ring"));
	is(ring_of($copy) . $copy->sql($ROWS), 1, "a $kind runs without a ring");
}
obey(restore($copy, 'backup', nvwal_path => "$ring.large", nvwal_size => '16TB'));
is(ring_of($copy), '', 'so does a backup whose ring finds no room');

sub rebooted_while_exposed ()
{
	restore($copy, 'cold', nvwal_path => $copy->ring, Nvwal::Test::Node::memory(), max_worker_processes => 1);
	unlink $copy->ring;
	$copy->start;
	$copy->lose_memory;
	overwrite($copy->marker, 0, slurp_file($copy->marker) =~ s/EXPOSED: no/EXPOSED: yes/r);
	return $copy;
}

rebooted_while_exposed()->configure(nvwal_path => "$kept/no/such/ring")->set_standby_mode;
is(ctl('separate', -D => $copy->data_dir)->{exit}, 0, "a standby that has lost its ring's folder needs no force");
ctl(qw(separate --force -D), $copy->data_dir);
$copy->start;
refusal_like(ctl('may-lead', -D => $copy->data_dir), qr/may lack acknowledged commits/, 'and still knows that it must not lead');

obey(rebooted_while_exposed());
is(ring_of($copy), $copy->ring, 'the snapshot of a server that was exposed makes a new memory ring');
$copy->stop;

note 'The configuration is elsewhere, and the names need quotes';
{
	my ($etc, $odd) = ("$kept/it's \$etc", "$kept/a \"copy\"");
	system_or_bail('cp', '-a', "$kept/backup", $odd);
	mkdir $etc;
	rename "$odd/postgresql.conf", "$etc/my.conf";
	append_to_file("$etc/my.conf", "data_directory = '$odd'\n");

	my @single = (qw(postgres --single -D), $odd, "--config-file=$etc/my.conf", 'postgres');
	IPC::Run::run(\@single, '<' => \'', '&>' => \my $log);
	command_ok([ 'sh', '-c', command_in($log) ], 'the command works as it stands');
	ok(IPC::Run::run(\@single, '<' => \'', '&>' => \$log), 'and the server starts') or diag $log;
}

sub in_place ($kind)
{
	restore($source, $kind);
	system_or_bail('cp', "$kept/ring", $ring);
	rmtree([ glob "$data.rescued-*" ]);
	return $source;
}

note 'In place, after a crash';
in_place('backup')->enable_restoring($source, 0);
like(obey($source), qr/Recovery replays that WAL/, 'archive recovery is given the WAL of the ring');
is($source->sql($ROWS), '1 2 3', 'and has the commit that was only there');
is(ring_of($source), $ring, 'the directory keeps its ring');

# A copy of a running server's files has its spare segments, and perhaps an early state of the ring's.
my ($saved) = glob "$data.rescued-*/0*";
my ($name, $wal) = ($saved =~ s{.*/}{}r, slurp_file($saved));
my %stale = (recycled => slurp_file($source->archive_dir . "/$switched"), unfinished => pack 'a' . length $wal, substr $wal, 0, 64);
for my $kind (sort keys %stale)
{
	in_place('backup')->enable_restoring($source, 0);
	append_to_file("$data/pg_wal/$name", $stale{$kind});
	obey($source);
	is($source->sql($ROWS), '1 2 3', "the backup's $kind file of that name does not hide the commit");
}
in_place('backup')->enable_restoring($source, 0);
append_to_file("$data/pg_wal/$name", $wal);
overwrite("$data/pg_wal/$name", 8000, 'more');
my $longer = fingerprint("$data/pg_wal/$name");
ctl('separate', -D => $data);
is(fingerprint("$data/pg_wal/$name"), $longer, 'but one that has more than the ring stays');

for my $kind (qw(backup snapshot cold))
{
	like(obey(in_place($kind)), qr/will lack the commits/, "a $kind without archive recovery is told what it lacks");
	is($source->sql($ROWS) . ring_of($source), "1$ring", 'it has its own rows, and its ring');
	my ($segment) = glob "$data.rescued-*/0*";
	like((run_command([ 'pg_waldump', $segment ]))[0], qr/COMMIT/, 'and the last commit is saved');
}

in_place('backup')->enable_restoring($source, 0);
append_to_file("$data/postgresql.auto.conf", "nvwal_path = '${\$copy->ring}'\n");
obey($source);
is($source->sql($ROWS) . ring_of($source), "1 2 3$ring", "a backup that names a standby's ring gets this machine's, and its WAL");

{
	in_place('backup')->configure(nvwal_path => '');
	IPC::Run::run([ qw(postgres --single -D), $data, "--nvwal-path=$ring", 'postgres' ], '<' => \'', '&>' => \my $log);
	like($log, qr/move nvwal_path from the command line into/, 'the command cannot see a ring that only a command line names');
}

in_place('backup');
overwrite($ring, 2 * 2**20, "\xff" x (2 * 2**20));
my $damaged = fingerprint($ring);
like(obey($source), qr/will not be replayed, and the ring is left as it is/, 'WAL that cannot be saved whole');
is(fingerprint($ring), $damaged, 'stays in its ring');

note 'A ring inside the data directory, named by its absolute path';
restore($source, 'cold', nvwal_path => "$data/ring")->start;
$source->backup('inner_backup');
$source->sql('INSERT INTO t VALUES (4)');
$source->crash;
keep('inner_snapshot');
my $before = fingerprint($data);
for my $case ([ inner_backup => '1' ], [ inner_snapshot => '1 4' ])
{
	obey(restore($copy, $case->[0]));
	is(ring_of($copy), $copy->data_dir . '/ring', "$case->[0]: its ring lies inside the copy");
	is($copy->sql($ROWS), $case->[1], "$case->[0]: it has every commit that was copied");
}
is(fingerprint($data), $before, 'nothing in the source has changed');

note "The running source's postmaster.pid";
$source->start;
restore($copy, 'inner_snapshot');
system_or_bail('cp', "$data/postmaster.pid", $copy->data_dir);
ctl('separate', -D => $copy->data_dir);
ok($copy->start(fail_ok => 1), 'is removed from the copy');

done_testing();
