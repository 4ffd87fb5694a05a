package Nvwal::Test::PowerCut;

# A server whose power can be cut; preload/preload.h says how.  It is a child of
# the test, since pg_ctl would wait for one that has lost power while starting.

use v5.36;
use warnings FATAL => 'all';
use parent 'Nvwal::Test::Node';

use Carp;
use Fcntl qw(F_SETLKW F_WRLCK SEEK_SET);
use File::Path qw(make_path remove_tree);
use IPC::SysV qw(IPC_RMID);
use Nvwal::Wait qw(time_limit);
use POSIX qw(WNOHANG WUNTRACED);
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep);

# The words of the file "power"
my %WORD = (steps => 0, fails_at => 1, failed => 2);

# Small and quick.  Few buffers also make data pages follow the WAL closely.
my %SETTINGS = (
	shared_buffers => '1MB',
	max_connections => 10,
	max_wal_senders => 3,
	max_wal_size => '4MB',
	min_wal_size => '3MB',
	checkpoint_completion_target => 0,
	checkpoint_warning => 0,
	autovacuum => 'off',
	io_method => 'sync',
	max_logical_replication_workers => 0,
	dynamic_shared_memory_type => 'mmap',
	recovery_init_sync_method => 'syncfs',
	wal_retrieve_retry_interval => '20ms',
	wal_log_hints => 'off',
	log_replication_commands => 'off',
	fsync => 'on',
	synchronous_standby_names => '*',
	synchronous_commit => 'local');

sub primary ($class, $name, %init)
{
	return $class->small($name, %init)->use_ring(%SETTINGS);
}

sub standby ($class, $name, $upstream)
{
	my $self = $class->new($name);

	system_or_bail(
		qw(pg_basebackup --no-sync --no-manifest --checkpoint=fast),
		qw(--write-recovery-conf --create-slot), "--slot=$name",
		'--pgdata' => $self->data_dir,
		'--dbname' => $upstream->connstr . " application_name=$name");
	return $self->use_ring(%SETTINGS, port => $self->port);
}

sub _state ($self)
{
	return $self->basedir . '/powercut';
}

sub _power_file ($self, $mode = '+<')
{
	open my $file, $mode, $self->_state . '/power' or croak "power: $!";
	return $file;
}

sub _get ($self, $word)
{
	sysread $self->_power_file, my $words, 8 * keys %WORD;
	return (unpack 'Q*', $words)[ $WORD{$word} ];
}

# Have the power fail at a persistence step, counted from now.
sub fail_after ($self, $steps)
{
	my $file = $self->_power_file;

	sysseek $file, 8 * $WORD{fails_at}, SEEK_SET;
	syswrite $file, pack 'Q', $self->_get('steps') + $steps;
	return;
}

# From now on nothing becomes durable, as if the disk hung.
sub fail_now ($self)
{
	my $file = $self->_power_file;

	sysseek $file, 8 * $WORD{failed}, SEEK_SET;
	syswrite $file, pack 'Q', 1;
	return;
}

sub has_failed ($self) { return $self->_get('failed'); }
sub is_running ($self) { return defined $self->{_pid}; }

sub _simulated ($self)
{
	return (
		%ENV,
		LD_PRELOAD => join(' ', map { "$ENV{NVWAL_TEST_PROGRAMS}/$_" } qw(faults.so powercut/preload.so)),
		NVWAL_FAULTS => $self->_state,
		PGDATA => $self->data_dir,
		POWERCUT_STATE => $self->_state);
}

# Start the server, without waiting for it.  "steps" is for fail_after().
sub power_on ($self, $steps, %settings)
{
	make_path(map { $self->_state . "/$_" } qw(unsynced unnamed));
	syswrite $self->_power_file('>'), pack 'Q*', 0, $steps // 0, 0;
	append_to_file($self->logfile,
		join(' ', '# power on:', map { "$_=$settings{$_}" } sort keys %settings)
		  . "\n");
	$self->{log_offset} = -s $self->logfile;

	$self->{_pid} = fork // croak "fork: $!";
	return if $self->{_pid};

	local %ENV = $self->_simulated;
	open STDOUT, '>>', $self->logfile or POSIX::_exit(1);
	open STDERR, '>&', \*STDOUT or POSIX::_exit(1);
	exec 'postgres', map { "--$_=$settings{$_}" } keys %settings
	  or POSIX::_exit(1);
}

sub _log ($self)
{
	return slurp_file($self->logfile, $self->{log_offset});
}

sub _give_up ($self, $problem)
{
	croak $self->name . " $problem; its log ends:\n" . substr $self->_log, -3000;
}

# Wait until the power fails, or the log since power_on() matches a pattern.
sub run_until ($self, $pattern = undef)
{
	my $deadline = time + time_limit();

	while (time <= $deadline)
	{
		my $exited = waitpid($self->{_pid}, WNOHANG) > 0;

		$self->{_pid} = undef if $exited;
		return if $self->_get('failed');

		my $log = $self->_log;
		return if $pattern && $log =~ $pattern;
		$self->_give_up('has stopped') if $exited;
		$self->_give_up('has lost WAL that its data pages depend on')
		  if $log =~ /waiting for WAL to become available/
		  && $log !~ /consistent recovery state reached/;
		sleep 0.005;
	}
	return $self->_give_up('is stuck');
}

# Returns once the server has found that out.
sub fill_disk ($self)
{
	my $offset = -s $self->logfile;

	append_to_file($self->_state . '/disk_full', '');
	$self->wait_for_log(qr/No space left on device/, $offset);
	return;
}

sub make_room ($self)
{
	return unlink $self->_state . '/disk_full';
}

# Returns once the server does without it.
sub delete_ring ($self)
{
	unlink $self->ring, $self->_state . '/medium';
	sleep 0.005 while -e $self->marker;
	return;
}

sub is_standby ($self)
{
	return -e $self->data_dir . '/standby.signal';
}

# Neither waits.
sub ask_to_promote ($self)
{
	append_to_file($self->data_dir . '/promote', '');
	return kill USR1 => $self->{_pid};
}

sub ask_to_stop ($self)
{
	return kill INT => $self->{_pid};
}

# While the handle is open, no process is half way through a note.
sub _lock ($self)
{
	my $lock = $self->_power_file;
	my $whole_file = pack 's x62', F_WRLCK;

	fcntl $lock, F_SETLKW, $whole_file or croak "lock: $!";
	return $lock;
}

# A machine without power closes no connection.  power_cut() must follow.
sub fall_silent ($self)
{
	$self->fail_now;

	my $lock = $self->_lock;
	kill STOP => Nvwal::Test::Node::children_of($self->{_pid});
	return;
}

# Kill every process, so that stores which were not flushed stay in the cache.
sub crash ($self)
{
	my $postmaster = $self->{_pid} // return;
	my $lock = $self->_lock;

	kill STOP => $postmaster;
	waitpid $postmaster, WUNTRACED;
	if (!POSIX::WIFSTOPPED(${^CHILD_ERROR_NATIVE}))
	{
		$self->{_pid} = undef;
		return;
	}

	my $pid_file = eval { slurp_file($self->data_dir . '/postmaster.pid') } // '';
	$self->SUPER::crash;
	waitpid $postmaster, 0;

	# Only a restart would remove its System V segment, and there may be none.
	my ($segment) = $pid_file =~ /\A(?:.*\n){6} *\d+ +(\d+)$/m;
	shmctl $segment, IPC_RMID, 0 if defined $segment;
	return;
}

sub power_cut ($self)
{
	$self->crash;
	$self->_give_up('has reported a fault')
	  if $self->_log =~ /PANIC|TRAP|terminated by signal|power cut simulation/;

	local %ENV = ($self->_simulated, POWERCUT_SEED => int rand 2**31);
	system('true') == 0 or croak 'could not cut the power';
	return;
}

# Leave the files of a node with a memory ring to a tool, which runs outside the
# simulator.  What is not synced is lost or kept now, and the ring stays whole.
sub hand_over ($self)
{
	$self->crash;
	unlink $self->_state . '/medium';
	return $self->power_cut;
}

# A power cut, for a node whose ring is in ordinary memory.
sub reboot ($self)
{
	$self->hand_over;
	unlink $self->ring;
	return;
}

# Give back the space of a server that will not run again.
sub scrap ($self)
{
	remove_tree($self->data_dir, $self->_state, $self->ring);
	return;
}

1;
