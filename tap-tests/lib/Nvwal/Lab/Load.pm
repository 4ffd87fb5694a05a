# pgbench clients that keep a record of every commit that was acknowledged to
# them, and the comparison of that record with what a server holds.
#
# Each transaction inserts one row whose key is its client and its number for
# that client.  pgbench logs the same pair once the commit has returned.

package Nvwal::Lab::Load;

use strict;
use warnings;

use Carp;
use Nvwal::Lab::Wait qw(wait_until);

# A server without power resets no connection, so clients must give up on it.
my $GIVE_UP = 'keepalives_idle=1 keepalives_interval=1 tcp_user_timeout=8000';

my $loads = 0;

# Starts clients that commit until their server is gone.  Arguments: node, from
# (the host that runs the clients and keeps their record; it must stay up), and
# optionally clients and row_bytes.
sub start
{
	my ($class, %args) = @_;
	my $self = bless {
		clients => 4,
		row_bytes => 256,
		%args,
		table => 'commits_' . ++$loads
	}, $class;
	$self->{record} = $self->{from}->disk . "/$self->{table}";

	$self->{node}->sql("CREATE TABLE $self->{table} "
		  . '(client int, number int, payload text STORAGE PLAIN)');
	$self->{pgbench} = $self->{from}->start(
		[
			qw(pgbench --no-vacuum --protocol=prepared --time=3600 --file=-),
			'--define=number=0', "--client=$self->{clients}",
			'--log', "--log-prefix=$self->{record}",
			$self->{node}->connstr . " $GIVE_UP"
		],
		stdin => $self->_script);
	return $self;
}

sub clients { my ($self) = @_; return $self->{clients}; }
sub signal { my ($self, $name) = @_; return $self->{pgbench}->signal($name); }

sub _payload
{
	my ($self, $client, $number) = @_;
	return "rpad('', $self->{row_bytes}, md5($client || '/' || $number))";
}

sub _script
{
	my ($self) = @_;
	my @key = ('CAST(:client_id AS int)', 'CAST(:number AS int)');
	return "\\set number :number + 1\nINSERT INTO $self->{table} VALUES ("
	  . join(', ', @key, $self->_payload(@key)) . ");\n";
}

sub wait_for_commits
{
	my ($self, $count) = @_;
	return wait_until(
		"$count transactions have committed",
		sub {
			croak "pgbench has ended early:\n", $self->{pgbench}->result->{stderr}
			  if !$self->{pgbench}->is_running;
			$self->{node}->sql("SELECT count(*) FROM $self->{table}") >= $count;
		});
}

# Waits for the clients to lose their server, and returns a "client|number" for
# each acknowledged commit.
sub acknowledged
{
	my ($self) = @_;
	$self->{acknowledged} //= [ $self->_read_record ];
	return @{ $self->{acknowledged} };
}

sub _read_record
{
	my ($self) = @_;
	my $result = $self->{pgbench}->result;

	# Such a commit returns like any other, though no standby has confirmed it,
	# and the warning does not say whose it was.
	croak 'a wait for the standby was cancelled, so the record is not to be trusted'
	  if $result->{stderr} =~ /canceling wait for synchronous replication/;

	my ($total) = $result->{stdout} =~ /actually processed: (\d+)/
	  or croak "pgbench failed:\n$result->{stderr}";
	my $log =
	  $self->{from}->output([ 'sh', '-c', 'cat "$0".*', $self->{record} ]);
	my @commits = map { /^(\d+) (\d+) \d+ / ? "$1|$2" : () } split /\n/, $log;
	croak "pgbench counted $total commits, but logged " . @commits
	  if @commits != $total || !@commits;
	return @commits;
}

# The rows that a server holds intact.
sub held_by
{
	my ($self, $node) = @_;
	return split /\n/,
	  $node->sql("SELECT client, number FROM $self->{table} WHERE payload = "
		  . $self->_payload(qw(client number)));
}

# The acknowledged commits that a server lacks.
sub lost_by
{
	my ($self, $node) = @_;
	my @acknowledged = $self->acknowledged;
	my %held = map { $_ => 1 } $self->held_by($node);
	return grep { !$held{$_} } @acknowledged;
}

1;
