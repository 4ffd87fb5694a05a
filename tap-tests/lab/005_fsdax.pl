#!/usr/bin/perl
# A primary whose ring is on file-system DAX survives a power cut, in both
# insert modes.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary);

my ($alpha, $beta) = Nvwal::Lab::guests({ name => 'alpha', fsdax => 1 }, 'beta');

# With no background drainer, recovery must read the ring.
my $primary = new_primary(
	$alpha,
	nvwal_path => $alpha->fsdax . '/ring',
	max_worker_processes => 0);
is($primary->stat_nvwal('medium'), 'fsdax', 'the ring is on file-system DAX');

for my $mode (qw(direct staged))
{
	$primary->configure(nvwal_insert_mode => $mode);
	$primary->stop;
	$primary->start;

	my $load = $primary->start_load(from => $beta);
	$load->wait_for_commits(300);
	is($primary->stat_nvwal('mode'), $mode, "the primary inserts in $mode mode");
	cmp_ok($primary->stat_nvwal('durable - drained'), '>', 300 * 256, 'the commits are only in the ring');

	$alpha->power_cut;
	$alpha->boot;
	$primary->start;
	is_deeply([ $load->lost_by($primary) ], [], 'none is lost in a power cut');
}

done_testing();
