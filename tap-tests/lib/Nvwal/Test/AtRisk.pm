package Nvwal::Test::AtRisk;

# Small clusters on memory rings, caught at a moment when a reboot costs them
# acknowledged commits.  For the tests of nvwalctl.

use v5.36;
use warnings FATAL => 'all';

use Exporter 'import';
use File::Path qw(remove_tree);
use Nvwal::Test::Ctl qw(ctl);
use Nvwal::Test::Faults qw(overwrite);
use Nvwal::Test::Node;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils qw(slurp_file);

our @EXPORT_OK = qw(memory_cluster require_standbys freeze_at_risk thaw reboot settle may_lead rows
  next_record make_hole);

sub _settings ($name)
{
	return (
		Nvwal::Test::Node::memory(),
		nvwal_path => "$ENV{NVWAL_SHM}/$name/rings/ring",
		nvwal_size => '16MB',
		nvwal_drain_interval => '10s',
		shared_buffers => '16MB',
		autovacuum => 'off',
		wal_keep_size => '64MB',
		wal_retrieve_retry_interval => '50ms');
}

# A running primary with a table t, and its standbys.  Each ring has a folder of its own.
sub memory_cluster ($name, @standbys)
{
	my $primary = Nvwal::Test::Node->small($name)->use_ring(_settings($name));

	$primary->start;
	$primary->sql('CREATE TABLE t (n int)');
	@standbys = map { Nvwal::Test::Node->standby($_, $primary, _settings($_)) } @standbys;
	$_->start for @standbys;
	return ($primary, @standbys);
}

# As make_synchronous, for a $method such as 'ANY 1'.
sub require_standbys ($primary, $method, @standbys)
{
	my $names = join ', ', map { $_->name } @standbys;

	$primary->configure(synchronous_standby_names => "$method ($names)")->reload;
	$primary->wait_until('count(*) = ' . @standbys . " FROM pg_stat_replication WHERE sync_priority > 0 AND state = 'streaming'");
	$primary->sql('CHECKPOINT');
	return;
}

sub rows ($node) { return $node->sql('SELECT count(*) FROM t'); }
sub may_lead ($node) { return ctl('may-lead', -D => $node->data_dir)->{exit} == 0 ? 1 : 0; }

sub _processes (@nodes)
{
	return map { ($_, Nvwal::Test::Node::children_of($_)) } map { $_->postmaster_pid } @nodes;
}

sub thaw (@nodes) { return kill CONT => _processes(@nodes); }

# A process stops only when its system call returns.
sub _is_frozen (@nodes)
{
	my @processes = _processes(@nodes);

	kill STOP => @processes;
	return !grep { (eval { slurp_file("/proc/$_/stat") } // ') T ') !~ /\) [TZ] / } @processes;
}

# A drain that is stopped before its sync has still written the file, and reboot() keeps that.
sub _is_at_risk ($node, $token)
{
	my $status = ctl('status', -D => $node->data_dir);

	return $status->{exposed} && $status->{at_risk_bytes}
	  && index(slurp_file($status->{ring_path}), $token) >= 0
	  && !grep { index(slurp_file($_), $token) >= 0 } glob $node->data_dir . '/pg_wal/0*';
}

# Commit, and stop these nodes' processes while each has that commit in its ring, and not in
# pg_wal.  Returns how many rows were acknowledged.
sub freeze_at_risk ($primary, @standbys)
{
	state $commits = 0;
	my @nodes = ($primary, @standbys);

	return wait_until(
		'every node has WAL at risk',
		sub {
			# Twice, since a page's header may split one.
			my $token = 'at risk ' . ++$commits . ';';
			my $rows = $primary->sql(
				"INSERT INTO t SELECT 1 FROM pg_logical_emit_message(true, '$token', '$token'); SELECT count(*) FROM t");

			wait_until('the nodes have stopped', sub { _is_frozen(@nodes) });
			return $rows if @nodes == grep { _is_at_risk($_, $token) } @nodes;
			thaw(@nodes);
			return 0;
		});
}

# The ring's folders go too.
sub reboot (@nodes)
{
	$_->crash for grep { defined $_->postmaster_pid } @nodes;
	remove_tree(map { "$ENV{NVWAL_SHM}/" . $_->name } @nodes);
	return;
}

# Let a node whose peers have gone find that out, and drain.
sub settle ($node)
{
	thaw($node);
	return wait_until($node->name . ' is no longer exposed', sub { !$node->is_exposed });
}

# Where the primary's next record will begin, for make_hole().
sub next_record ($primary)
{
	return [ split /\|/, $primary->sql('SELECT * FROM pg_walfile_name_offset(pg_current_wal_insert_lsn())') ];
}

# Erase that record's header in a stopped node, as a power cut in a drain may.
sub make_hole ($node, $record)
{
	my ($file, $offset) = @$record;

	return overwrite($node->data_dir . "/pg_wal/$file", $offset, "\0" x 24);
}

1;
