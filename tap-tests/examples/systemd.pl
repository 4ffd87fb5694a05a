# The example units and drop-ins: this machine's systemd accepts them.
# tap-tests/systemd/units.pl runs the units.

use v5.36;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use File::Path qw(make_path);
use PostgreSQL::Test::Utils;
use Test::More;

my $EXAMPLES = abs_path('tools/examples');

sub example ($file)
{
	return slurp_file("$EXAMPLES/$file") =~ s{/usr/lib/nvwal}{$ENV{NVWAL_INSTALL}}gr
	  =~ s{/usr/local/bin}{$EXAMPLES/patroni}gr;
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

note 'A ring on a device';
{
	my $unit = example('nvwal.service');
	my %parsed = verify($unit, example('patroni/drop-in.conf'));

	for my $name (sort keys %parsed)
	{
		like($parsed{$name}, qr/^\s*$_: dev-nvwal-main\.device/m, "$name has $_ on the device")
		  for qw(Requires After);
	}
}

note 'A ring in memory';
{
	my $unit = example('nvwal-memory.service');
	my %parsed = verify($unit, example('patroni/drop-in-memory.conf'));

	for my $name (sort keys %parsed)
	{
		unlike($parsed{$name}, qr/dev-nvwal-main|RuntimeDirectory:/,
			"$name needs no device, and removes no folder when it stops");
		like($parsed{$name}, qr/^\s*After: sysinit\.target/m, 'and starts after tmpfiles.d is applied');
	}
	like($parsed{'patroni.service'}, qr{Command Line: \S+/nvwal-start-patroni /etc/patroni/config\.yml$}m,
		'Patroni is started through the script');
	is($unit =~ s/.*^\[Service\]//msr, example('nvwal.service') =~ s/.*^\[Service\]//msr,
		'the two units run the server alike');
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
