#!/usr/bin/perl
# Devices that map like persistent memory, and one device under two nodes.

use v5.36;

use JSON::PP qw(decode_json);
use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary);
use Nvwal::Wait qw(wait_until);

my ($guest) = Nvwal::Lab::emulated_guests({ name => 'alpha', lookalikes => 1 });

# One finding of nvwalctl check, as "RESULT: MESSAGE; REMEDY".
sub finding ($path, $name, @options)
{
	my $json = decode_json($guest->run([ qw(nvwalctl check --json --nvwal-size=8MB), @options, $path ])->{stdout});
	my ($found) = grep { $_->{name} eq $name } $json->{findings}->@*;

	return "$found->{result}: $found->{message}; " . ($found->{remedy} // '');
}

sub refusal (@command)
{
	my $run = $guest->run(\@command);

	return $run->{status} == 1 ? $run->{stderr} : "exit status $run->{status}";
}

sub as_root ($script) { return $guest->output($script, root => 1); }

# Newer kernels keep such memory for use as RAM, until it is given to the driver of DAX devices.
my ($dax) = $guest->output('realpath /sys/bus/dax/devices/*') =~ m{/hmem\.\d+/(dax[\d.]+)$}m
  or die 'the guest has no soft-reserved memory';
my $hmem = "/dev/$dax";
as_root("cd /sys/bus/dax; [ -e devices/$dax/driver ] || echo $dax >drivers/device_dax/new_id; chown $> $hmem");
like(finding($hmem, 'medium'), qr/^problem: .*soft-reserved.*--nvwal-memory/, 'soft-reserved memory is refused');
like(finding($hmem, 'medium', '--nvwal-emulate'), qr/^problem: .*soft-reserved/, 'even for a trial');
like(refusal(qw(nvwalctl inspect), "--nvwal-path=$hmem"), qr/soft-reserved/, 'and crashes no tool');

my $virtio = $guest->make_namespace('virtio-pmem', 'fsdax');
as_root("mkfs.ext4 -q -b 4096 -E root_owner=$>:0 $virtio; mount -o dax $virtio /run/lab/fsdax");
$guest->output('touch /run/lab/fsdax/empty');
like(finding("/run/lab/fsdax/$_", 'flush'), qr/^ok: msync/, "on virtio-pmem, a file that is $_ is synced") for qw(new empty);
as_root('umount /run/lab/fsdax');
like(finding($guest->make_namespace('virtio-pmem', 'devdax'), 'medium'), qr/^problem: .*virtio-pmem.*file system/, 'and a device is refused');

my $reserved = $guest->make_namespace('e820', 'devdax');
like(finding($reserved, 'medium'), qr/^unknown: .*memmap=/, 'memory reserved by memmap= is in doubt');
like(finding($reserved, 'health'), qr/^unknown: .*not counted/, 'and counts no shutdowns');

my $primary = new_primary($guest);
like(finding($guest->devdax, 'medium'), qr/^unknown: devdax/, "so is a guest's NVDIMM, to check");
is($primary->stat_nvwal('persistence'), 'unknown', 'to the view');
like($primary->log_content, qr/WARNING: +it is unknown whether/, 'and to the log');

# A second node, as a container has
my $twin = '/run/lab/twin';
as_root("mknod $twin c \$(stat -L -c '%Hr %Lr' /dev/dax); chown $> $twin");
like(finding($twin, 'contents'), qr/a process is using it/, 'a second node shows that the device is held');
like(refusal(qw(nvwalctl discard --force), "--nvwal-path=$twin"), qr/in use by another process.*another node/s,
	'and gives nobody the ring');

my $read_only = as_root(q{realpath /sys/dev/char/$(stat -L -c %Hr:%Lr /dev/dax)/../../read_only});
as_root("echo 1 >$read_only");
$primary->wait_until("persistence = 'failed' FROM pg_stat_nvwal");
like($primary->stat_nvwal('persistence_reason'), qr/read-only/, 'a region that is marked as failed is noticed');
as_root("echo 0 >$read_only");

$primary->signal(KILL => $primary->postmaster_pid);
wait_until('the server has gone', sub { finding($guest->devdax, 'contents') =~ /still needs/ });
$guest->output([ 'rm', $primary->data_dir . '/postmaster.pid' ]);

# QEMU raises no health alarms.  The kernel signals a cgroup's events in the same way.
as_root(<<'END');
mkdir /run/lab/groups; mount -t cgroup2 none /run/lab/groups; mkdir /run/lab/groups/module
for flags in /sys/bus/nd/devices/nmem*/nfit/flags; do mount --bind /run/lab/groups/module/cgroup.events $flags; done
END
$primary->configure(nvwal_path => $twin)->start;
is($primary->stat_nvwal('path'), $twin, 'the lock ends with its holder');

sub status () { return $guest->run([ qw(nvwalctl status -D), $primary->data_dir ])->{status}; }

is($primary->stat_nvwal('persistence') . ' ' . status(), 'unknown 0', 'a restart trusts the ring again');
as_root('echo 1 >/run/lab/groups/module/cgroup.freeze');
$primary->wait_until("persistence = 'failed' FROM pg_stat_nvwal");
like($primary->stat_nvwal('persistence_reason'), qr/health alarm/, "a module's alarm is noticed");
is(status(), 2, 'by status too');
$primary->stop;

$primary->configure(nvwal_path => '')->start;
$guest->output([ qw(nvwalctl discard --force), "--nvwal-path=$twin" ]);
my $folder = $guest->disk . '/wal';
$guest->output([ 'mkdir', $folder ]);
my $receiver = $guest->start([ 'nvwal-receivewal', -d => $primary->connstr, -D => $folder, "--nvwal-path=$twin", '--nvwal-size=2MB' ]);
$primary->wait_until("state = 'streaming' FROM pg_stat_replication");
as_root('echo 0 >/run/lab/groups/module/cgroup.freeze');
like($receiver->result->{stderr}, qr/error: .*health alarm/, 'nvwal-receivewal exits at an alarm');
$primary->stop;
$guest->output([ qw(nvwalctl discard --force), "--nvwal-path=$twin" ]);

$primary->configure(nvwal_path => $guest->devdax, max_worker_processes => 0)->start;
$primary->sql('CREATE TABLE t AS SELECT 1');
$guest->power_cut;
$guest->disarm;
$guest->boot;
like(eval { $primary->start } // $@, qr/nmem\d is not armed/, 'a module that is not armed is refused');
my $drain = decode_json($guest->output([ qw(nvwalctl drain --json -D), $primary->data_dir ]));
cmp_ok($drain->{bytes}, '>', 0, 'but what a power cut left there can be drained');
$primary->configure(nvwal_path => '')->start;
is($primary->sql('SELECT count(*) FROM t'), 1, 'whole');

done_testing();
