# One contender of the benchmark: a running server, stock or nvwal.

package Nvwal::Bench::Server;

use v5.36;

use Carp;
use File::Temp qw(tempdir);
use IPC::Run;

use Nvwal::Lab::Wait qw(wait_until);

# The same for everyone.  No checkpoint or vacuum falls inside a run.
my %SETTINGS = (
	listen_addresses => '',
	shared_buffers => '256MB',
	min_wal_size => '1GB',
	max_wal_size => '4GB',
	checkpoint_timeout => '1h',
	autovacuum => 'off');

my $RING_MB = 256;
my @running;

# Arguments: name, install, schema; optionally settings, and a directory as
# wal_in (for pg_wal) or ring_in.
sub start ($class, %args)
{
	my $self = bless { %args, home => tempdir(TMPDIR => 1, CLEANUP => 1) }, $class;
	my $place = $args{wal_in} // $args{ring_in};
	my $fast = $place && tempdir(DIR => $place, CLEANUP => 1);
	my %settings = (
		%SETTINGS,
		unix_socket_directories => $self->{home},
		$args{ring_in} ? (nvwal_path => "$fast/ring", nvwal_size => $RING_MB) : (),
		%{ $args{settings} // {} });

	$self->_run(
		initdb => qw(--no-sync --auth=trust), "$self->{home}/data",
		$args{wal_in} ? "--waldir=$fast" : (),
		map { "--set=$_=$settings{$_}" } sort keys %settings);
	$self->_pg_ctl('start', '--log', "$ENV{NVWAL_RESULTS}/$args{name}.log");
	push @running, $self;

	# From here on everyone recycles WAL segments, as a server in service does.
	$self->sql($args{schema});
	$self->sql("SELECT count(pg_logical_emit_message(true, '', repeat('x', 1 << 20))) "
		  . "FROM generate_series(1, $RING_MB)");
	return $self;
}

# Start a program that receives this server's WAL into a directory on disk, and
# have commits wait for it.
sub replicate_to ($self, $program, @arguments)
{
	my $folder = tempdir(TMPDIR => 1, CLEANUP => 1);

	$self->{receiver} = IPC::Run::start(
		[
			$program, @arguments, '--no-loop', "--directory=$folder",
			"--dbname=host='$self->{home}' application_name=replica"
		],
		'>&' => "$ENV{NVWAL_RESULTS}/$self->{name}-replica.log");
	$self->sql("ALTER SYSTEM SET synchronous_standby_names = replica; SELECT pg_reload_conf()");
	wait_until(
		"$program is the synchronous replica",
		sub { $self->sql('SELECT sync_state FROM pg_stat_replication') eq 'sync' });

	# The checkpointer is the process that tells backends to wait.
	$self->sql('CHECKPOINT');
	return $self;
}

sub name ($self)
{
	return $self->{name};
}

sub _run ($self, $program, @arguments)
{
	my ($stdout, $stderr);

	local @ENV{qw(PGHOST PGDATABASE)} = ($self->{home}, 'postgres');
	IPC::Run::run(
		[ "$self->{install}/bin/$program", @arguments ],
		'<' => \($self->{stdin} // ''),
		'>' => \$stdout,
		'2>' => \$stderr) or croak "$program failed for \"$self->{name}\":\n$stderr";
	chomp $stdout;
	return $stdout;
}

sub _pg_ctl ($self, @arguments)
{
	return $self->_run(pg_ctl => '--pgdata', "$self->{home}/data", @arguments);
}

sub sql ($self, $sql)
{
	local $self->{stdin} = $sql;
	return $self->_run(psql => qw(-XAtq --set=ON_ERROR_STOP=1));
}

# Returns transactions per second.  The checkpoint afterwards keeps this
# server's leftover writes out of the next contender's run.
sub pgbench ($self, $workload, $seconds)
{
	local $self->{stdin} = $workload->{script};
	my $output = $self->_run(
		pgbench => qw(--no-vacuum --protocol=prepared --file=-),
		"--client=$workload->{clients}", "--time=$seconds");
	my ($rate) = $output =~ /^tps = ([\d.]+)/m or croak "pgbench gave no rate:\n$output";

	$self->sql('TRUNCATE t; CHECKPOINT');
	return 0 + $rate;
}

sub stop ($self)
{
	@running = grep { $_ != $self } @running;
	$self->{receiver}->kill_kill if $self->{receiver};
	return $self->_pg_ctl(qw(stop --mode=immediate));
}

# This runs before File::Temp's own END, which removes the directories.
END
{
	local $? = $?;
	$running[0]->stop while @running;
}

1;
