#!/usr/bin/perl
# A standby that cannot have RDMA says why and what to do.  With "rdma" it does
# not stream; with "prefer_rdma" it streams over TCP, and shows why in SQL.
# tap-tests/t/020_transport.pl has the causes that need no RDMA device.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby);
use Nvwal::Wait qw(wait_until);

my ($alpha, $beta) = Nvwal::Lab::guests('alpha', { name => 'beta', fsdax => 1 });
my $primary = new_primary($alpha, nvwal_rdma_ports => 7471);
my $standby = new_standby($beta, $primary, wal_retrieve_retry_interval => '1s');

sub explains ($name, $cause, $remedy, @wrapper)
{
	my $offset = length $beta->run([ 'cat', $standby->logfile ])->{stdout};
	my $logs = sub {
		my ($level) = @_;
		return substr($standby->log_content, $offset) =~ /$level: .*$cause.*\n(.*\n)?.*$remedy/;
	};

	$standby->configure(nvwal_transport => 'rdma');
	$standby->start(@wrapper);
	wait_until("$name: the log has cause and remedy", sub { $logs->('FATAL') });
	is($standby->sql('SELECT count(*) FROM pg_stat_nvwal_connections'),
		0, "$name: rdma does not stream");

	$standby->configure(nvwal_transport => 'prefer_rdma');
	$standby->reload;
	$standby->wait_until('count(*) = 1 FROM pg_stat_nvwal_connections');
	like(join('|', @{ $standby->connection('receive') }{qw(transport fallback_reason)}),
		qr/^tcp\|.*$cause/, "$name: prefer_rdma uses TCP, and shows why");
	ok($logs->('LOG'), "$name: and logs why");
	return $standby->stop;
}

explains(
	'a low locked-memory limit',
	'could not register memory',
	'limit is 1024 kB, and about 3072 kB are needed.*\n.*ulimit -l',
	'prlimit', '--memlock=' . 2**20);

# The dynamic linker finds this before the real library, and cannot load it.
$beta->output([ 'touch', $beta->disk . '/librdmacm.so.1' ]);
explains(
	'no library', 'could not load the RDMA module.*librdmacm',
	'Install libibverbs, librdmacm', 'env',
	'LD_LIBRARY_PATH=' . $beta->disk);

$standby->configure(nvwal_path => $beta->disk . '/ring');
explains('an ordinary file', 'it is an ordinary file', 'Put the ring on a DAX device');

SKIP:
{
	skip 'a real RDMA device may have on-demand paging', 3 if !$beta->isa('Nvwal::Lab::Guest');
	$standby->configure(nvwal_path => $beta->fsdax . '/ring');
	explains('file-system DAX', 'no on-demand paging', 'Put the ring on a DAX device');
}
$standby->configure(nvwal_path => $beta->devdax);

# An offer holds the only port, and is renewed before it would be given up.
$alpha->start(
	[ qw(psql -XAtq -d), $primary->connstr . ' replication=true' ],
	stdin => 'NVWAL_RDMA_OFFER 2 \watch 50');
wait_until('the port is taken',
	sub { $alpha->output('rdma resource show cm_id') =~ /LISTEN.*:7471/ });
explains('no free port', 'could not listen for RDMA', 'Widen nvwal_rdma_ports');

$primary->stop;
$primary->start('prlimit', '--memlock=' . 2**19);
explains(
	'a low limit on the sender',
	'sending server cannot use RDMA: could not register memory',
	'limit is 512 kB.*\n.*ulimit -l');

SKIP:
{
	skip 'only a guest gives up its RDMA device', 3 if !$beta->isa('Nvwal::Lab::Guest');
	$primary->restart;
	$beta->output([ qw(rdma link delete), $beta->rdma_device ], root => 1);
	explains('no device', 'could not find an RDMA device that reaches', 'rdma link');
}

done_testing();
