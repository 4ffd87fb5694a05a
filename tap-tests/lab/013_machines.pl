#!/usr/bin/perl
# The variables that point the lab's tests at real machines.  Here a "machine"
# is an agent on this one, its DAX device a file, and its power switch a script.

use v5.36;

use File::Temp qw(tempdir);
use IO::Socket::INET;
use IPC::Run qw(run);
use Test::More;

delete @ENV{ grep { /^NVWAL_LAB_\d/ } keys %ENV };
my $agent = __FILE__ =~ s{[^/]+$}{bin/agent}r;
my $scratch = tempdir(CLEANUP => 1);
my $results = "$scratch/results";

sub free_port
{
	my $socket = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1)
	  or die "could not find a free port: $!";
	return $socket->sockport;
}

# Like a machine that is still booting, it refuses the first attempt to reach it.
sub machine ($number, %changes)
{
	my $home = "$scratch/$number";
	if (mkdir $home)
	{
		run([ 'truncate', '-s', '16M', "$home/dax" ]) or die 'truncate failed';
		run([ 'touch', "$home/bystander" ]) or die 'touch failed';
	}
	my %variables = (
		COMMAND => "! rm $home/booting 2>/dev/null && echo \$\$ >$home/pid && exec $agent",
		ADDRESS => '127.0.0.1',
		PORT => free_port(),
		DIRECTORY => $home,
		TMPFS => $home,
		PREFIX => $ENV{NVWAL_INSTALL},
		ERASE_DEVDAX => "$home/dax",
		POWER_OFF => "kill \$(cat $home/pid) && touch $home/off",
		POWER_ON => "[ ! -e $home/off ] || mv $home/off $home/booting",
		%changes);
	return map { ("NVWAL_LAB_${number}_$_" => $variables{$_}) } keys %variables;
}

# Runs a test with these variables, and returns all it printed and its status.
sub outcome ($body, %variables)
{
	local @ENV{ 'NVWAL_RESULTS', keys %variables } = ($results, values %variables);
	my $preamble = 'use Test::More; use Nvwal::Lab;'
	  . 'use Nvwal::Lab::Rdma qw(new_primary new_standby); $0 = "inner";';
	run([ $^X, '-e', "$preamble $body; done_testing()" ], \undef, '>&', \my $output);
	return $output . 'status ' . ($? >> 8);
}

like(outcome(<<'END', machine(1), machine(2)), qr/^1\.\.4\nstatus 0\z/m, 'a failover runs on machines');
my ($alpha, $beta) = Nvwal::Lab::guests(qw(alpha beta));
my $primary = new_primary($alpha);
is($primary->stat_nvwal('path'), $ENV{NVWAL_LAB_1_ERASE_DEVDAX});
my $standby = new_standby($beta, $primary, name => 'other', nvwal_transport => 'tcp');
$standby->start;
$primary->make_synchronous($standby);
my $load = $primary->start_load(from => $beta);
$load->wait_for_commits(20);
$alpha->power_cut;
ok(-e "$ENV{NVWAL_LAB_1_DIRECTORY}/off");
$standby->promote;
is_deeply([ $load->lost_by($standby) ], []);
$alpha->boot;
$primary->start;
is_deeply([ $load->lost_by($primary) ], []);
END
ok(-s "$results/inner/$_.log", "$_\'s log is among the results") for qw(alpha other);
is(system("pg_ctl status -D $scratch/2/nvwal-lab-2/disk/other >/dev/null") >> 8,
	3, 'no server outlives the test');

my $holds_ring = sub { !run([ qw(nvwalctl discard), "--nvwal-path=$scratch/1/dax" ], '>&', \my $ignored) };
like(
	outcome('Nvwal::Lab::guests(qw(alpha beta)); fail', machine(1)),
	qr/\A1\.\.0 # SKIP it needs 2 machines, and 1 given\nstatus 0\z/,
	'a test that needs more machines is skipped');
ok($holds_ring->(), 'and erases nothing');

my $one = 'my ($host) = Nvwal::Lab::guests("alpha");';
like(outcome("$one is(\$host->output(['ls', \$host->disk]), '')", machine(1)),
	qr/^1\.\.1\nstatus 0\z/m, 'the next test finds an empty disk');
ok(!$holds_ring->(), 'and a blank device');
like(
	outcome("$one like(\$host->output([ \$host->program('/bin/sh'), '-c', 'echo \$0' ]), qr/nvwal-lab-1/)", machine(1)),
	qr/^1\.\.1\nstatus 0\z/m, "a test's own program is copied there");
ok(-e "$scratch/1/bystander", 'other files in the directory are left alone');

for my $case (
	[ '$host->power_cut', qr/a power cut, and NVWAL_LAB_1_POWER_OFF is not set/ ],
	[ '$host->devdax', qr/NVWAL_LAB_1_ERASE_DEVDAX is not set/ ],
	[ '$host->fsdax', qr/NVWAL_LAB_1_FSDAX is not set/ ],
	[ '$host->link_down', qr/NVWAL_LAB_1_INTERFACE is not set/ ],
	[ '$host->rdma_packets_received', qr/NVWAL_LAB_1_RDMA_DEVICE is not set/ ],
	[ '$host->run("true", root => 1)', qr/it needs root/ ])
{
	my ($call, $reason) = @$case;
	like(
		outcome("$one pass; $call; fail", machine(1, POWER_OFF => '', ERASE_DEVDAX => '')),
		qr/^ok 2 # skip .*$reason.*\n1\.\.2\nstatus 0\z/m,
		"without what $call needs, the rest is skipped");
}
like(outcome("$one fail; \$host->fsdax", machine(1)),
	qr/^status 1\z/m, 'a skip does not hide an earlier failure');

run([ 'sh', '-c', 'yes | head -c 16M >"$0"', "$scratch/foreign" ]) or die 'head failed';
for my $case (
	[ { DEVDAX => '/dev/null' }, qr/NVWAL_LAB_1_DEVDAX is not a variable/ ],
	[ { ADDRESS => '' }, qr/NVWAL_LAB_1_ADDRESS is not set/ ],
	[ { ADDRESS => 'localhost' }, qr/must be a numeric IPv4 address/ ],
	[ { PORT => '54 32' }, qr/PORT must be a number/ ],
	[ { POWER_ON => '' }, qr/NVWAL_LAB_1_POWER_ON is not set/ ],
	[ { POWER_ON => 'false' }, qr/NVWAL_LAB_1_POWER_ON failed/ ],
	[ { DIRECTORY => "$scratch/a $scratch/b" }, qr/DIRECTORY must be an absolute path/ ],
	[ { COMMAND => 'echo no route >&2', POWER_OFF => '', POWER_ON => '' }, qr/no route\nalpha does not answer/ ],
	[ { COMMAND => "echo Welcome; exec $agent" }, qr/must print nothing, but printed: Welcome/ ],
	[ { ERASE_DEVDAX => "$scratch/foreign" }, qr/nvwalctl: error: .*foreign/ ])
{
	my ($changes, $error) = @$case;
	like(outcome("$one pass", machine(1, %$changes)),
		qr/$error.*status [1-9]\d*\z/s, "refused: $error");
}

done_testing();
