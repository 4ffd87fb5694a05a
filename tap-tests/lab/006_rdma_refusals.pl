#!/usr/bin/perl
# A standby whose ring cannot be registered says why and what to do, and with
# prefer_rdma it streams over TCP.

use strict;
use warnings;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby);

my ($alpha, $beta) = Nvwal::Lab::guests('alpha', { name => 'beta', fsdax => 1 });
my $primary = new_primary($alpha);
my $standby = new_standby($beta, $primary);
$standby->configure(nvwal_transport => 'prefer_rdma');

for my $case (
	[
		'a low locked-memory limit', $beta->devdax, 2**20,
		qr/limit is 1024 kB, and about 3072 kB are needed.*\n.*ulimit -l/
	],
	[
		'file-system DAX', $beta->fsdax . '/ring', 2**26,
		qr/no on-demand paging.*\n.*Put the ring on a DAX device/
	],
	[
		'an ordinary file', $beta->disk . '/ring', 2**26,
		qr/it is an ordinary file.*\n.*Put the ring on a DAX device/
	])
{
	my ($name, $path, $limit, $explanation) = @$case;

	$standby->configure(nvwal_path => $path);
	$beta->output(
		[
			'prlimit', "--memlock=$limit", 'pg_ctl', 'start',
			-D => $standby->data_dir,
			-l => $standby->log_file
		]);
	$standby->wait_for('SELECT count(*) = 1 FROM pg_stat_nvwal_connections');
	like($standby->log_text, $explanation, "$name: the log has cause and remedy");
	is_deeply(
		[ map { $_->{transport} } $standby->connection('receive'), $primary->connection('send') ],
		[qw(tcp tcp)], "$name: both ends show TCP");
	$standby->stop;
	$primary->wait_for('SELECT count(*) = 0 FROM pg_stat_nvwal_connections');
}

done_testing();
