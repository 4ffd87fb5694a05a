# What the tests of clusters of Nvwal::Lab::Patroni nodes share.

package Nvwal::Test::Patroni;

use v5.36;
use warnings FATAL => 'all';

use Exporter 'import';
use IO::Socket::INET;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Cluster ();
use Test::More;

our @EXPORT_OK = qw(has_own_ring_and_commits settled_leader start_etcd);

# Returns its HOST:PORT.
sub start_etcd ($host)
{
	my ($clients, $peers) =
	  map { '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port() } 1 .. 2;

	$host->start("exec etcd --data-dir=$ENV{NVWAL_SHM}/etcd "
		  . "--listen-client-urls=http://$clients --advertise-client-urls=http://$clients "
		  . "--listen-peer-urls=http://$peers --initial-advertise-peer-urls=http://$peers "
		  . "--initial-cluster=default=http://$peers 2>$ENV{NVWAL_RESULTS}/${\$host->name}.etcd.log");
	wait_until('etcd listens', sub { IO::Socket::INET->new($clients) });
	return $clients;
}

# Waits until one of these nodes leads and the others are synchronous; returns it.
sub settled_leader (@members)
{
	return wait_until(
		'Patroni has a leader and synchronous standbys',
		sub {
			$_->reap for @members;

			# A node's entry outlives its Patroni, and nvwal-start-patroni streams without one.
			return if grep { !$_->roles->%* } @members;
			my $roles = $members[0]->roles;
			my %with;
			push $with{ $roles->{ $_->name } // 'none' }->@*, $_ for @members;
			my $leader = $with{leader}[0] or return;
			return ($with{sync_standby} // [])->@* == $#members
			  && eval { _streams_synchronously($leader) == $#members }
			  && $leader;
		});
}

sub _streams_synchronously ($leader)
{
	return $leader->sql('SELECT count(*) FROM pg_stat_replication '
		  . "WHERE sync_state = 'sync' AND state = 'streaming' AND NOT pg_is_in_recovery()");
}

sub has_own_ring_and_commits ($node, $leader, @loads)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->catch_up_with($leader) if $node != $leader;
	is($node->stat_nvwal('path'), $node->ring, $node->name . ' uses its own ring');
	is_deeply([ map { $_->lost_by($node) } @loads ], [], 'and has every acknowledged commit')
	  if @loads;
	return;
}

1;
