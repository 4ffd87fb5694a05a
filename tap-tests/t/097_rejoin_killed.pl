# nvwalctl rejoin and its pg_rewind are killed, again and again, in the middle of one rewind.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint);
use Nvwal::Test::Node;
use Nvwal::Test::Rejoin qw(small_primary from rejoin change cut_off follows);
use PostgreSQL::Test::Utils;
use Test::More;

# Its ring is inside the directory, and its pg_wal on another file system.
my $old = small_primary(
	'old',
	initdb => ["--waldir=$ENV{NVWAL_SHM}/wal"],
	settings => { nvwal_path => 'own.ring' });
my $new = Nvwal::Test::Node->standby('new', $old, nvwal_path => 'own.ring');
my $other = Nvwal::Test::Node->standby('other', $old);
my $directory = $old->data_dir;
my @own = map { "$directory/$_" } qw(postgresql.conf pg_hba.conf server.key);

$_->start for $new, $other;
$old->sql('CHECKPOINT');
cut_off($new, $old);
change($old, 'diverged', 'true');
$old->crash;
$new->promote;
change($new, 'promoted', 'id % 3 = 0');
$new->write_wal(2);
$new->sql('CHECKPOINT');
append_to_file("$directory/server.key", 'its own');
my $own = fingerprint(@own);

# Returns whether it was killed.  The options say where.
sub killed (@options)
{
	my ($stdout) = run_command(
		[ 'strace', '--output=/dev/null', @options, qw(nvwalctl rejoin -D), $directory, from($new, $old) ]);

	return $stdout !~ /Start it/;
}

sub killed_at ($call, $number)
{
	return killed("--trace=/^$call", "--inject=/^$call:signal=KILL:when=$number");
}

sub is_barred ()
{
	return slurp_file("$directory/PG_VERSION") ne "18\n";
}

# It is as the crash left it, or would start as a standby with its own settings, or cannot start.
sub is_harmless ()
{
	return is_barred()
	  || fingerprint(@own) eq $own && (-e "$directory/standby.signal" || -e $old->marker);
}

my @harmful;
for (my $number = 1; !is_barred(); $number++)
{
	killed_at('fsync', $number) or die 'it ended before it had begun the rewind';
	push @harmful, "fsync $number" if !is_harmless();
}
for (my $number = 1; -e $own[0]; $number++)
{
	killed_at('rename', $number) or die 'it ended before it had set its files aside';
	push @harmful, "rename $number" if !is_harmless();
}
is_deeply(\@harmful, [], 'no kill before pg_rewind leaves a directory that does harm');

# pg_rewind goes by name.  The label comes after it has removed the WAL that it read.
for my $file (qw(global/pg_filenode.map postgresql.conf backup_label))
{
	ok( killed('--follow-forks', "--trace-path=$directory/$file", '--inject=openat:signal=KILL')
		  && is_barred(),
		"pg_rewind is killed at $file");
}
ok(-e $own[0] && !-e $own[2], "the directory has the primary's settings");
$old->refuses_to_start(qr/run-nvwalctl-rejoin-again/, 'but no server starts there');
my $status = ctl('status', -D => $directory);
like("@$status{qw(exit verdict)} " . ($status->{refusal}{hint} // ''), qr/^2 refused Run "nvwalctl rejoin" again/,
	'and status says what to do');

my $before = fingerprint($directory);
ok(rejoin($old, $new, '--dry-run')->{resumed}, 'a dry run sees the unfinished rewind');
$other->promote;
refusal_like(rejoin($old, $other), qr/not the primary from which the rewind began/,
	'another primary is refused');
is(fingerprint($directory), $before, 'neither changes anything');

# What was copied so far is out of date, and a checkpoint removes all WAL before the slot's.
change($new, 'meanwhile', 'id % 5 = 0');
$new->sql('ALTER SYSTEM SET wal_keep_size = 0');
$new->reload;
$new->sql('CHECKPOINT');

my $kills = 0;
for (my $number = 3; killed_at('rename', $number); $number++)
{
	$kills++;
	push @harmful, "rename $number" if !is_harmless();
}
cmp_ok($kills, '>', 1, 'it is killed while it puts its files back');
is_deeply(\@harmful, [], 'which does no harm either');
is(fingerprint(@own), $own, 'in the end it has its own files');
is_deeply([ glob "$directory/{,pg_wal/}{nvwal_rejoin,FFFF}*" ], [], 'and nothing is left over');
follows($old, $new, 'it follows');

done_testing();
