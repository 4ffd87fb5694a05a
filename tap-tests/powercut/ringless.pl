# A power cut that also takes the ring costs the last commits, and nothing else.
#
# A primary or its standby is cut under pgbench, with far more data than buffers.
# Stock PostgreSQL then recovers a copy of the directory alone, while the server
# itself goes on with its ring.  $CUTS and $SEED are as in server.pl.

use v5.36;
use warnings FATAL => 'all';

use IPC::Run;
use Nvwal::Test::PowerCut;
use Nvwal::Test::Ringless qw(recover_with_stock);
use PostgreSQL::Test::Utils;
use Test::More;

my $ACCOUNTS = 30_000;
my $ROWS = 2000;
my $STEPS_OF_LOAD = 3000;
my $READY = qr/ready to accept (?:read-only )?connections/;

my $SCHEMA = <<"SQL";
CREATE EXTENSION amcheck;
CREATE TABLE accounts AS SELECT id, 0 AS balance, repeat('x', 84) AS filler FROM generate_series(1, $ACCOUNTS) id;
CREATE UNIQUE INDEX ON accounts (id);
CREATE INDEX ON accounts (balance);
CREATE TABLE counter AS SELECT 0 AS number;
CREATE TABLE history (number int PRIMARY KEY, account int);
CREATE TABLE replaced AS SELECT generate_series(1, $ROWS) AS n;
CREATE TABLE shrinking (n int);
CREATE TABLE pair AS SELECT side, 0 AS n FROM generate_series(1, 2) side;
CHECKPOINT;
SQL

# The counter's row lock puts the commits in one order.  The reads leave hints.
my $PAYMENTS = <<"SQL";
\\set id random(1, $ACCOUNTS)
BEGIN;
UPDATE accounts SET balance = balance + 1 WHERE id = :id;
WITH next AS (UPDATE counter SET number = number + 1 RETURNING number)
  INSERT INTO history SELECT number, :id FROM next;
COMMIT;
SELECT sum(balance) FROM accounts WHERE id BETWEEN :id - 100 AND :id + 100;
SQL

my $CHANGES = <<"SQL";
\\set kind random(1, 6)
\\sleep 50 ms
\\if :kind = 1
BEGIN; TRUNCATE replaced; INSERT INTO replaced SELECT generate_series(1, $ROWS); COMMIT;
\\elif :kind = 2
BEGIN; DROP TABLE replaced; CREATE TABLE replaced AS SELECT generate_series(1, $ROWS) AS n; COMMIT;
\\elif :kind = 3
INSERT INTO shrinking SELECT generate_series(1, $ROWS);
DELETE FROM shrinking;
VACUUM shrinking;
\\elif :kind = 4
VACUUM (TRUNCATE off) history;
\\else
BEGIN; UPDATE pair SET n = n + 2 * side - 3; PREPARE TRANSACTION 'pair';
\\sleep 20 ms
\\if :kind = 5
COMMIT PREPARED 'pair';
\\else
ROLLBACK PREPARED 'pair';
\\endif
\\endif
SQL

my $FAULTS = <<"SQL";
SELECT concat_ws(' ', count, what) FROM (VALUES
  ((SELECT count(*) FROM generate_series(1, $ACCOUNTS) id LEFT JOIN accounts USING (id) WHERE filler IS NULL),
    'old rows are lost'),
  ((SELECT count(*) - count(DISTINCT id) FROM accounts), 'rows are there twice'),
  ((SELECT count(*) FROM generate_series(1, (SELECT number FROM counter)) number
      FULL JOIN history USING (number) WHERE account IS NULL OR number > (SELECT number FROM counter)),
    'commits are out of their order'),
  ((SELECT count(*) FROM accounts LEFT JOIN (SELECT account AS id, count(*) FROM history GROUP BY 1) h USING (id)
      WHERE balance <> coalesce(count, 0)), 'balances disagree with the history'),
  ((SELECT abs(count(*) - $ROWS) FROM replaced), 'rows of a replaced table are wrong'),
  ((SELECT count(*) % $ROWS FROM shrinking), 'rows of a truncated table are left over'),
  ((SELECT abs(sum(n)) + abs(count(*) - 2) FROM pair), 'prepared changes are there in part')) f (count, what)
WHERE count <> 0
SQL

my $wanted = $ENV{CUTS} || 24;
my $seed = $ENV{SEED} || 1 + int rand 1_000_000;
my $scripts = PostgreSQL::Test::Utils::tempdir();
my ($cuts, $shorter) = (0, 0);

sub power_on ($node, %settings)
{
	$node->{mode} = (qw(direct staged))[ rand 2 ];
	$node->power_on(undef, nvwal_insert_mode => $node->{mode}, %settings);
	$node->run_until($READY);
	return;
}

sub commits ($node)
{
	return $node->sql('SELECT number FROM counter');
}

sub start_clients ($primary, $script, $clients)
{
	return IPC::Run::start(
		[ qw(pgbench --no-vacuum --time=3600), "--client=$clients", "--file=$scripts/$script",
			$primary->connstr('postgres') ],
		'&>' => "$scripts/$script.out");
}

# The primary and the victim, which may be the same, are running before and after.
sub cut ($primary, $victim, $what, %settings)
{
	$primary->sql("ROLLBACK PREPARED 'pair'") if $primary->sql('SELECT count(*) FROM pg_prepared_xacts');

	# A start has put a primary's in pg_wal.
	my $before = $victim == $primary ? commits($victim) : $victim->{kept} // 0;
	my @clients = (start_clients($primary, payments => 4), start_clients($primary, changes => 1));

	$victim->fail_after(1 + int rand $STEPS_OF_LOAD);
	$victim->run_until;
	$victim->power_cut;
	$primary->crash;
	$_->finish for @clients;

	my ($stock, $faults) = recover_with_stock($victim);
	my $after = $victim->{kept} = commits($stock);

	$faults .= $stock->sql($FAULTS);
	$faults .= "drained commits are lost\n" if $after < $before;
	$faults .= $_ for map { slurp_file($_) =~ /ERROR:.*/g } glob "$scripts/*.out";
	is($faults, '', 'cut ' . ++$cuts . " of $what, $victim->{mode}") or die "the data is wrong\n";

	power_on($victim, %settings);
	$shorter++ if $victim == $primary && $after < commits($primary);
	power_on($primary) if $victim != $primary;
	return;
}

sub cut_cluster ($checksums)
{
	my $rounds = int(($wanted + 5) / 6);
	my $primary = Nvwal::Test::PowerCut->primary("primary_$checksums", no_data_checksums => $checksums eq 'off');
	my %minimal = (wal_level => 'minimal', max_wal_senders => 0, wal_skip_threshold => 0);

	$primary->configure(max_prepared_transactions => 1);
	power_on($primary, %minimal);
	$primary->sql("ALTER DATABASE $_ IS_TEMPLATE false; DROP DATABASE $_") for qw(template0 template1);
	$primary->sql($SCHEMA);
	cut($primary, $primary, "a primary with wal_level = minimal, checksums $checksums", $_ < $rounds ? %minimal : ())
	  for 1 .. $rounds;
	cut($primary, $primary, "a primary, checksums $checksums") for 1 .. $rounds;

	my $standby = Nvwal::Test::PowerCut->standby("standby_$checksums", $primary);
	power_on($standby);
	cut($primary, $standby, "a standby, checksums $checksums") for 1 .. $rounds;
	for my $node ($primary, $standby)
	{
		$node->crash;
		$node->scrap;
	}
	return;
}

diag "SEED=$seed";
srand $seed;
append_to_file("$scripts/payments", $PAYMENTS);
append_to_file("$scripts/changes", $CHANGES);
cut_cluster($_) for qw(off on);
cmp_ok($shorter, '>', 0, 'some rings held commits that pg_wal lacked');
diag "$cuts cuts; $shorter of the primaries' rings held commits that pg_wal lacked";
done_testing();
