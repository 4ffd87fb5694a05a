# The example unit and drop-in: systemd accepts them, and the unit's commands
# start, reload and stop a server.  systemd itself does not run them here.

use v5.36;
use warnings FATAL => 'all';

use File::Path qw(make_path);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $units = PostgreSQL::Test::Utils::tempdir;
my $node = Nvwal::Test::Node->primary('main');
my $data_dir = $node->data_dir;

my $unit = slurp_file('tools/examples/nvwal.service');
$unit =~ s{/usr/lib/nvwal}{$ENV{NVWAL_INSTALL}}g;
$unit =~ s{/var/lib/nvwal/main}{$data_dir}g;
append_to_file("$units/nvwal.service", $unit);
make_path("$units/patroni.service.d");
append_to_file("$units/patroni.service.d/drop-in.conf",
	slurp_file('tools/examples/patroni/drop-in.conf'));

for my $name (qw(nvwal.service patroni.service))
{
	local $ENV{SYSTEMD_UNIT_PATH} = "$units:";
	my @verify = (qw(systemd-analyze verify --man=no), $name);

	command_checks_all(\@verify, 0, [qr/\A\z/], [qr/\A(?!.*\Q$units\E)/s], "$name is valid");

	local $ENV{SYSTEMD_LOG_LEVEL} = 'debug';
	my ($parsed) = run_command(\@verify);
	like($parsed, qr/^\s*$_: dev-nvwal-main\.device/m, "it has $_ on the device")
	  for qw(Requires After);
	like($parsed, qr/LimitMEMLOCK: 18446744073709551615/, 'and may lock any amount of memory');
}

# The server inherits the output, which for systemd is the journal.
sub run_exec ($name)
{
	my ($command) = $unit =~ /^$name=(.*)/m;

	local %ENV = (%ENV, $unit =~ /^Environment=(\w+)=(.*)/mg);
	return system("$command >>${\$node->logfile} 2>&1") == 0;
}

my ($pid_file) = $unit =~ /^PIDFile=(.*)/m;
ok(run_exec('ExecStart') && -s $pid_file, 'ExecStart leaves the PIDFile');
is($node->stat_nvwal('path'), $node->ring, 'and a server that is ready');
$node->configure(work_mem => '7MB');
ok(run_exec('ExecReload'), 'ExecReload');
$node->wait_until("current_setting('work_mem') = '7MB'");
ok(run_exec('ExecStop') && !-e $node->marker, 'ExecStop drains the ring');

done_testing();
