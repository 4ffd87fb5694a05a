# A PostgreSQL server, and all that tests, demos and the benchmark do with one
# wherever it runs.  A subclass says only where that is, or how it ends:
#
#   Nvwal::Test::Node        on this machine, as a PostgreSQL::Test::Cluster
#     Nvwal::Test::PowerCut    under the simulator of power cuts
#   Nvwal::Lab::Node         on a host of the lab
#     Nvwal::Lab::Patroni      run by Patroni
#     Nvwal::Bench::Server     as a contender in the benchmark
#
# This is no Cluster itself, because a Cluster knows only this machine, and to
# load it takes over the output of a demo.  But the names are Cluster's.  Each
# subclass has name, port, connstr, data_dir, logfile, log_content, append_conf,
# start, stop, restart, reload and promote, and also:
#
#   sql($statements)  run them or die, and return rows as lines of "a|b"
#   ring              the path of its ring, unless a setting says otherwise
#   postmaster_pid
#   _settings_file    the file that configure() appends to
#   _clients_host     the Nvwal::Lab::Host on which its clients run by default

package Nvwal::Node;

use v5.36;

use Carp;
use JSON::PP qw(decode_json);

use Nvwal::Ledger;
use Nvwal::Wait ();

our @CARP_NOT = qw(Nvwal::Ledger Nvwal::Wait);

sub marker ($self) { return $self->data_dir . '/pg_wal/nvwal_marker'; }

# Sets parameters for the next start or reload; a later value overrides an earlier.
sub configure ($self, %settings)
{
	$self->append_conf($self->_settings_file,
		join "\n", map { "$_ = '" . ($settings{$_} =~ s/(['\\])/$1$1/gr) . "'" } sort keys %settings);
	return $self;
}

# Waits until "SELECT $condition" is true.
sub wait_until ($self, $condition)
{
	return Nvwal::Wait::wait_until($self->name . " has $condition",
		sub { $self->sql("SELECT $condition") eq 't' });
}

# The only row of a query, by column name.
sub row ($self, $query)
{
	my $rows = decode_json($self->sql("SELECT coalesce(json_agg(r), '[]') FROM ($query) r"));

	croak $self->name . ' has ' . @$rows . " rows for: $query" if @$rows != 1;
	return $rows->[0];
}

sub stat_nvwal ($self, $expression)
{
	return $self->sql("SELECT $expression FROM pg_stat_nvwal");
}

# The row of pg_stat_nvwal_connections for "send" or "receive".
sub connection ($self, $direction)
{
	return $self->row("SELECT * FROM pg_stat_nvwal_connections WHERE direction = '$direction'");
}

# The same for this node's stream to $standby, when it may have several.
sub connection_to ($self, $standby)
{
	return $self->row('SELECT c.* FROM pg_stat_nvwal_connections c JOIN pg_stat_replication USING (pid)'
		  . " WHERE application_name = '${\$standby->name}'");
}

# The end of a primary's durable WAL, as a number.
sub wal_position ($self)
{
	return $self->sql("SELECT pg_current_wal_flush_lsn() - '0/0'");
}

# Writes about so many megabytes of WAL in one transaction, and returns their end.
sub write_wal ($self, $megabytes)
{
	return $self->sql("SELECT max(pg_logical_emit_message(true, 'filler', "
		  . "repeat(md5(i::text), 2048))) FROM generate_series(1, 16 * $megabytes) i");
}

# The same in four commits a megabyte.  No two pages of this WAL are alike.
sub commit_wal ($self, $megabytes, $synchronous_commit = 'local')
{
	return $self->sql(<<~"SQL");
		SET synchronous_commit = '$synchronous_commit';
		DO \$\$ BEGIN FOR n IN 1 .. 4 * $megabytes LOOP
			PERFORM pg_logical_emit_message(true, 'filler', repeat(md5(random()::text) || n % 10, 7944));
			COMMIT;
		END LOOP; END \$\$;
		SQL
}

# Waits until this standby has replayed all that $primary has by now.
sub catch_up_with ($self, $primary)
{
	return $self->wait_until("pg_last_wal_replay_lsn() - '0/0' >= " . $primary->wal_position);
}

# Returns once this primary's commits wait for all these standbys.  The
# checkpointer is the process that tells backends so, and a checkpoint proves
# that it has.
sub make_synchronous ($self, @standbys)
{
	my $count = @standbys;
	my $names = join ',', map { $_->name } @standbys;

	$self->configure(synchronous_standby_names => "FIRST $count ($names)")->reload;
	$self->wait_until("count(*) = $count FROM pg_stat_replication WHERE sync_state = 'sync'"
		  . " AND state = 'streaming' AND application_name = ANY ('{$names}')");
	$self->sql('CHECKPOINT');
	return;
}

# A new Nvwal::Ledger, which has the options.
sub ledger ($self, %options)
{
	return Nvwal::Ledger->new($self, %options, from => $options{from} // $self->_clients_host);
}

# The same, with its clients started.
sub start_load ($self, %options)
{
	return $self->ledger(%options)->start_clients($self);
}

1;
