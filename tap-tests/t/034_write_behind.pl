# A backup in nvwal's format has the disk write a large file while it arrives.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir;
my @nvwal = ('-Fn', "--nvwal-path=$ENV{NVWAL_SHM}/target.ring", '--nvwal-emulate');
my $primary = Nvwal::Test::Node->primary('primary');

$primary->start;
append_to_file($primary->data_dir . '/large', 'x' x (20 * 1024 * 1024));

# The calls that write the large file out, in order.
sub calls (@options)
{
	command_ok(
		[
			qw(strace --seccomp-bpf -fy -e), 'trace=sync_file_range,fsync', "-o$scratch/trace",
			qw(pg_basebackup -cfast), "-D$scratch/target", -d => $primary->connstr, @options
		],
		"a backup with $options[-1]");
	rmtree("$scratch/target");
	return join ' ', slurp_file("$scratch/trace") =~ m{(\w+)\(\d+<[^>]*/large>}g;
}

my $final = calls('-Fp');
is($final, 'sync_file_range fsync', 'the plain format leaves it all to the end');
is(calls(@nvwal), "sync_file_range sync_file_range $final", 'ours also starts a write every 8 MB');
is(calls(@nvwal, '--no-sync'), '', 'but not with --no-sync');
$primary->stop;

done_testing();
