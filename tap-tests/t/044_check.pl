# nvwalctl check, on the media that need no lab.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Ctl qw(ctl fingerprint);
use PostgreSQL::Test::Utils;
use Test::More;

my $disk = PostgreSQL::Test::Utils::tempdir();
my $shm = $ENV{NVWAL_SHM};

# Test the exit status and one finding, as "STATUS RESULT: MESSAGE; REMEDY".
sub finds ($options, $finding, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $result = ctl('check', '--nvwal-size=2', @$options);
	my ($found) = grep { $_->{name} eq $finding } @{ $result->{findings} };

	like("$result->{exit} $found->{result}: $found->{message}; " . ($found->{remedy} // ''), $pattern, $name);
	return $result;
}

append_to_file("$disk/empty", '');
append_to_file("$disk/zeros", "\0" x 2**22);
append_to_file("$disk/letter", 'Dear reader');
append_to_file("$disk/closed", '');
chmod 0400, "$disk/closed";
chmod 0644, "$disk/zeros";
my $before = fingerprint($disk, $shm);

finds(["$disk/new"], medium => qr/^0 warning: file: .*-o dax/, 'an ordinary file is fit, but slow');
finds(["$disk/empty"], flush => qr/^0 ok: msync/, 'it is flushed by msync');
finds(["$shm/new"], medium => qr/^1 problem: .*volatile memory.*--nvwal-emulate/, 'tmpfs is not fit');
finds([ "$shm/new", '--nvwal-emulate' ], flush => qr/^0 ok: .*fence/, 'except for a trial');
finds(["$disk/letter"], contents => qr/^1 problem: .*not a ring.*Check the path/, 'nor is a file with other contents');
finds(["$disk/"], medium => qr/^1 problem: .*Name a file in that directory/, 'nor a directory');
finds(["$disk/absent/new"], medium => qr/^1 problem: .*is mounted/, 'nor a path that leads nowhere');
finds(["$disk/closed"], permissions => qr/^1 problem: .*Permission denied.*write to it/, 'nor a read-only file');
finds(["$disk/zeros"], permissions => qr/^0 warning: every user.*chmod/, 'WAL that anyone could read gets a warning');
finds([ "$shm/new", '--nvwal-emulate', '--nvwal-size=16TB' ],
	size => qr/^1 problem: .*does not fit.*smaller/, 'a ring must have room');
{
	local $ENV{PMEM_NO_FLUSH} = 1;
	finds(["$disk/new"], medium => qr/^1 problem: .*PMEM_NO_FLUSH.*Unset/, 'the environment must not turn flushes off');
}
{
	local @ENV{qw(NVWAL_FAULTS LD_PRELOAD)} =
	  (PostgreSQL::Test::Utils::tempdir(), "$ENV{NVWAL_TEST_PROGRAMS}/faults.so");
	append_to_file("$ENV{NVWAL_FAULTS}/listed", 3 * 2**20);
	finds(["$disk/zeros"], health => qr/^1 problem: .*bad block/, 'a bad block is found');
}

my @limited = ('prlimit', '--memlock=65536', 'nvwalctl', 'check', "$disk/new", '--nvwal-size=2');
my $shortfall = qr/locked_memory +the limit is 64 kB.* needs 3072 kB\n.*ulimit -l/;
command_like(\@limited, qr/^ok +locked_memory +none is needed/m, 'an ordinary file needs no locked memory');
command_checks_all([ @limited, '--rdma' ], 1, [qr/^problem +$shortfall.*is not fit/ms], [], 'with --rdma, a low limit is a problem');
unlike((run_command([ 'sh', '-c', 'ldd "$(command -v nvwalctl)"' ]))[0] || 'verbs', qr/rpma|verbs/,
	'nvwalctl itself needs no RDMA library');

is_deeply([ map { ctl('check', "$disk/new", "--nvwal-size=$_")->{size} } '1GB', '1 GB', '1gb', '1024' ],
	[ (2**30) x 4 ], 'sizes are taken as people type them');
is(ctl('check', "$disk/tab\t\"latin\" \xe9")->{path}, "$disk/tab\t\"latin\" \x{fffd}",
	'a path that is not UTF-8 still gives valid JSON');
is(fingerprint($disk, $shm), $before, 'no file was changed or left behind');

done_testing();
