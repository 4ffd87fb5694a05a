package Nvwal::Test::Node;

# A PostgreSQL::Test::Cluster with a ring: 2 MB of emulated persistent memory
# on tmpfs, in the insert mode that $NVWAL_TEST_MODE names.

use v5.36;
use warnings FATAL => 'all';
use parent 'PostgreSQL::Test::Cluster';

use Carp;
use Nvwal::Lab::Load;
use Nvwal::Lab::Local;
# Its other exports would hide the methods of the same names.
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Time::HiRes qw(usleep);

# tap-tests/time-limit sends this to a test that hangs.  Show where it did.
INIT
{
	## no critic (RequireLocalizedPunctuationVars)
	$SIG{TERM} = sub { diag(Carp::longmess('terminated')); die "terminated\n" };
}

sub mode ()
{
	return $ENV{NVWAL_TEST_MODE} // 'direct';
}

# A plain cluster of unpatched PostgreSQL.
sub stock ($class, $name)
{
	return PostgreSQL::Test::Cluster->new($name,
		install_path => $ENV{NVWAL_STOCK});
}

# The ring's usual place, outside the data directory.
sub ring ($self)
{
	return "$ENV{NVWAL_SHM}/" . $self->name . '.ring';
}

sub marker ($self)
{
	return $self->data_dir . '/pg_wal/nvwal_marker';
}

# Append settings; a later one overrides an earlier.
sub configure ($self, %settings)
{
	$self->append_conf('postgresql.conf', join "\n",
		map { "$_ = '" . ($settings{$_} =~ s/(['\\])/$1$1/gr) . "'" }
		  sort keys %settings);
	return $self;
}

sub use_ring ($self, %settings)
{
	return $self->configure(
		nvwal_path => $self->ring,
		nvwal_size => '2MB',
		nvwal_emulate => 'on',
		nvwal_insert_mode => mode(),
		log_statement => 'none',
		# A server that is killed for good would leave POSIX segments behind.
		dynamic_shared_memory_type => 'mmap',
		%settings);
}

# A primary with a ring, ready to start.
sub primary ($class, $name, %settings)
{
	my $self = $class->new($name);

	$self->init(allows_streaming => 'logical');
	return $self->use_ring(
		shared_buffers => '16MB',
		max_connections => 20,
		%settings);
}

# A standby with a ring, made from a plain base backup, ready to start.
sub standby ($class, $name, $upstream, %settings)
{
	my $self = $class->new($name);

	$upstream->backup($name);
	$self->init_from_backup($upstream, $name, has_streaming => 1);
	return $self->use_ring(%settings);
}

# Settings under which only a checkpoint or a full ring drains anything.
sub no_drainer ()
{
	return (max_worker_processes => 0, max_logical_replication_workers => 0);
}

sub sql ($self, $sql)
{
	return $self->safe_psql('postgres', $sql);
}

sub stat_nvwal ($self, $expression)
{
	return $self->sql("SELECT $expression FROM pg_stat_nvwal");
}

sub wait_until ($self, $condition)
{
	$self->poll_query_until('postgres', "SELECT $condition")
	  or croak 'timed out on node ' . $self->name . " waiting for: $condition";
	return;
}

# Have commits on this node wait for a standby, once it is streaming.
sub wait_for_standby ($self, $standby)
{
	$self->configure(synchronous_standby_names => $standby->name)->reload;
	$self->wait_until(
		"count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'");

	# The checkpointer is the process that tells backends to wait.
	$self->sql('CHECKPOINT');
	return;
}

# Clients that commit here until the server is gone; see Nvwal::Lab::Load.
sub start_load ($self, %options)
{
	state $clients = Nvwal::Lab::Local->new('clients');

	return Nvwal::Lab::Load->start(node => $self, from => $clients, %options);
}

# Write about this many MB of WAL, in one transaction.
sub write_wal ($self, $megabytes)
{
	return $self->sql("SELECT max(pg_logical_emit_message(true, 'filler', "
		  . "repeat(md5(i::text), 2048))) FROM generate_series(1, 16 * $megabytes) i"
	);
}

sub postmaster_pid ($self)
{
	return $self->{_pid};
}

sub children_of ($pid)
{
	return split ' ', slurp_file("/proc/$pid/task/$pid/children");
}

sub _is_running ($pid)
{
	my $stat = eval { slurp_file("/proc/$pid/stat") } // return 0;
	return $stat !~ /\) Z /;
}

# kill -9 the postmaster and all its children, none getting to react.
sub crash ($self)
{
	my $postmaster = $self->postmaster_pid;

	kill STOP => $postmaster;
	my @children = children_of($postmaster);
	kill STOP => @children;
	kill KILL => @children;
	$self->kill9;
	usleep(1000) while grep { _is_running($_) } $postmaster, @children;

	# Where nothing reaps orphans promptly, a zombie's pid still looks alive.
	unlink $self->data_dir . '/postmaster.pid',
	  $self->host . '/.s.PGSQL.' . $self->port . '.lock';
	return;
}

# Test that the server does not start, and logs something that matches.
sub refuses_to_start ($self, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $offset = -s $self->logfile // 0;

	if ($self->start(fail_ok => 1))
	{
		$self->stop('immediate');
		return fail("$name: the server started");
	}
	return like(slurp_file($self->logfile, $offset), $pattern, $name);
}

1;
