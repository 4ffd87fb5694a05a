# Commits that wait for a standby.  Both nodes are of the contender's kind.

package Nvwal::Bench::Part::Standby;

use v5.36;

use Nvwal::Bench::Contenders qw(contender);
use Nvwal::Bench::Workloads qw(inserts);

# Unlogged tables are not replicated, and a DAX device holds only one ring.
sub _contenders ($bench)
{
	my $one_ring = grep { $_->{devdax} } $bench->pair;

	return grep { $_ ne 'unlogged' && !($one_ring && contender($_)->{ring} && $_ ne $bench->mode) }
	  $bench->contenders('disk', 'same medium');
}

# The settings of the primary, and those of the standby.
sub _rdma_settings ($transport, $near)
{
	return { nvwal_rdma_listen => $near->host->address },
	  {
		nvwal_rdma_listen => '',
		nvwal_transport => 'rdma',
		nvwal_rdma_direct_write => $transport eq 'direct_write' ? 'on' : 'off'
	  };
}

sub _start_pair ($bench, $contender)
{
	my ($near, $far) = $bench->pair;
	my $transport = contender($contender)->{ring} ? $bench->option('transport') : 'tcp';
	my ($sending, $receiving) = $transport eq 'tcp' ? () : _rdma_settings($transport, $near);
	my $primary = $bench->start_source(
		$contender, $far,
		site => $near,
		devdax => $near->{devdax},
		settings => $sending);
	my $standby = $bench->server(
		$contender,
		role => 'standby',
		site => $far,
		devdax => $far->{devdax},
		settings => $receiving);

	return $primary->pair_with($standby->start_following($primary))
	  ->warm_up($bench->option('ring-size'));
}

# What the servers say that they use, whatever was asked for.
sub _in_use ($primary)
{
	my $stream = $primary->connection('send');

	return sprintf 'nvwal streams over %s, from a ring that is %s to one that is %s; stock over tcp.',
	  join(' ', $stream->{transport}, $stream->{rdma_method} // ()),
	  map { $_->ring->{medium} } $primary->with_standby;
}

sub run ($bench)
{
	my @servers = map { _start_pair($bench, $_) } _contenders($bench);
	my ($ours) = grep { $_->label eq $bench->mode } @servers;
	my ($one, $eight) =
	  map { $bench->pgbench(inserts('standby', $_), \@servers)->note(_in_use($ours)) } 1, 8;

	$one->note("With one client, stock's stalls make the ratio to same medium meaningless.");
	return $bench->at_least($one, disk => 2.5),
	  $bench->at_least($eight, disk => 2.5, 'same medium' => 1.10);
}

1;
