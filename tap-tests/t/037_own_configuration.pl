# A standby whose configuration is there before its data, as Debian's clusters have it.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(make_path rmtree);
use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir;
my ($etc, $data, $ring) = ("$scratch/etc/18/main", "$scratch/it's data", "$ENV{NVWAL_SHM}/own.ring");
local $ENV{PG_CLUSTER_CONF_ROOT} = "$scratch/etc";

my $primary = Nvwal::Test::Node->primary('primary');
$primary->start;
$primary->sql("ALTER SYSTEM SET nvwal_size = '8MB'");

make_path("$etc/conf.d");
append_to_file("$etc/postgresql.conf",
	"data_directory = '$scratch/it''s data'\ninclude_dir = 'conf.d'\nrecovery_target_name = 'long ago'\n");

sub build (@options)
{
	return [ 'nvwal-basebackup', '-Ncfast', '--no-manifest', -d => $primary->connstr, @options ];
}

sub forget_standby ()
{
	rmtree($data);
	return unlink $ring;
}

command_fails_like(build(-D => $etc), qr/postgresql.conf" does not set nvwal_path/, 'the configuration must name a ring');
ok(!-e $data, 'or nothing is made');

append_to_file("$etc/conf.d/nvwal.conf", "nvwal_path = '$ring'\nnvwal_size = 4MB\nnvwal_memory = on\n");
command_checks_all(
	build(-D => $etc),
	0,
	[qr/\AThe standby is ready.  Start it with:\s+sudo pg_ctlcluster 18 main start\s+\z/],
	[ qr/would start Debian's server/, qr{add "-p /\S+/postgres" to pg_ctl_options in "\Q$etc\E/pg_ctl.conf"} ],
	'the standby is built where its configuration says');
my $settings = slurp_file("$data/postgresql.auto.conf");
unlike($settings, qr/^nvwal_/m, "nothing overrides that configuration's ring");
like($settings, qr/^recovery_target_name = ''/m, 'but its recovery target is cleared');
is(ctl('inspect', "--nvwal-path=$ring")->{ring}{size}, 4 << 20, 'the ring has its size');
command_fails_like(build(-D => $etc), qr/it's data" exists but is not empty/, 'data is never overwritten');

# The source's file would stand in for the one that a Debian source lacks.
unlink "$data/postgresql.conf" or die "no copied configuration: $!";
append_to_file("$etc/pg_ctl.conf", "pg_ctl_options = '-t 300 -p /opt/bin/postgres'\n");
is_deeply([ map { $_->{file} } ctl('disable', '--dry-run', -D => $data)->{settings}->@* ],
	[ ("$etc/conf.d/nvwal.conf") x 3 ], 'nvwalctl finds the configuration of data that was never started');
command_like(
	[ qw(nvwalctl disable --dry-run), -D => $etc ],
	qr{take "-p /opt/bin/postgres" out of "\Q$etc\E/pg_ctl.conf"},
	'and disable says what would still start nvwal');

forget_standby();
command_checks_all(
	build(-D => $data, "--nvwal-path=$ring", '--nvwal-memory'),
	0, [qr/sudo pg_ctlcluster 18 main start/], [qr/\A(?!.*Debian)/s],
	'the data directory leads to its cluster too');

forget_standby();
delete $ENV{PG_CLUSTER_CONF_ROOT};
command_checks_all(build(-D => $etc, "--nvwal-path=$ring", '--nvwal-emulate'),
	0, [qr/pg_ctl -D \Q$etc\E -l logfile start/], [], "pg_ctl starts a configuration that is not Debian's");
like(slurp_file("$data/postgresql.auto.conf"), qr/^nvwal_memory = '?off/m, 'and options override its ring');

done_testing();
