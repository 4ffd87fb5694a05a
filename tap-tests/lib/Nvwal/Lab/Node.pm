# A Nvwal::Node on a Nvwal::Lab::Host.  Its superuser is "postgres", whom the
# lab's other hosts reach without a password.

package Nvwal::Lab::Node;

use v5.36;

use parent 'Nvwal::Node';

use Carp;
use File::Temp qw(tempdir);

# Its wait_until would hide the method.
use Nvwal::Wait qw(time_limit);

our @CARP_NOT = qw(Nvwal::Lab::Host Nvwal::Node);

my @INITDB = qw(initdb --username=postgres --auth=trust --no-locale
  --encoding=UTF8 --no-sync);

# Arguments: name, host, and optionally port and install (of another build).
sub new ($class, %args)
{
	return bless { port => 5432, %args }, $class;
}

sub name ($self) { return $self->{name}; }
sub port ($self) { return $self->{port}; }
sub host ($self) { return $self->{host}; }

sub data_dir ($self) { return $self->{host}->disk . "/$self->{name}"; }
sub logfile ($self) { return $self->{host}->log_dir . "/$self->{name}.log"; }
sub log_content ($self) { return $self->{host}->output([ 'cat', $self->logfile ]); }

sub postmaster_pid ($self)
{
	return 0 + $self->{host}->output([ qw(head -n 1), $self->data_dir . '/postmaster.pid' ]);
}

# The node that has its host's name gets the host's DAX device, if it is the kind
# of host that has one.  Any other gets an emulated ring.
sub ring_is_emulated ($self) { return $self->name ne $self->host->name || !$self->host->can('devdax'); }

sub ring ($self)
{
	return $self->ring_is_emulated ? $self->host->tmpfs . "/$self->{name}.ring" : $self->host->devdax;
}

# The same, as initdb and the backup programs are told.
sub ring_options ($self)
{
	return '--nvwal-path=' . $self->ring, $self->ring_is_emulated ? '--nvwal-emulate' : ();
}

# nvwal-basebackup writes to this file too, and our settings must override its.
sub _settings_file ($self) { return 'postgresql.auto.conf'; }
sub _clients_host ($self) { return $self->host; }

sub connstr ($self)
{
	my $address = $self->{host}->address;
	return "host=$address port=$self->{port} user=postgres";
}

# Creates the cluster by running initdb, with these options, on the host.
sub initdb ($self, @options)
{
	$self->{host}->output([ @INITDB, @options, $self->data_dir ]);
	return $self->_finish_cluster;
}

# Creates the cluster outside the host and unpacks it there, which in a guest
# is several times faster.  It gains a ring once nvwal_path is set.  It has no
# template0, which would be a third of every copy.
sub unpack_new_cluster ($self, @options)
{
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
sub basebackup ($self, $source, @options)
{
	my $job = $self->{host}->start(
		[
			$self->program('nvwal-basebackup'),
			-d => $source->connstr . " application_name=$self->{name}",
			-D => $self->data_dir,
			-c => 'fast',
			@options
		]);
	$job->output;
	$self->_configure_address;
	return $job->result->{stdout} . $job->result->{stderr};
}

sub _capture (@command)
{
	open(my $pipe, '-|', @command) or croak "could not run $command[0]: $!";
	my $output = do { local $/ = undef; <$pipe> };
	close $pipe or croak "\"@command\" failed";
	return $output;
}

# Dynamic shared memory in files leaves nothing outside the data directory when
# the server is killed.
sub _finish_cluster ($self)
{
	$self->append_conf('pg_hba.conf',
		join "\n",
		map { "host all postgres $_ trust\nhost replication postgres $_ trust" }
		  $self->{host}->trusted_clients);
	$self->configure(dynamic_shared_memory_type => 'mmap');
	$self->_configure_address;
	$self->{host}->output([ 'sync', '--file-system', $self->data_dir ]);
	return;
}

sub _configure_address ($self)
{
	return $self->configure(
		listen_addresses => $self->{host}->address,
		port => $self->{port},
		unix_socket_directories => '');
}

# Lets standbys ask this node for RDMA after its next start.
sub offer_rdma ($self) { return $self->configure(nvwal_rdma_listen => $self->{host}->address); }

# Appends to a file of the data directory, so that it survives a power cut.
sub append_conf ($self, $file, $text)
{
	$self->{host}->output(
		[ 'sh', '-c', 'cat >>"$0" && sync "$0"', $self->data_dir . "/$file" ],
		stdin => "$text\n");
	return;
}

# How the host is to find one of this server's programs: by default, in its PATH.
sub program ($self, $name) { return $self->{install} ? "$self->{install}/bin/$name" : $name; }

sub _pg_ctl ($self, @arguments) { return $self->_pg_ctl_under([], @arguments); }

sub _pg_ctl_under ($self, $wrapper, @arguments)
{
	my $result = $self->{host}->run(
		[
			@$wrapper, $self->program('pg_ctl'), @arguments,
			-D => $self->data_dir,
			'--timeout' => int(time_limit() * 0.9)
		]);
	return if $result->{status} == 0;
	croak "pg_ctl $arguments[0] failed for $self->{name}:\n$result->{stderr}",
	  $self->{host}->run([ 'tail', '-n', 20, $self->logfile ])->{stdout};
}

# A wrapper is a command such as prlimit.
sub start ($self, @wrapper)
{
	$self->_pg_ctl_under(\@wrapper, 'start', -l => $self->logfile);
	return $self;
}

sub stop ($self, $mode = 'fast')
{
	return $self->_pg_ctl('stop', -m => $mode);
}

sub restart ($self)
{
	$self->stop;
	return $self->start;
}

sub reload ($self) { return $self->_pg_ctl('reload'); }
sub promote ($self) { return $self->_pg_ctl('promote'); }

sub _psql ($self) { return [ qw(psql -XAtq -v ON_ERROR_STOP=1 -d), $self->connstr ]; }

# Starts psql on the node's host, and returns its Nvwal::Lab::Job.
sub start_sql ($self, $sql)
{
	return $self->{host}->start($self->_psql, stdin => $sql);
}

# Runs statements that must succeed, and returns rows as "a|b" lines.
#
# A new session costs a guest ten times as much as a query, so lone SELECTs share
# one.  If that fails, a new session either succeeds or reports the error.
sub sql ($self, $sql)
{
	my $last = '-- end of result';
	my $rows;
	$rows = $self->{host}->converse($self->_psql, "$sql\n;\\echo '$last'\n", $last)
	  if $sql =~ /\ASELECT\b[^;\\]*\z/;
	return $rows // $self->start_sql($sql)->output;
}

# Sends a signal to one of the server's processes.
sub signal ($self, $name, $pid)
{
	$self->{host}->output("kill -$name $pid");
	return;
}

# Stops a walsender between batches.  One that held a lock would hold up commits.
sub stop_sender ($self, $pid)
{
	my $idle = "SELECT wait_event = 'WalSenderMain' FROM pg_stat_activity WHERE pid = $pid";
	return Nvwal::Wait::wait_until(
		'a walsender is stopped between batches',
		sub {
			$self->signal(STOP => $pid);
			return 1 if $self->sql($idle) eq 't';
			$self->signal(CONT => $pid);
			return 0;
		});
}

# Makes this stopped node a standby of $source, without a slot.
sub follow ($self, $source)
{
	$self->append_conf('standby.signal', '');
	return $self->configure(
		primary_conninfo => $source->connstr . " application_name=$self->{name}",
		primary_slot_name => '');
}

1;
