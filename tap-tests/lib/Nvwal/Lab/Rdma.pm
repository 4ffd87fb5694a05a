# The servers that tests of RDMA begin with.
#
# Each function takes server settings, and among them optionally a "name".  The
# node that has its host's name, as it does by default, gets the host's DAX
# device.  Any other gets an emulated ring, which a power cut loses.  With MEMORY
# among its settings, a node gets a memory ring, in a folder that goes with it.

package Nvwal::Lab::Rdma;

use v5.36;

use Exporter 'import';
our @EXPORT_OK = qw(new_primary new_standby method_settings METHODS MEMORY reconnect carries_wal);

sub METHODS { return qw(standby_persists direct_write); }
sub MEMORY { return nvwal_memory => 'on', synchronous_commit => 'remote_write'; }

# The settings with which a standby uses one of METHODS.
sub method_settings ($method)
{
	return nvwal_rdma_direct_write => $method eq 'direct_write' ? 'on' : 'off';
}

# The node, and its settings with a ring among them.
sub _place ($host, %settings)
{
	my $node = $host->node(name => delete $settings{name} // $host->name);
	$settings{nvwal_memory} //= 'off';
	$settings{nvwal_path} //= $host->tmpfs . '/' . $node->name . '/ring' if $settings{nvwal_memory} eq 'on';
	my $emulated = !$settings{nvwal_path} && $node->ring_is_emulated;
	$settings{nvwal_path} //= $node->ring;
	return $node, nvwal_emulate => $emulated ? 'on' : 'off', %settings;
}

# A running primary that offers RDMA.  Small segments make a little WAL cross
# many of their boundaries.
sub new_primary ($host, @wanted)
{
	my ($node, %settings) = _place($host, @wanted);
	$node->unpack_new_cluster('--wal-segsize=1');
	$node->offer_rdma;
	$node->configure(
		nvwal_size => '8MB',
		shared_buffers => '16MB',
		autovacuum => 'off',
		%settings);
	$node->start;
	return $node;
}

# A standby, not yet started, with a slot of its own name and a 2 MB ring.  It
# streams over RDMA, and offers it too.  Its other settings are the source's.
sub new_standby ($host, $source, @wanted)
{
	my ($node, %settings) =
	  _place($host, nvwal_size => '2MB', nvwal_transport => 'rdma', @wanted);
	$node->basebackup(
		$source,
		(map { "--nvwal-$_=" . $settings{"nvwal_$_"} } qw(path size transport)),
		(map { "--nvwal-$_" } grep { $settings{"nvwal_$_"} eq 'on' } qw(emulate memory)),
		qw(--no-manifest --create-slot),
		'--slot=' . $node->name);
	$node->offer_rdma;
	$node->configure(%settings);
	return $node;
}

# End a primary's streams, and wait until these standbys have new ones.
sub reconnect ($primary, @standbys)
{
	my $ended = $primary->sql('SELECT array_agg(pid) FILTER (WHERE pg_terminate_backend(pid)) FROM pg_stat_replication') || '{}';

	$primary->wait_until('count(*) = ' . @standbys . " FROM pg_stat_replication WHERE state = 'streaming' AND pid <> ALL ('$ended')");
	$_->wait_until("count(*) = 1 FROM pg_stat_nvwal_connections WHERE direction = 'receive'") for @standbys;
	return;
}

# Do these standbys replay more WAL than their rings hold, without losing their streams?
sub carries_wal ($primary, @standbys)
{
	my $streams = 'SELECT array_agg(pid ORDER BY pid) FROM pg_stat_replication';
	my $before = $primary->sql($streams);
	my $end = $primary->sql("SELECT pg_logical_emit_message(true, 'a', repeat(md5('b'), 80000))");

	$_->wait_until("pg_last_wal_replay_lsn() >= '$end'") for @standbys;
	return $primary->sql($streams) eq $before;
}

1;
