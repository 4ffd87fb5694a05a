package Nvwal::Test::Receiver;

# An nvwal-receivewal with a folder, and 2 MB of emulated persistent memory.
# With "memory => 1" the ring is in ordinary memory, in a folder that a reboot takes too.
# With "real => 1" it is whatever "ring" names.

use v5.36;
use warnings FATAL => 'all';

use Carp;
use File::Compare qw(compare);
use File::Basename qw(dirname);
use File::Path qw(make_path remove_tree);
use Nvwal::Wait qw(time_limit wait_until);
use POSIX qw(WNOHANG _exit);
use PostgreSQL::Test::Utils qw(slurp_dir slurp_file);

my %running;

# The folder's name is the one that tap-tests/faults/ strikes.
sub new ($class, $name, %args)
{
	my $self = bless {
		name => $name,
		folder => PostgreSQL::Test::Utils::tempdir() . '/pg_wal',
		ring => $args{memory} ? "$ENV{NVWAL_SHM}/$name/ring" : "$ENV{NVWAL_SHM}/$name.ring",
		log => "$PostgreSQL::Test::Utils::log_path/"
		  . ($0 =~ s{.*/|\.pl$}{}gr)
		  . "_$name.log",
		%args
	}, $class;

	make_path($self->{folder});
	return $self;
}

sub name ($self) { return $self->{name}; }
sub folder ($self) { return $self->{folder}; }
sub ring ($self) { return $self->{ring}; }
sub marker ($self) { return "$self->{folder}/nvwal_marker"; }
sub is_exposed ($self) { return slurp_file($self->marker) =~ /^EXPOSED: yes$/m ? 1 : 0; }
sub has_forgotten ($self) { return -e "$self->{folder}/nvwal_forgotten" ? 1 : 0; }

# Without a status interval, only the end of each MB of WAL is drained.
sub arguments ($self, $source, @options)
{
	return (
		-d => 'host=' . $source->host . ' port=' . $source->port
		  . " application_name=$self->{name}",
		-D => $self->{folder},
		"--nvwal-path=$self->{ring}",
		$self->{memory} ? '--nvwal-memory' : $self->{real} ? () : '--nvwal-emulate',
		qw(--nvwal-size=2MB --status-interval=0 --verbose),
		@options);
}

# For a run that should end by itself, and must not hang the test if it does not.
sub command ($self, $source, @options)
{
	return [ 'timeout', time_limit(), 'nvwal-receivewal', $self->arguments($source, @options) ];
}

sub drain_command ($self, @options)
{
	return [ 'nvwal-receivewal', '--drain', -D => $self->{folder}, @options ];
}

sub start ($self, $source, @options)
{
	$self->{log_offset} = -s $self->{log} // 0;
	$self->{pid} = fork // croak "could not fork: $!";
	if ($self->{pid} == 0)
	{
		open STDERR, '>>', $self->{log} or _exit(126);
		exec 'nvwal-receivewal', $self->arguments($source, @options) or _exit(127);
	}
	$running{ $self->{pid} } = 1;
	return $self;
}

# What it has printed since it was last started.
sub output ($self)
{
	return -e $self->{log} ? slurp_file($self->{log}, $self->{log_offset}) : '';
}

sub wait_for_output ($self, $pattern)
{
	return wait_until("$self->{name} prints $pattern", sub { $self->output =~ $pattern });
}

# Wait until it has acknowledged all the WAL that a primary has by now.
sub catch_up_with ($self, $primary)
{
	my $end = $primary->lsn('flush');

	$primary->poll_query_until('postgres',
		"SELECT flush_lsn >= '$end' FROM pg_stat_replication"
		  . " WHERE application_name = '$self->{name}'")
	  or croak "$self->{name} did not reach $end:\n" . $self->output;
	return $end;
}

sub signal ($self, $name) { return kill $name => $self->{pid}; }

# Send a signal, if one is named, and return the exit status as a shell would.
sub finish ($self, $signal = undef)
{
	my $status;

	kill $signal => $self->{pid} if $signal;
	wait_until("$self->{name} exits",
		sub { waitpid($self->{pid}, WNOHANG) > 0 && defined($status = $?) });
	delete $running{ $self->{pid} };
	return $status & 127 ? 128 + ($status & 127) : $status >> 8;
}

# A crash that takes a memory ring with it.  Files keep even what was not synced.
sub lose_memory ($self)
{
	$self->finish('KILL');
	remove_tree(dirname($self->{ring})) or croak "$self->{name} has no ring";
	return;
}

sub files ($self, $pattern = qr/^[^.]/)
{
	my @names = sort grep { $_ =~ $pattern } slurp_dir($self->{folder});
	return @names;
}

# The finished segments that are not as the server has them, or are missing.
sub differences_from ($self, $node)
{
	my @ours = $self->files(qr/^[0-9A-F]{24}$/) or return 'no segments';
	my $wal = $node->data_dir . '/pg_wal';

	return grep { compare("$wal/$_", "$self->{folder}/$_") != 0 }
	  grep { $_ ge $ours[0] && $_ le $ours[-1] }
	  sort { $a cmp $b } @ours, grep { /^[0-9A-F]{24}$/ } slurp_dir($wal);
}

# The manual's restore_command.
sub restore_command ($self)
{
	return qq{cp "$self->{folder}/%f" "%p" 2>/dev/null || cp "$self->{folder}/%f.partial" "%p"};
}

END
{
	kill KILL => keys %running;
}

1;
