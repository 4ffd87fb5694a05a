# Direct write is safe on some platforms only, so one host's consent to it must
# not reach another through nvwal-basebackup.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir;
my $primary = Nvwal::Test::Node->primary('primary');
$primary->start;

# Without a restart, so that only the copied file has it.
$primary->sql('ALTER SYSTEM SET nvwal_rdma_direct_write = on');

sub build ($name, @options)
{
	system_or_bail(qw(nvwal-basebackup -Ncfast --no-manifest),
		-d => $primary->connstr,
		-D => "$scratch/$name",
		@options);
	return "$scratch/$name";
}

sub direct_write ($directory)
{
	return (run_command([ qw(postgres -C nvwal_rdma_direct_write -D), $directory ]))[0];
}

is(direct_write($primary->data_dir), 'on', "the source's files turn it on");
is(direct_write(build('plain', '--nvwal-path=ring')), 'off', "the standby's do not");

my $host_file = "$scratch/host.conf";
append_to_file($host_file, "nvwal_path = ring\nnvwal_size = 2MB\n");
my $managed = build('managed', "--nvwal-settings=$host_file");
append_to_file("$managed/postgresql.conf", "include '$host_file'\n");
is(direct_write($managed), 'off', 'nor with a file of settings');

append_to_file($host_file, "nvwal_rdma_direct_write = on\n");
is(direct_write($managed), 'on', 'unless that file says so');

done_testing();
