#!/usr/bin/perl
# Direct write into a device that is one page of 1 GB, with libibverbs told to guard against fork().

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings reconnect carries_wal);

my ($alpha, $beta) = Nvwal::Lab::emulated_guests('alpha', { name => 'beta', nvdimm_mb => 2048 });
my $device = $beta->make_namespace('ACPI.NFIT', 'devdax', '1G');

like($beta->output([ qw(nvwalctl check --rdma --nvwal-size=2MB), $device ]), qr/pages of 1048576 kB/, 'the device is fit');

my $primary = new_primary($alpha);
my $standby = new_standby($beta, $primary, nvwal_path => $device, method_settings('direct_write'));

for my $variable (qw(RDMAV_FORK_SAFE IBV_FORK_SAFE))
{
	$standby->start('env', "$variable=1");
	reconnect($primary, $standby);
	is($standby->connection('receive')->{rdma_method}, 'direct_write', "direct write is set up with $variable");
	ok(carries_wal($primary, $standby), 'and carries WAL');
	$standby->stop;
}

done_testing();
