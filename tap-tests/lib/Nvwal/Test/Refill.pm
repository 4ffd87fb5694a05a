package Nvwal::Test::Refill;

# Small clusters for the tests of nvwalctl refill, and ways to run it on them.

use v5.36;
use warnings FATAL => 'all';

use Exporter 'import';
use Nvwal::Test::Ctl qw(ctl refusal_like fingerprint);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils qw(system_or_bail);
use Test::More;

our @EXPORT_OK = qw(small_primary from refill refuses state_of lose_ring copy_of rows_after_promotion);

# A running primary with 1 MB segments and a table t, whose commits stay in its ring.
sub small_primary ($name, %settings)
{
	my $node = Nvwal::Test::Node->small($name);

	$node->use_ring(
		Nvwal::Test::Node::no_drainer(),
		shared_buffers => '16MB',
		max_connections => 20,
		autovacuum => 'off',
		wal_keep_size => '64MB',
		wal_retrieve_retry_interval => '100ms',
		%settings)->start;
	$node->sql('CREATE TABLE t (n int); CHECKPOINT');
	return $node;
}

# The options that name a running node, a receiver's folder or a path.
sub from ($source, $name = undef)
{
	my $text = !ref $source ? $source : $source->can('folder') ? $source->folder : $source->connstr;

	return ("--from=$text", defined $name ? "--name=$name" : ());
}

sub refill ($node, @options)
{
	return ctl('refill', -D => $node->data_dir, @options);
}

# Everything that refill could change.
sub state_of ($node)
{
	return fingerprint(grep { -e } $node->ring, map { $node->data_dir . "/$_" } qw(pg_wal global/pg_control));
}

# Test that refill refuses in these words, and changes nothing.
sub refuses ($node, $options, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $before = state_of($node);
	my $result = refill($node, @$options);

	refusal_like($result, $pattern, $name);
	is(state_of($node), $before, '... and nothing changes');
	return $result;
}

sub lose_ring ($node)
{
	$node->crash;
	unlink $node->ring or BAIL_OUT("could not remove the ring: $!");
	return;
}

sub copy_of ($folder)
{
	my $copy = PostgreSQL::Test::Utils::tempdir() . '/copy';

	system_or_bail('cp', '-a', $folder, $copy);
	return $copy;
}

sub rows_after_promotion ($standby)
{
	$standby->configure(synchronous_standby_names => '')->start;
	$standby->promote;
	return $standby->sql('SELECT count(*) FROM t');
}

1;
