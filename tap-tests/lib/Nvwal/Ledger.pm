# pgbench clients that commit until their server is gone, the record of what was
# acknowledged to them, and the comparison of that with what a server holds.
#
# Each transaction inserts one row, whose key is its client and its number for
# that client.  pgbench logs it once it has been answered.  The clients may be
# started again, also on another node; each such round has new client numbers.

package Nvwal::Ledger;

use v5.36;

use Carp;
use List::Util qw(max sum0);

use Nvwal::Wait qw(wait_until);

# A server without power resets no connection, so clients must give up on it.
my $GIVE_UP = 'keepalives_idle=1 keepalives_interval=1 tcp_user_timeout=8000';

# Older rounds are forgotten, so that a check costs the same however long we run.
my $ROUNDS_KEPT = 3;

my $ABORT_EVERY = 5;
my $INTACT = 'payload = ' . _payload(qw(client number bytes));
my $ledgers = 0;

# Options: from (the host that runs the clients and keeps their record; it must
# stay up), clients, row_bytes and mixed.  A mixed load has more to get wrong: an
# index, TOAST, a total that must agree with the rows, and transactions that abort.
sub new ($class, $node, %options)
{
	my $table = 'commits_' . ++$ledgers;
	my $columns = 'client int, number int, bytes int, payload text STORAGE';

	$node->sql($options{mixed} ? <<~"SQL" : "CREATE TABLE $table ($columns PLAIN)");
		CREATE TABLE $table ($columns EXTERNAL, PRIMARY KEY (client, number));
		CREATE TABLE ${table}_totals (client int PRIMARY KEY, total int);
		SQL
	return bless {
		clients => 4,
		row_bytes => 256,
		%options,
		table => $table,
		record => $options{from}->disk . "/$table",
		rounds => 0,
		answered => [],
		commits => 0,
		errors => ''
	}, $class;
}

sub clients ($self) { return $self->{clients}; }
sub signal ($self, $name) { return $self->{pgbench}->signal($name); }

# How many commits have been acknowledged, in all the rounds collected.
sub commits ($self) { return $self->{commits}; }

sub _payload ($client, $number, $bytes) { return "rpad('', $bytes, md5($client || '/' || $number))"; }
sub _aborts ($self, $number) { return $self->{mixed} && $number % $ABORT_EVERY == 0; }

# The first client of the last so many rounds.
sub _first_client ($self, $rounds) { return $self->{clients} * max(0, $self->{rounds} - $rounds); }

sub _script ($self, $bytes)
{
	my $totals = "$self->{table}_totals";
	my @row = ('CAST(:client_id AS int) + ' . $self->_first_client(1), 'CAST(:number AS int)', $bytes);
	my $insert = "INSERT INTO $self->{table} VALUES (" . join(', ', @row, _payload(@row)) . ');';

	return "\\set number :number + 1\n" . ($self->{mixed} ? <<~"SQL" : "$insert\n");
		BEGIN;
		WITH counted AS (INSERT INTO $totals VALUES ($row[0], 1)
		    ON CONFLICT (client) DO UPDATE SET total = $totals.total + 1)
		  $insert
		\\if :number % $ABORT_EVERY = 0
		ROLLBACK;
		\\else
		COMMIT;
		\\endif
		SQL
}

# Begins a round.  Options: row_bytes and synchronous_commit.
sub start_clients ($self, $node, %options)
{
	my $level = $options{synchronous_commit};

	$self->{rounds}++;
	$self->{node} = $node;
	$self->{pgbench} = $self->{from}->start(
		[
			qw(pgbench --no-vacuum --protocol=prepared --time=3600 --file=- --define=number=0),
			"--client=$self->{clients}", '--log', "--log-prefix=$self->{record}",
			$node->connstr . " $GIVE_UP" . ($level ? " options=-csynchronous_commit=$level" : '')
		],
		stdin => $self->_script($options{row_bytes} // $self->{row_bytes}));
	return $self;
}

sub wait_for_commits ($self, $count)
{
	return wait_until(
		"$count transactions have committed",
		sub {
			croak "pgbench has ended early:\n", $self->{pgbench}->result->{stderr}
			  if !$self->{pgbench}->is_running;
			$self->{node}->sql("SELECT count(*) FROM $self->{table}") >= $count;
		});
}

# Ends a round: waits for the clients to lose their server, and notes how many
# answers each has had.  They may have lost it before they could connect.
sub collect ($self)
{
	return if $self->{answered}->@* == $self->_first_client(0);
	my $result = $self->{pgbench}->result;

	# Such a commit returns like any other, though no standby has confirmed it,
	# and the warning does not say whose it was.
	croak 'a wait for the standby was cancelled, so the record is not to be trusted'
	  if $result->{stderr} =~ /canceling wait for synchronous replication/;

	my $log = $self->{from}->run([ 'sh', '-c', 'cat "$0".* && rm "$0".*', $self->{record} ])->{stdout};
	my $total = $result->{stdout} =~ /actually processed: (\d+)/ ? $1 : 0;
	my @answered = (0) x $self->{clients};

	$answered[$_]++ for $log =~ /^(\d+) \d+ \d+ /mg;
	croak "pgbench counted $total transactions, but logged ${\sum0 @answered}:\n$result->{stderr}"
	  if sum0(@answered) != $total;
	push $self->{answered}->@*, @answered;
	$self->{commits} += grep { !$self->_aborts($_) } map { 1 .. $_ } @answered;

	# A full disk may refuse a statement's preparation, and pgbench then runs it all the same.
	my $full = qr/No space left on device/;
	my $excused = $result->{stderr} =~ $full ? qr/$full|prepared statement .* does not exist/ : $full;
	$self->{errors} .= join '', grep { !/$excused/ } $result->{stderr} =~ /ERROR:.*\n/g;
	return;
}

sub _acknowledged ($self)
{
	$self->collect;
	return map {
		my $client = $_;
		map { "$client|$_" } grep { !$self->_aborts($_) } 1 .. $self->{answered}[$client]
	} $self->_first_client($ROUNDS_KEPT) .. $self->{answered}->$#*;
}

# Ends the round, and returns a "client|number" for each acknowledged commit.
# With none, a comparison would pass and prove nothing.
sub acknowledged ($self)
{
	my @commits = $self->_acknowledged or croak "pgbench failed:\n", $self->{pgbench}->result->{stderr};
	return @commits;
}

# The rows that a server holds intact.
sub held_by ($self, $node)
{
	return split /\n/, $node->sql("SELECT client, number FROM $self->{table} WHERE $INTACT");
}

# The acknowledged commits that a server lacks.
sub lost_by ($self, $node)
{
	my @acknowledged = $self->acknowledged;
	my %held = map { $_ => 1 } $self->held_by($node);

	return grep { !$held{$_} } @acknowledged;
}

# All that is wrong with a server's copy of a mixed load, or ''.  The transaction
# that was under way when the server went may have committed or not.
sub faults ($self, $node)
{
	my %lost = map { $_ => 1 } $self->_acknowledged;
	my $kept = 'client >= ' . $self->_first_client($ROUNDS_KEPT);
	my %uncounted = split /[|\n]/, $node->sql("SELECT client, total FROM $self->{table}_totals WHERE $kept");
	my %count;

	for my $row (split /\n/, $node->sql("SELECT client, number, $INTACT FROM $self->{table} WHERE $kept"))
	{
		my ($client, $number, $intact) = split /\|/, $row, -1;

		delete $lost{"$client|$number"};
		$uncounted{$client}--;
		$count{'aborted transactions are there'}++ if $self->_aborts($number);
		$count{'rows were never sent'}++ if $number > ($self->{answered}[$client] // -1) + 1;
		$count{'rows are damaged'}++ if $intact ne 't';
	}
	$count{'acknowledged commits are lost'} = keys %lost;
	$count{'transactions are there in part'} = sum0 map { abs } values %uncounted;
	return join '', $self->{errors}, map { "$count{$_} $_\n" } grep { $count{$_} } sort keys %count;
}

# Now and then, deletes the rows of a mixed load's forgotten rounds.
sub tidy_up ($self, $node)
{
	my @tables = ($self->{table}, "$self->{table}_totals");
	my $first = $self->_first_client($ROUNDS_KEPT);

	return if $self->{rounds} % $ROUNDS_KEPT;
	return $node->sql(join '', (map { "DELETE FROM $_ WHERE client < $first; " } @tables), 'VACUUM ', join ', ', @tables);
}

1;
