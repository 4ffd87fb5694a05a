# What nvwalctl rejoin refuses, changing nothing; and names, roles and passwords.

use v5.36;
use warnings FATAL => 'all';

use Fcntl qw(:flock);
use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint);
use Nvwal::Test::Node;
use Nvwal::Test::Rejoin qw(small_primary from rejoin change cut_off);
use PostgreSQL::Test::Utils;
use Test::More;

sub state_of ($node, $primary)
{
	return fingerprint(grep { -e } $node->data_dir, $node->ring)
	  . $primary->sql('SELECT slot_name FROM pg_replication_slots ORDER BY 1');
}

# The options follow a --from that names $primary, unless they have their own.
sub refuses ($node, $primary, $pattern, @options)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $before = state_of($node, $primary);

	unshift @options, from($primary, $node) if !grep { /^--from/ } @options;
	refusal_like(ctl('rejoin', '-D', $node->data_dir, @options), $pattern, "refused: $pattern");
	return is(state_of($node, $primary), $before, 'and nothing has changed');
}

sub with_file ($path, $text, $test)
{
	my $saved = -e $path && rename $path, "$path.saved";

	append_to_file($path, $text) if defined $text;
	$test->();
	unlink $path;
	rename "$path.saved", $path if $saved;
	return;
}

sub alter_system ($node, $name, $value)
{
	$node->sql("ALTER SYSTEM SET $name = $value");
	$node->reload;
	return $node->wait_until("current_setting('$name') = '$value'");
}

my $old = small_primary('old', settings => { archive_mode => 'on', archive_command => '' });
$old->sql('CREATE ROLE reader LOGIN; '
	  . "CREATE ROLE streamer LOGIN REPLICATION PASSWORD 'it''s \\ secret'; "
	  . "CREATE ROLE rewinder LOGIN PASSWORD 'hush'; "
	  . 'GRANT EXECUTE ON FUNCTION pg_ls_dir(text, boolean, boolean), pg_stat_file(text, boolean), '
	  . 'pg_read_binary_file(text), pg_read_binary_file(text, bigint, bigint, boolean) TO rewinder');
my $new = Nvwal::Test::Node->standby('new', $old, archive_mode => 'off');
my $copy = Nvwal::Test::Node->new('copy');
$copy->init_from_backup($old, 'new');
$copy->use_ring;
$new->start;
my $to_new = $new->connstr('postgres');

refusal_like(rejoin($old, $new), qr/is running in.*Stop it/, 'a running server is refused');
with_file(
	$copy->data_dir . '/postmaster.pid',
	slurp_file($old->data_dir . '/postmaster.pid'),
	sub { refuses($copy, $old, qr/postmaster\.pid/) });

note 'A copy that has been started as a primary, on the same timeline';
$copy->start;
change($copy, 'copy', 'id < 500');
$copy->stop;
refuses($copy, $old, qr/has less WAL than this server.*current primary/);
change($old, 'original', 'true');
refuses($copy, $old, qr/has other WAL than this server on the same timeline/);

cut_off($new, $old);
change($old, 'diverged');
$old->crash;
refuses($old, $new, qr/is a standby.*promote/);
$new->promote;
$new->stop;
$old->start;
refuses($new, $old, qr/is on an older timeline.*rejoin the other/);
change($old, 'diverged again');
$old->crash;
$new->start;

note 'The connections';
my $nowhere = 'host=' . PostgreSQL::Test::Utils::tempdir_short;
refuses($old, $new, qr/could not connect to the primary/, "--from=$nowhere");
refuses($old, $new, qr/^(?!.*hush).*not a valid connection string/, '--from=postgres://u:hush@[');
refuses($old, $new, qr/"reader" may not read/, "--from=$to_new user=reader");
refuses($old, $new, qr/for replication.*REPLICATION/s, "--primary-conninfo=$to_new user=reader");
refuses($old, $new, qr/line break/, "--from=$to_new application_name='a\nfsync=off'");

note 'The slot';
$new->sql("SELECT pg_create_logical_replication_slot('decoding', 'pgoutput')");
my $session = $new->background_psql('postgres');
$session->query_safe("SELECT pg_create_physical_replication_slot('held', true, true)");
refuses($old, $new, qr/not a valid name/, '--slot=a"b');
refuses($old, $new, qr/is a logical slot/, '--slot=decoding');
refuses($old, $new, qr/"held" is in use/, '--slot=held');
$session->query_safe("SELECT pg_create_physical_replication_slot('s' || i, false, true) "
	  . 'FROM generate_series(1, 8) i');
refuses($old, $new, qr/no free replication slot/);
$session->quit;
$new->wait_until('count(*) = 1 FROM pg_replication_slots');

note 'The ring and the directory';
refuses($old, $new, qr/ring.*--nvwal-path/s, '--nvwal-path', $_) for $new->ring, '/nonexistent/ring';
for my $case ([ $old->ring, qr/in use by another process/ ], [ $old->data_dir, qr/is at work/ ])
{
	open my $held, '<', $case->[0] or die "could not open $case->[0]: $!";
	flock $held, LOCK_EX;
	refuses($old, $new, $case->[1]);
	close $held;
}
with_file(
	$old->marker,
	slurp_file($old->marker) =~ s/MARKER 2/MARKER 1/r,
	sub {
		with_file($old->ring, undef,
			sub { refuses($old, $new, qr/cannot do without its ring.*build the standby again/) });
	});
mkdir $old->data_dir . '/closed', oct 500;
refuses($old, $new, qr/closed" cannot be kept/);
rmdir $old->data_dir . '/closed';
alter_system($new, full_page_writes => 'off');
refuses($old, $new, qr/full_page_writes off/);
alter_system($new, full_page_writes => 'on');

note 'Roles with passwords, and a name that needs quoting';
my $hba = $new->data_dir . '/pg_hba.conf';
my $trust = slurp_file($hba);
unlink $hba;
append_to_file($hba,
	"local all rewinder scram-sha-256\nlocal replication streamer scram-sha-256\n$trust");
$new->reload;
$new->sql("SELECT pg_create_physical_replication_slot('it_s_a__name')");
$old->configure(cluster_name => "It's a \"name");
$new->configure(max_connections => 11)->restart;
my $trace = PostgreSQL::Test::Utils::tempdir . '/trace';
my ($stdout, $stderr) = run_command(
	[
		qw(strace --follow-forks --trace=execve --string-limit=999), "--output=$trace",
		qw(nvwalctl rejoin -D), $old->data_dir,
		"--from=$to_new user=rewinder password=hush",
		"--primary-conninfo=$to_new user=streamer password='it\\'s \\\\ secret'"
	]);
like($stdout, qr/^Rewound.*with slot "it_s_a__name"/ms, 'the least rights are enough');
like($stderr, qr/kB \(100%\) copied/, 'it shows its progress');
like($stderr, qr/max_connections is lower.*Raise it to 11/s, 'and warns of a limit that is too low');
like($stderr, qr/has not been archived/, 'and of a hole in the archive');
my ($arguments) = slurp_file($trace) =~ /(--source-server=.*)/;
unlike("$stdout $stderr $arguments", qr/hush|secret/, 'no password is shown, or passed as an argument');
$old->configure(max_connections => 11)->start;
$new->wait_until("count(*) = 1 FROM pg_stat_replication WHERE usename = 'streamer' "
	  . "AND application_name = 'It''s a \"name' AND state = 'streaming'");
$old->stop;

note 'The primary has removed the WAL';
alter_system($new, wal_keep_size => 0);
$new->wait_until('count(*) = 0 FROM pg_stat_replication');
$new->sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
$new->write_wal(3);
$new->sql('CHECKPOINT');
refuses($old, $new, qr/no longer has the WAL.*restore_command/);

note 'Another cluster, which has no checksums';
my $plain = small_primary('plain', initdb => ['--no-data-checksums'],
	settings => { wal_log_hints => 'off' });
refuses($old, $plain, qr/belongs to another cluster/);
$old->configure(restore_command => 'false');
refuses($old, $new, qr/would stream from/, '--primary-conninfo', $plain->connstr);
my $heir = Nvwal::Test::Node->standby('heir', $plain);
$heir->start;
$heir->promote;
change($plain, 'diverged');
$plain->stop;
refuses($plain, $heir, qr/neither data checksums nor wal_log_hints/);

done_testing();
