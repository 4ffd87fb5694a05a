#!/usr/bin/perl
# A primary sends over RDMA whatever medium its ring is on, and without one.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings);

my ($alpha) = Nvwal::Lab::guests({ name => 'alpha', fsdax => 1 });
my $primary = new_primary($alpha);
my $standby = new_standby(
	$alpha, $primary,
	name => 'standby',
	wal_retrieve_retry_interval => '500ms',
	method_settings('direct_write'));
$standby->start;
$primary->make_synchronous($standby);
$primary->sql('CREATE TABLE t (medium text)');

for my $case (
	[ 'file-system DAX', 'fsdax', $alpha->fsdax . '/ring' ],
	[ 'an ordinary file', 'file', $alpha->disk . '/ring' ],
	[ 'no ring', '', '' ])
{
	my ($name, $medium, $path) = @$case;

	$primary->configure(nvwal_path => $path);
	$primary->restart;
	$primary->sql("SET synchronous_commit = remote_apply; INSERT INTO t VALUES ('$name')");
	is_deeply(
		[
			$primary->sql('SELECT medium FROM pg_stat_nvwal'),
			$primary->connection('send')->{transport},
			$standby->sql("SELECT count(*) FROM t WHERE medium = '$name'")
		],
		[ $medium, 'rdma', 1 ],
		"a commit reaches the standby from $name");
}

done_testing();
