# A PostgreSQL server on a Nvwal::Lab::Host.  Its superuser is "postgres", whom
# the lab's other hosts reach without a password.

package Nvwal::Lab::Node;

use strict;
use warnings;

use Carp;
use File::Temp qw(tempdir);
use JSON::PP qw(decode_json);

use Nvwal::Lab::Wait qw(time_limit wait_until);

our @CARP_NOT = qw(Nvwal::Lab::Host Nvwal::Lab::Wait);

my @INITDB = qw(initdb --username=postgres --auth=trust --no-locale
  --encoding=UTF8 --no-sync);

# Arguments: name, host and optionally port.
sub new
{
	my ($class, %args) = @_;
	return bless { port => 5432, %args }, $class;
}

sub name { my ($self) = @_; return $self->{name}; }
sub port { my ($self) = @_; return $self->{port}; }
sub host { my ($self) = @_; return $self->{host}; }

sub data_dir
{
	my ($self) = @_;
	return $self->{host}->disk . "/$self->{name}";
}

sub log_file
{
	my ($self) = @_;
	return $self->{host}->log_dir . "/$self->{name}.log";
}

sub log_text
{
	my ($self) = @_;
	return $self->{host}->output([ 'cat', $self->log_file ]);
}

sub postmaster_pid
{
	my ($self) = @_;
	return 0 + $self->{host}->output([ qw(head -n 1), $self->data_dir . '/postmaster.pid' ]);
}

sub connstr
{
	my ($self) = @_;
	my $address = $self->{host}->address;
	return "host=$address port=$self->{port} user=postgres";
}

# Creates the cluster by running initdb, with these options, on the host.
sub initdb
{
	my ($self, @options) = @_;
	$self->{host}->output([ @INITDB, @options, $self->data_dir ]);
	return $self->_finish_cluster;
}

# Creates the cluster outside the host and unpacks it there, which in a guest
# is several times faster.  It gains a ring once nvwal_path is set.  It has no
# template0, which would be a third of every copy.
sub unpack_new_cluster
{
	my ($self, @options) = @_;
	my $made = tempdir(CLEANUP => 1);
	_capture(@INITDB, @options, $made);
	_capture('sh', '-c', 'printf "%s\n" "$@" | postgres --single -F -D "$0" '
		  . '-c exit_on_error=on -c log_checkpoints=off postgres',
		$made, 'ALTER DATABASE template0 IS_TEMPLATE false', 'DROP DATABASE template0');
	$self->{host}->output(
		[ 'sh', '-c', 'mkdir "$0" && tar -xmC "$0"', $self->data_dir ],
		stdin => _capture('tar', '-cC', $made, '.'));
	return $self->_finish_cluster;
}

# Makes this node a standby of $source with nvwal-basebackup, given these
# options, and returns what that printed.
sub basebackup
{
	my ($self, $source, @options) = @_;
	my $job = $self->{host}->start(
		[
			'nvwal-basebackup',
			-d => $source->connstr . " application_name=$self->{name}",
			-D => $self->data_dir,
			-c => 'fast',
			@options
		]);
	$job->output;
	$self->_configure_address;
	return $job->result->{stdout} . $job->result->{stderr};
}

sub _capture
{
	my (@command) = @_;
	open(my $pipe, '-|', @command) or croak "could not run $command[0]: $!";
	my $output = do { local $/ = undef; <$pipe> };
	close $pipe or croak "\"@command\" failed";
	return $output;
}

# Dynamic shared memory in files leaves nothing outside the data directory when
# the server is killed.
sub _finish_cluster
{
	my ($self) = @_;
	$self->append('pg_hba.conf',
		join '',
		map { "host all postgres $_ trust\nhost replication postgres $_ trust\n" }
		  $self->{host}->trusted_clients);
	$self->configure(dynamic_shared_memory_type => 'mmap');
	$self->_configure_address;
	$self->{host}->output([ 'sync', '--file-system', $self->data_dir ]);
	return;
}

sub _configure_address
{
	my ($self) = @_;
	return $self->configure(
		listen_addresses => $self->{host}->address,
		port => $self->{port},
		unix_socket_directories => '');
}

# Lets standbys ask this node for RDMA after its next start.
sub offer_rdma
{
	my ($self) = @_;
	return $self->configure(nvwal_rdma_listen => $self->{host}->address);
}

# Appends to a file of the data directory, so that it survives a power cut.
sub append
{
	my ($self, $file, $text) = @_;
	$self->{host}->output(
		[ 'sh', '-c', 'cat >>"$0" && sync "$0"', $self->data_dir . "/$file" ],
		stdin => $text);
	return;
}

# Sets parameters for the next start or reload, overriding all earlier values.
sub configure
{
	my ($self, %settings) = @_;
	return $self->append('postgresql.auto.conf',
		join '',
		map { "$_ = '" . $settings{$_} =~ s/'/''/gr . "'\n" }
		sort keys %settings);
}

# How the host is to find one of this server's programs: by default, in its PATH.
sub program { my (undef, $name) = @_; return $name; }

sub _pg_ctl
{
	my ($self, @arguments) = @_;
	my $result = $self->{host}->run(
		[
			$self->program('pg_ctl'), @arguments,
			-D => $self->data_dir,
			'--timeout' => int(time_limit() * 0.9)
		]);
	return if $result->{status} == 0;
	croak "pg_ctl $arguments[0] failed for $self->{name}:\n$result->{stderr}",
	  $self->{host}->run([ 'tail', '-n', 20, $self->log_file ])->{stdout};
}

sub start
{
	my ($self) = @_;
	return $self->_pg_ctl('start', -l => $self->log_file);
}

sub stop
{
	my ($self, $mode) = @_;
	return $self->_pg_ctl('stop', -m => $mode // 'fast');
}

sub restart
{
	my ($self) = @_;
	$self->stop;
	return $self->start;
}

sub reload { my ($self) = @_; return $self->_pg_ctl('reload'); }
sub promote { my ($self) = @_; return $self->_pg_ctl('promote'); }

sub _psql
{
	my ($self) = @_;
	return [ qw(psql -XAtq -v ON_ERROR_STOP=1 -d), $self->connstr ];
}

# Starts psql on the node's host, and returns its Nvwal::Lab::Job.
sub start_sql
{
	my ($self, $sql) = @_;
	return $self->{host}->start($self->_psql, stdin => $sql);
}

# Runs statements that must succeed, and returns rows as "a|b" lines.
#
# A new session costs a guest ten times as much as a query, so lone SELECTs share
# one.  If that fails, a new session either succeeds or reports the error.
sub sql
{
	my ($self, $sql) = @_;
	my $last = '-- end of result';
	my $rows;
	$rows = $self->{host}->converse($self->_psql, "$sql\n;\\echo '$last'\n", $last)
	  if $sql =~ /\ASELECT\b[^;\\]*\z/;
	return $rows // $self->start_sql($sql)->output;
}

# Waits until a query returns true.
sub wait_for
{
	my ($self, $query) = @_;
	return wait_until("$self->{name} answers true to: $query",
		sub { $self->sql($query) eq 't' });
}

# The only row of a query, by column name.
sub row
{
	my ($self, $query) = @_;
	my $rows = decode_json(
		$self->sql("SELECT coalesce(json_agg(r), '[]') FROM ($query) r"));
	croak "$self->{name} has ${\scalar @$rows} rows for: $query" if @$rows != 1;
	return $rows->[0];
}

# The row of pg_stat_nvwal, and as "undrained" the bytes that only the ring holds.
sub ring
{
	my ($self) = @_;
	return $self->row(
		'SELECT *, durable - drained AS undrained FROM pg_stat_nvwal');
}

# The row of pg_stat_nvwal_connections for "send" or "receive".
sub connection
{
	my ($self, $direction) = @_;
	return $self->row(
		"SELECT * FROM pg_stat_nvwal_connections WHERE direction = '$direction'");
}

# The same for this node's stream to $standby, when it may have several.
sub connection_to
{
	my ($self, $standby) = @_;
	return $self->row('SELECT c.* FROM pg_stat_nvwal_connections c'
		  . ' JOIN pg_stat_replication USING (pid)'
		  . " WHERE application_name = '$standby->{name}'");
}

# Sends a signal to one of the server's processes.
sub signal
{
	my ($self, $name, $pid) = @_;
	$self->{host}->output("kill -$name $pid");
	return;
}

# Stops a walsender between batches.  One that held a lock would hold up commits.
sub stop_sender
{
	my ($self, $pid) = @_;
	my $idle = "SELECT wait_event = 'WalSenderMain' FROM pg_stat_activity WHERE pid = $pid";
	return wait_until(
		'a walsender is stopped between batches',
		sub {
			$self->signal(STOP => $pid);
			return 1 if $self->sql($idle) eq 't';
			$self->signal(CONT => $pid);
			return 0;
		});
}

# The end of a primary's durable WAL, as a number.
sub wal_position
{
	my ($self) = @_;
	return $self->sql("SELECT pg_current_wal_flush_lsn() - '0/0'");
}

# Commits about so many megabytes of WAL that cost little to write or replay,
# by default without waiting for a standby.  No two of its pages are alike.
sub write_wal
{
	my ($self, $megabytes, $synchronous_commit) = @_;
	$synchronous_commit //= 'local';
	$self->sql(<<"END");
SET synchronous_commit = '$synchronous_commit';
DO \$\$ BEGIN FOR n IN 1 .. 4 * $megabytes LOOP
	PERFORM pg_logical_emit_message(true, 'filler', repeat(md5(random()::text) || n % 10, 7944));
	COMMIT;
END LOOP; END \$\$;
END
	return;
}

# Makes this stopped node a standby of $source, without a slot.
sub follow
{
	my ($self, $source) = @_;
	$self->append('standby.signal', '');
	return $self->configure(
		primary_conninfo => $source->connstr . " application_name=$self->{name}",
		primary_slot_name => '');
}

# Waits until this standby has replayed all that $primary has by now.
sub catch_up_with
{
	my ($self, $primary) = @_;
	return $self->wait_for("SELECT pg_last_wal_replay_lsn() - '0/0' >= "
		  . $primary->wal_position);
}

# Returns once this primary's commits wait for all these standbys.  The
# checkpointer is the process that tells backends so, and a checkpoint proves
# that it has.
sub make_synchronous
{
	my ($self, @standbys) = @_;
	my $names = join ',', map { $_->name } @standbys;
	$self->configure(synchronous_standby_names => 'FIRST ' . @standbys . " ($names)");
	$self->reload;
	$self->wait_for('SELECT count(*) = ' . @standbys
		  . " FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'"
		  . " AND application_name = ANY ('{$names}')");
	$self->sql('CHECKPOINT');
	return;
}

1;
