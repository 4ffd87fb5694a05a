package Nvwal::PowerCut::Ledger;

# Clients that commit and abort until their server is gone, and the comparison
# of what was acknowledged to them with what a server holds afterwards.
#
# In each round every client numbers its transactions.  A transaction inserts a
# row and counts it in the client's total; every fifth then aborts.

use v5.36;
use warnings FATAL => 'all';

use Carp;
use IPC::Run;
use PostgreSQL::Test::Utils;

my $CLIENTS = 4;
my $ABORT_EVERY = 5;

# Older rounds are deleted, so that a check costs the same however long we run.
my $ROUNDS_KEPT = 3;

my $SCRIPT = <<"SQL";
\\set number :number + 1
BEGIN;
WITH counted AS (INSERT INTO totals VALUES (:round, :client_id, 1)
    ON CONFLICT (round, client) DO UPDATE SET total = totals.total + 1)
  INSERT INTO entries VALUES (:round, :client_id, :number, payload(:number, :width));
\\if :number % $ABORT_EVERY = 0
ROLLBACK;
\\else
COMMIT;
\\endif
SQL

sub new ($class, $node)
{
	$node->sql(<<'SQL');
CREATE EXTENSION amcheck;
CREATE TABLE entries (round int, client int, number int, payload text STORAGE EXTERNAL,
  PRIMARY KEY (round, client, number));
CREATE TABLE totals (round int, client int, total int, PRIMARY KEY (round, client));
CREATE FUNCTION payload(number int, width int) RETURNS text
  RETURN repeat(md5(number::text), width / 32);
SQL
	return bless {
		directory => PostgreSQL::Test::Utils::tempdir(),
		round => 0,
		answered => {},
		commits => 0
	}, $class;
}

# How many commits have been acknowledged, in all rounds.
sub commits ($self)
{
	return $self->{commits};
}

sub start_clients ($self, $node, $synchronous_commit)
{
	# Narrow rows crowd the same cache lines; wide ones lap the ring.
	my $width = (32, 32, 1600, 16000)[ rand 4 ];

	$self->{round}++;
	local $ENV{PGOPTIONS} = "-c synchronous_commit=$synchronous_commit";
	$self->{pgbench} = IPC::Run::start(
		[
			qw(pgbench --no-vacuum --protocol=prepared --time=3600 --file=-),
			"--client=$CLIENTS", '--define=number=0',
			"--define=round=$self->{round}", "--define=width=$width",
			'--log', "--log-prefix=$self->{directory}/answers",
			$node->connstr('postgres')
		],
		'<' => $self->_script_file,
		'&>' => "$self->{directory}/output");
	return;
}

sub _script_file ($self)
{
	my $path = "$self->{directory}/script";

	append_to_file($path, $SCRIPT) if !-e $path;
	return $path;
}

# Wait for the clients to lose their server, and note how far each had come.
sub collect ($self)
{
	my @answered = (0) x $CLIENTS;

	(delete $self->{pgbench})->finish;
	my $output = slurp_file("$self->{directory}/output");
	croak "a client has failed:\n$output" if $output =~ /ERROR:(?!.*No space left on device)/;

	for my $log (glob "$self->{directory}/answers.*")
	{
		$answered[$_]++ for slurp_file($log) =~ /^(\d+) \d+ \d+ /mg;
		unlink $log;
	}
	$self->{commits} += _commits_among($_) for @answered;
	$self->{answered}{ $self->{round} } = \@answered;
	delete $self->{answered}{ $self->{round} - $ROUNDS_KEPT };
	return;
}

sub _commits_among ($transactions)
{
	return $transactions - int($transactions / $ABORT_EVERY);
}

# The transaction that was under way at the cut may have committed or not.
sub _faults_query ($self)
{
	my @rows;

	for my $round (keys %{ $self->{answered} })
	{
		push @rows, "($round, $_, $self->{answered}{$round}[$_])"
		  for 0 .. $CLIENTS - 1;
	}
	my $values = join ', ', @rows;
	return <<"SQL";
SELECT format('round %s, client %s: %s', round, client, fault)
FROM (VALUES $values) a (round, client, answered)
  LEFT JOIN totals USING (round, client),
  LATERAL (SELECT count(*) AS held,
      count(*) FILTER (WHERE number <= answered) AS acknowledged,
      count(*) FILTER (WHERE number % $ABORT_EVERY = 0) AS aborted,
      count(*) FILTER (WHERE number > answered + 1) AS unsent,
      count(*) FILTER (WHERE payload <> payload(number, octet_length(payload))) AS damaged
    FROM entries e WHERE (e.round, e.client) = (a.round, a.client)) found,
  LATERAL (VALUES
    (answered - answered / $ABORT_EVERY - acknowledged, 'acknowledged commits are lost'),
    (aborted, 'aborted transactions are there'),
    (unsent, 'rows were never sent'),
    (damaged, 'rows are damaged'),
    (abs(held - coalesce(total, 0)), 'transactions are there in part')) f (count, what),
  concat_ws(' ', count, what) fault
WHERE count <> 0;
SQL
}

# Returns what is wrong with a server's data, or ''.  Catalogs are checked too
# if $thorough.
sub faults ($self, $node, $thorough)
{
	my $expired = $self->{round} - $ROUNDS_KEPT;
	my $faults = $node->sql($self->_faults_query);
	my $amcheck;

	IPC::Run::run(
		[
			qw(pg_amcheck --heapallindexed),
			$thorough ? () : '--schema=public',
			'--port=' . $node->port,
			'--host=' . $node->host, 'postgres'
		],
		'&>' => \$amcheck) or $amcheck .= "pg_amcheck has failed\n";

	$node->sql("DELETE FROM entries WHERE round <= $expired; "
		  . "DELETE FROM totals WHERE round <= $expired; VACUUM entries, totals")
	  if $self->{round} % $ROUNDS_KEPT == 0;
	return $faults . $amcheck;
}

1;
