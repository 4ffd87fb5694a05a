package Nvwal::Test::Ringless;

# What stock PostgreSQL makes of a node's directory when the ring is gone.

use v5.36;
use warnings FATAL => 'all';

use Carp;
use Exporter 'import';
use File::Path qw(remove_tree);
use List::Util qw(max);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(snapshot recover_with_stock ringless_is stop_drainer);

my $PAGE = 8192;

sub _stock ()
{
	state $stock = Nvwal::Test::Node->stock('ringless');
	return $stock;
}

sub _freeze ($pid)
{
	kill STOP => $pid;
	1 while (eval { slurp_file("/proc/$pid/stat") } // ') T ') !~ /\) [TZ] /;
	return;
}

# For a node that needs other workers.  Returns the process to send SIGCONT to.
sub stop_drainer ($node)
{
	my $from = "FROM pg_stat_activity WHERE backend_type = 'nvwal drainer'";
	my $pid;

	do
	{
		kill CONT => $pid if $pid;
		$node->wait_until("count(*) = 1 $from");
		$pid = $node->sql("SELECT pid $from");
		_freeze($pid);
	} while ($node->sql("SELECT wait_event $from") ne 'NvwalDrainerMain');
	return $pid;
}

# Copy a node's directory as it is at one instant.  A stopped drainer stays so.
sub snapshot ($node, $copy)
{
	my $postmaster = $node->postmaster_pid;
	my @frozen;

	if ($postmaster)
	{
		_freeze($postmaster);
		@frozen = grep { slurp_file("/proc/$_/stat") !~ /\) T / }
		  Nvwal::Test::Node::children_of($postmaster);
		_freeze($_) for @frozen;
	}
	remove_tree($copy);
	system_or_bail('cp', '-a', $node->data_dir, $copy);
	kill CONT => @frozen, $postmaster // ();
	unlink "$copy/postmaster.pid";
	return;
}

sub _lsn_number ($text)
{
	my ($high, $low) = map { hex } split m{/}, $text;
	return $high << 32 | $low;
}

sub _page_lsns ($data)
{
	my @lsns;

	for my $path (grep { m{/\d+(?:_vm|_fsm)?(?:\.\d+)?$} } glob "$data/base/*/* $data/global/*")
	{
		my $pages = slurp_file($path);

		for (my $at = 0; $at < length $pages; $at += $PAGE)
		{
			my ($high, $low) = unpack 'LL', substr $pages, $at, 8;
			push @lsns, $high << 32 | $low;
		}
	}
	return @lsns;
}

# A slot's file has its restart_lsn and its confirmed_flush at these offsets.
sub _slot_lsns ($data)
{
	return map { unpack '@96 Q @112 Q', slurp_file($_) } glob "$data/pg_replslot/*/state";
}

# The positions that a directory's files refer to, by the kind of file.
sub _positions ($data)
{
	my ($control) = run_command([ 'pg_controldata', $data ]);

	return (
		'a page' => [ _page_lsns($data) ],
		'a slot' => [ _slot_lsns($data) ],
		'pg_control' => [ map { _lsn_number($_) } $control =~ /^(?:Min|Latest).* location: +(\S+)/mg ],
		'a summary' => [ map { _lsn_number(s{.*(.{8})(.{8})\.summary}{$1/$2}r) }
			  glob "$data/pg_wal/summaries/0*.summary" ]);
}

sub _configure ($stock)
{
	my $data = $stock->data_dir;
	my $kept = slurp_file("$data/postgresql.conf") =~ s/^nvwal_.*\n//mgr;

	unlink map { "$data/$_" } qw(postgresql.conf standby.signal);
	$stock->append_conf('postgresql.conf', $kept . <<~"END");
		port = @{[ $stock->port ]}
		fsync = off
		autovacuum = off
		archive_mode = off
		shared_buffers = 32MB
		synchronous_standby_names = ''
		max_logical_replication_workers = 0
		END
	return;
}

# Start stock PostgreSQL on a snapshot of the node, as a crashed primary.  Returns
# that server, which runs until the next call, and what is wrong with it, or ''.
# The database "postgres" must have amcheck.
sub recover_with_stock ($node)
{
	my $stock = _stock();

	$stock->stop('immediate');
	snapshot($node, $stock->data_dir);
	_configure($stock);

	my %positions = _positions($stock->data_dir);
	$stock->start(fail_ok => 1) or croak "stock cannot recover:\n" . substr slurp_file($stock->logfile), -2000;

	# Recovery has put its checkpoint where the WAL ended.
	my $end = _lsn_number($stock->sql('SELECT redo_lsn FROM pg_control_checkpoint()'));
	my $faults = join '', map { "$_ is ahead of pg_wal\n" }
	  grep { max(0, @{ $positions{$_} }) > $end } sort keys %positions;

	return ($stock, $faults . $stock->corruption);
}

# Test that the directory is sound without its ring, and what a query then gives.
sub ringless_is ($node, $query, $expected, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($stock, $faults) = eval { recover_with_stock($node) };

	return is($@, '', "without the ring: $name") if !$stock;
	$stock->psql('postgres', $query, stdout => \my $result, stderr => \my $errors);
	return is($faults . $errors . $result, $expected, "without the ring: $name");
}

1;
