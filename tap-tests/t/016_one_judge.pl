# Every program that takes a ring, against every state in which it may find one.
# 017_marked.pl has the directories that need a ring of their own back.

use v5.36;
use warnings FATAL => 'all';

use Fcntl qw(LOCK_EX);
use File::Copy qw(copy);
use File::Path qw(rmtree);
use Nvwal::Test::Ctl qw(fingerprint refusal_is foretold);
use Nvwal::Test::Faults qw(overwrite);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir();
my $place = PostgreSQL::Test::Utils::tempdir();
my $ring = "$place/ring";
local $ENV{NVWAL_FAULTS} = $scratch;

my $source = Nvwal::Test::Node->small('source');
$source->use_ring(nvwal_path => '', wal_keep_size => '64MB');

# Two more directories of that cluster, and the rings that they leave behind.
my ($own, $other) = map { Nvwal::Test::Node->new($_) } qw(own other);
for my $node ($own, $other)
{
	system_or_bail('cp', '-a', $source->data_dir, $node->data_dir);
	$node->configure(port => $node->port, nvwal_path => $ring, nvwal_emulate => 'off')->start;
	copy($ring, "$scratch/" . $node->name . '.crashed');
	$node->stop;
	rename $ring, "$scratch/" . $node->name . '.clean';
}
system_or_bail(qw(initdb --no-sync --nvwal-size=2), "--nvwal-path=$scratch/stranger.clean", "$scratch/stranger");
$source->start;

# Each program in turn gets the place of the directory "own".
my $target = $own->data_dir;
rename $target, "$scratch/server";
my $end = $source->lsn('flush');
$source->sql('CREATE TABLE t ()');

sub refusal_of (@command)
{
	my $stderr;
	return IPC::Run::run(\@command, '>' => \my $stdout, '2>' => \$stderr) ? undef : $stderr;
}

my @backup = (-d => $source->connstr, -D => $target, qw(--no-sync --no-manifest --checkpoint=fast));
my @programs = (
	[ server => undef ],
	[ initdb => qw(initdb --no-sync), $target ],
	[ pg_basebackup => qw(pg_basebackup -Fn), @backup ],
	[ replace_own => qw(nvwal-basebackup --nvwal-replace-own), @backup ],
	[ overwrite => qw(nvwal-basebackup --nvwal-overwrite), @backup ],
	[ receivewal => qw(nvwal-receivewal --no-loop), "--endpos=$end", -d => $source->connstr, -D => $target ]);

sub put ($image) { return copy("$scratch/$image", $ring) }

sub spoil ($offset, $bytes)
{
	put('own.clean');
	return overwrite($ring, $offset, $bytes);
}

sub other_names ($path) { return $other->configure(nvwal_path => $path) && put('other.clean') }

my $unclean = qr/was not shut down cleanly.*drain --nvwal-path=PATH -o/s;
my $stranger = qr/belongs to another cluster/;
my $lock;

# A state, how to bring it about, what all programs make of it, and the exceptions.
my @states = (
	[ 'nothing', sub { }, 'ok' ],
	[ 'zeros', sub { append_to_file($ring, "\0" x 4096) }, 'ok' ],
	[ 'some other file', sub { append_to_file($ring, 'notes') }, qr/is not a ring/ ],
	[ 'a missing folder', sub { }, qr/could not open ring.*No such file/, path => "$place/none/ring" ],
	[ 'a dangling link', sub { symlink "$place/none/ring", $ring }, qr/could not open ring.*File exists/ ],
	[ 'volatile memory', sub { }, qr/in volatile memory/, path => $own->ring ],
	[ 'too little room', sub { }, qr/could not allocate.*No space left/, size => '16TB' ],
	[ 'a bad block', sub { put('own.clean'); append_to_file("$scratch/listed", 3 * 2**20) }, qr/has a bad block/ ],
	[ 'held', sub { put('own.clean'); open $lock, '<', $ring and flock $lock, LOCK_EX },    ## no critic (RequireBriefOpen)
		qr/in use by another process/ ],
	[ 'damaged', sub { put('own.clean'); truncate $ring, 3 * 2**20 }, qr/is damaged/, overwrite => 'ok' ],
	[ 'of a newer format', sub { spoil(8, "\2") }, qr/format that this release does not know/, overwrite => 'ok' ],
	[ 'own, clean', sub { put('own.clean') }, 'ok' ],
	[ 'own, crashed', sub { put('own.crashed') }, $unclean, replace_own => 'ok', overwrite => 'ok' ],
	[ "another's, crashed", sub { put('other.crashed') }, $unclean, overwrite => 'ok' ],
	[ "another cluster's", sub { put('stranger.clean') }, $stranger, overwrite => 'ok' ],
	[ 'named by its owner', sub { other_names($ring) }, qr/belongs to (data|another) directory.*\Q${\$other->data_dir}\E/s,
		initdb => $stranger, overwrite => 'ok' ],
	[ 'left for another ring', sub { other_names("$ring.new") }, 'ok', initdb => $stranger ],
	[ 'of a wiped directory', sub { put('other.clean'); rmtree($other->data_dir, { keep_root => 1 }) }, 'ok', initdb => $stranger ]);

sub run_server ($expected, $name, $path, $size)
{
	rename "$scratch/server", $target or die "rename: $!";
	foretold($own->configure(nvwal_path => $path, nvwal_size => $size), $expected, $name);
	$own->stop if $own->postmaster_pid;
	return rename $target, "$scratch/server";
}

local $ENV{LD_PRELOAD} = "$ENV{NVWAL_TEST_PROGRAMS}/faults.so";
for my $row (@states)
{
	my ($state, $prepare, $verdict, %except) = @$row;
	my ($path, $size) = ($except{path} // $ring, $except{size} // '2MB');

	for my $column (@programs)
	{
		my ($program, @command) = @$column;
		my ($expected, $name) = ($except{$program} // $verdict, "$state, $program");

		$prepare->();
		my $before = fingerprint($place, $ENV{NVWAL_SHM});
		mkdir $target, oct 700;
		if ($program eq 'server') { run_server($expected, $state, $path, $size) }
		else { refusal_is(refusal_of(@command, "--nvwal-path=$path", "--nvwal-size=$size"), $expected, $name) }
		is(fingerprint($place, $ENV{NVWAL_SHM}), $before, "$name: nothing has changed") if $expected ne 'ok';

		undef $lock;
		rmtree($target);
		unlink $ring, "$scratch/listed";
	}
}

done_testing();
