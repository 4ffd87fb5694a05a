#!/usr/bin/perl
# A primary whose ring is on file-system DAX survives a power cut, in both
# insert modes, and feeds a standby over RDMA although its ring cannot be
# registered.

use strict;
use warnings;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Load;
use Nvwal::Lab::Rdma qw(new_primary new_standby);

my ($alpha, $beta) = Nvwal::Lab::guests({ name => 'alpha', fsdax => 1 }, 'beta');

# With no background drainer, recovery must read the ring.
my $primary = new_primary(
	$alpha,
	nvwal_path => $alpha->fsdax . '/ring',
	max_worker_processes => 0);
is($primary->ring->{medium}, 'fsdax', 'the ring is on file-system DAX');

for my $mode (qw(direct staged))
{
	$primary->configure(nvwal_insert_mode => $mode);
	$primary->stop;
	$primary->start;

	my $load = Nvwal::Lab::Load->start(node => $primary, from => $beta);
	$load->wait_for_commits(300);
	my $ring = $primary->ring;
	is($ring->{mode}, $mode, "the primary inserts in $mode mode");
	cmp_ok($ring->{undrained}, '>', 300 * 256, 'the commits are only in the ring');

	$alpha->power_cut;
	$alpha->boot;
	$primary->start;
	is_deeply([ $load->lost_by($primary) ], [], 'none is lost in a power cut');
}

my $standby = new_standby($beta, $primary);
$standby->start;
$primary->sql('CREATE TABLE streamed AS SELECT 42 AS answer');
$standby->catch_up_with($primary);
is($standby->ring->{transport}, 'rdma', 'a standby follows it over RDMA');

done_testing();
