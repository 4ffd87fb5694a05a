# A primary and its synchronous standby, both of one contender's kind.

package Nvwal::Bench::Pair;

use v5.36;

use Exporter 'import';

use Nvwal::Bench::Contenders qw(contender);

our @EXPORT_OK = qw(start_local_pair start_pair);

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

sub _start ($bench, $contender, $transport, $near, $far)
{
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

# Returns the primary, which is where --machines says, and uses --transport.
sub start_pair ($bench, $contender)
{
	return _start($bench, $contender, contender($contender)->{ring} ? $bench->option('transport') : 'tcp',
		$bench->pair);
}

# The same on this machine, over loopback TCP.
sub start_local_pair ($bench, $contender)
{
	return _start($bench, $contender, 'tcp', ($bench->site) x 2);
}

1;
