package Nvwal::Test::Node;

# A Nvwal::Node on this machine, and a PostgreSQL::Test::Cluster.  Its ring is
# 2 MB of emulated persistent memory on tmpfs.

use v5.36;
use warnings FATAL => 'all';
use parent qw(Nvwal::Node PostgreSQL::Test::Cluster);

use Carp;
use IPC::Run;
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

# The insert mode under test, by default the server's own.
sub mode () { return $ENV{NVWAL_TEST_MODE} // 'staged'; }

sub ring ($self) { return "$ENV{NVWAL_SHM}/" . $self->name . '.ring'; }
sub sql ($self, $sql) { return $self->safe_psql('postgres', $sql); }
sub postmaster_pid ($self) { return $self->{_pid}; }
sub _settings_file ($self) { return 'postgresql.conf'; }
sub _clients_host ($self) { return state $host = Nvwal::Lab::Local->new('clients'); }

# Cluster's way to wait also outlasts errors, such as those of a server that is starting.
sub wait_until ($self, $condition)
{
	return $self->poll_query_until('postgres', "SELECT $condition")
	  || croak 'timed out on node ' . $self->name . " waiting for: $condition";
}

# A node of unpatched PostgreSQL.
sub stock ($class, $name)
{
	return $class->new($name, install_path => $ENV{NVWAL_STOCK});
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

# A cluster with no ring yet, whose 1 MB segments a little WAL crosses.  The options are init's.
sub small ($class, $name, %init)
{
	my $self = $class->new($name);

	$self->init(allows_streaming => 1, %init, extra => [ '--wal-segsize=1', ($init{extra} // [])->@* ]);
	return $self;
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

# Settings for a ring in ordinary memory, and for the commits that rely on it.
sub memory ()
{
	return (nvwal_emulate => 'off', nvwal_memory => 'on', synchronous_commit => 'remote_write');
}

# Settings under which only a checkpoint or a full ring drains anything.
sub no_drainer ()
{
	return (max_worker_processes => 0, max_logical_replication_workers => 0);
}

# What pg_amcheck, with these options, finds wrong in the database "postgres", or ''.
sub corruption ($self, @options)
{
	my $output;

	IPC::Run::run([ qw(pg_amcheck --heapallindexed), @options, $self->connstr('postgres') ], '&>' => \$output)
	  or $output .= "pg_amcheck has failed\n";
	return $output;
}

# Stop the background writer, which adds WAL of its own every 15 seconds.  Returns its pid.
sub stop_background_writer ($self)
{
	my $from = "FROM pg_stat_activity WHERE backend_type = 'background writer'";

	$self->wait_until("count(*) = 1 $from");
	my $writer = $self->sql("SELECT pid $from");
	kill STOP => $writer;
	return $writer;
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

# A crash that takes the ring with it.  Files keep even what was not synced.
sub lose_memory ($self)
{
	$self->crash;
	unlink $self->ring or croak 'could not remove ' . $self->ring . ": $!";
	return;
}

# What the marker of a memory ring says: whether a reboot would make the server forget.
sub is_exposed ($self) { return slurp_file($self->marker) =~ /^EXPOSED: yes$/m ? 1 : 0; }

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
