# The example units and drop-ins: systemd accepts them, and each unit's commands
# start, reload and stop a server.  systemd itself does not run them here.

use v5.36;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use File::Path qw(make_path);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $EXAMPLES = abs_path('tools/examples');

sub example ($file, $node)
{
	return slurp_file("$EXAMPLES/$file") =~ s{/usr/lib/nvwal}{$ENV{NVWAL_INSTALL}}gr
	  =~ s{/usr/local/bin}{$EXAMPLES/patroni}gr =~ s{/var/lib/nvwal/main}{$node->data_dir}ger;
}

# Returns what systemd makes of each unit, by name.
sub verify ($unit, $drop_in)
{
	my $units = PostgreSQL::Test::Utils::tempdir;
	my %parsed;

	append_to_file("$units/nvwal.service", $unit);
	make_path("$units/patroni.service.d");
	append_to_file("$units/patroni.service.d/drop-in.conf", $drop_in);
	for my $name (qw(nvwal.service patroni.service))
	{
		local $ENV{SYSTEMD_UNIT_PATH} = "$units:";
		my @verify = (qw(systemd-analyze verify --man=no), $name);

		command_checks_all(\@verify, 0, [qr/\A\z/], [qr/\A(?!.*\Q$units\E)/s], "$name is valid");

		local $ENV{SYSTEMD_LOG_LEVEL} = 'debug';
		($parsed{$name}) = run_command(\@verify);
		like($parsed{$name}, qr/LimitMEMLOCK: 18446744073709551615/, 'and may lock any amount of memory');
	}
	return %parsed;
}

# The server inherits the output, which for systemd is the journal.
sub run_exec ($unit, $node, $name)
{
	my ($command) = $unit =~ /^$name=(.*)/m;

	local %ENV = (%ENV, $unit =~ /^Environment=(\w+)=(.*)/mg);
	return system("$command >>${\$node->logfile} 2>&1") == 0;
}

sub runs_server ($unit, $node, $medium)
{
	my ($pid_file) = $unit =~ /^PIDFile=(.*)/m;

	ok(run_exec($unit, $node, 'ExecStart') && -s $pid_file, 'ExecStart leaves the PIDFile');
	is($node->stat_nvwal('path, medium'), $node->ring . "|$medium", 'and a server that is ready');
	$node->configure(work_mem => '7MB');
	ok(run_exec($unit, $node, 'ExecReload'), 'ExecReload');
	$node->wait_until("current_setting('work_mem') = '7MB'");
	ok(run_exec($unit, $node, 'ExecStop') && !-e $node->marker, 'ExecStop drains the ring');
	return;
}

note 'A ring on a device';
{
	my $node = Nvwal::Test::Node->primary('device');
	my $unit = example('nvwal.service', $node);
	my %parsed = verify($unit, example('patroni/drop-in.conf', $node));

	for my $name (sort keys %parsed)
	{
		like($parsed{$name}, qr/^\s*$_: dev-nvwal-main\.device/m, "$name has $_ on the device")
		  for qw(Requires After);
	}
	runs_server($unit, $node, 'emulated');
}

note 'A ring in memory';
{
	my $node = Nvwal::Test::Node->primary('memory', Nvwal::Test::Node::memory());
	my $unit = example('nvwal-memory.service', $node);
	my %parsed = verify($unit, example('patroni/drop-in-memory.conf', $node));

	for my $name (sort keys %parsed)
	{
		unlike($parsed{$name}, qr/dev-nvwal-main|RuntimeDirectory:/,
			"$name needs no device, and removes no folder when it stops");
		like($parsed{$name}, qr/^\s*After: sysinit\.target/m, 'and starts after tmpfiles.d is applied');
	}
	like($parsed{'patroni.service'}, qr{Command Line: \S+/nvwal-start-patroni /etc/patroni/config\.yml$}m,
		'Patroni is started through the script');
	is($unit =~ s/.*^\[Service\]//msr, example('nvwal.service', $node) =~ s/.*^\[Service\]//msr,
		'the two units run the server alike');
	runs_server($unit, $node, 'memory');
}

note "The memory ring's folder";
{
	my $root = PostgreSQL::Test::Utils::tempdir;
	my ($ring) = slurp_file("$EXAMPLES/patroni/nvwal-memory.conf") =~ /^nvwal_path = '(.*)'/m;
	my @tmpfiles = ('systemd-tmpfiles', "--root=$root", "$EXAMPLES/nvwal-tmpfiles.conf");
	my $group = (split ' ', $))[0];

	make_path("$root/etc", "$root/run");
	append_to_file("$root/etc/passwd", "postgres:x:$>:${group}::/:/bin/sh\n");
	append_to_file("$root/etc/group", "postgres:x:$group:\n");
	command_ok([ @tmpfiles, qw(--create --boot) ], 'systemd-tmpfiles accepts the example');
	append_to_file("$root$ring", 'WAL');
	ok(check_mode_recursive("$root$ring" =~ s{/[^/]*$}{}r, oct 700, oct 600, ['main']),
		"only the server's user may enter the folder");

	utime 0, 0, "$root$ring";
	command_ok([ @tmpfiles, qw(--create --clean --remove) ], 'it runs again, and cleans up');
	ok(-s "$root$ring", 'which spares the ring');
}

done_testing();
