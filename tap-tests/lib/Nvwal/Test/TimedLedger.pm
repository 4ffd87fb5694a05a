package Nvwal::Test::TimedLedger;

# A mixed Nvwal::Ledger on this machine that also knows when each transaction of the
# last round began and was answered, and so can judge a loss that is allowed.

use v5.36;
use warnings FATAL => 'all';
use parent 'Nvwal::Ledger';

use List::Util qw(max min sum0);
use PostgreSQL::Test::Utils qw(slurp_file);

sub new ($class, $node, %options)
{
	return $class->SUPER::new($node, %options, mixed => 1, from => $node->_clients_host);
}

# A number that grows every hundred transactions or so.  To ask costs the server nothing.
sub progress ($self)
{
	return sum0 map { -s } glob "$self->{record}.*";
}

# The lines of pgbench's log: client, number, latency, script, seconds, microseconds.
sub _commits_of_round ($self)
{
	my (@commits, @numbers);

	$self->{pgbench}->result;
	for my $line (map { split /\n/, slurp_file($_) } glob "$self->{record}.*")
	{
		my ($client, undef, $latency, undef, $seconds, $microseconds) = split ' ', $line;
		my $answered = $seconds * 1_000_000 + $microseconds;
		my $number = ++$numbers[$client];

		next if $self->_aborts($number);
		push @commits,
		  { client => $self->_first_client(1) + $client, number => $number,
			began => $answered - $latency, answered => $answered };
	}
	return @commits;
}

sub collect ($self)
{
	$self->{timed} = [ $self->_commits_of_round ] if $self->{answered}->@* < $self->_first_client(0);
	return $self->SUPER::collect;
}

# Strike from the record what a server lacks of the last round.  Returns how many
# commits that is, the milliseconds that they span, and whether the rest is a prefix.
#
# The server acknowledged a commit at some time between its beginning and its answer.
# The span is from the first answer to the last beginning: too short by at most two
# transactions, and never too long, however slow the machine.  In a prefix, nothing
# that is held began after something that is lost was answered.
sub write_off ($self, $node)
{
	my %held = map { $_ => 1 } $self->held_by($node);
	my (@kept, @lost);

	$self->collect;
	push @{ $held{"$_->{client}|$_->{number}"} ? \@kept : \@lost }, $_ for $self->{timed}->@*;
	return (0, 0, 1) if !@lost;

	my $first = min map { $_->{answered} } @lost;
	$self->{answered}[ $_->{client} ] = $_->{number} - 1 for reverse @lost;
	return (scalar @lost, max(0, map { $_->{began} - $first } @lost) / 1000, !grep { $_->{began} > $first } @kept);
}

1;
