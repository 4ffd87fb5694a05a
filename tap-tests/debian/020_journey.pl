# A cluster that Debian's PostgreSQL made adopts nvwal, gains a standby, is refilled,
# fails over, rejoins, is restored and goes back to stock, by the commands of docs/debian.md alone.
#
# Packages: postgresql-18-pgvector postgresql-plpython3-18 pgbackrest slapd
# Packages: openssh-client openssh-server openssl

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Debian qw($DEBIAN_BIN $NVWAL_BIN output);
use Nvwal::Debian::Host;
use Nvwal::Debian::Manual;
use Test::More;

# The reader of the manual, who has sudo and ssh on both hosts, and a home that is closed to postgres.
output(<<'END');
useradd --create-home --password '*' dba
chmod 700 ~dba
echo 'dba ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dba
runuser -u dba -- ssh-keygen -q -t ed25519 -N '' -f ~dba/.ssh/id_ed25519
cp -p ~dba/.ssh/id_ed25519.pub ~dba/.ssh/authorized_keys
echo "alpha $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/etc/ssh/ssh_known_hosts
END

my $manual = Nvwal::Debian::Manual->new('debian.md');
my ($alpha, $beta) = map { $_->node(login => 'user=ann password=secret') } Nvwal::Debian::Host->pair(qw(alpha beta));
my ($primary, $standby) = ($alpha, $beta);
my $rows = 0;

sub as_root ($node, $script) { return $node->host->output($script, root => 1); }

# Runs a section's steps.  Options: "on" overrides their host, and "variables" are set for them.
sub follow ($heading, %options)
{
	my %nodes = (alpha => [$alpha], beta => [$beta], both => [ $standby, $primary ]);

	for my $step ($manual->steps($heading))
	{
		for my $node ($options{on} // $nodes{ $step->{host} }->@*)
		{
			my @shell = (qw(runuser -u dba -- env -C /home/dba), @{ $options{variables} // [] }, qw(bash -eu -o pipefail -c));
			my $job = $node->host->start([ @shell, $step->{script} ], root => 1);
			my %printed = map { s/\s+\z//r => 1 } split /\n/, $job->output;

			note $node->name, ":\n", $step->{script}, $job->result->@{qw(stdout stderr)};
			next if !$step->{shown}->@*;
			is_deeply([ grep { !$printed{$_} } $step->{shown}->@* ], [], "$heading: ${\$node->name} prints what is shown");
		}
	}
	return;
}

sub check_features ($node)
{
	my $nearest = "SELECT id FROM items ORDER BY place <-> '[$rows,0]' LIMIT 1";
	my $login = sub ($password) {
		$node->host->run([ "$DEBIAN_BIN/psql", '-XAtc', 'SELECT system_user',
				"host=localhost dbname=postgres user=ann password=$password" ]);
	};

	is($node->sql("SELECT xpath('sum(/item/\@n)', body) FROM items WHERE id = $rows"), "{$rows}", 'the XML column');
	like($node->sql("SET enable_seqscan = off; EXPLAIN $nearest; $nearest"),
		qr/Index Scan using by_place.*^$rows\z/ms, 'the pgvector index');
	is($node->sql('SELECT sum(twice(id)) FROM items'), $rows * ($rows + 1), 'the PL/Python function');
	is($login->('secret')->{stdout}, "ldap:cn=ann,dc=example\n", 'the LDAP login');
	like($login->('wrong')->{stderr}, qr/LDAP authentication failed/, 'which needs its password');
	return;
}

# Node::sql has used Debian's socket and port.
sub check_cluster ($node, $programs)
{
	my $status = $node == $primary ? 'online' : 'online,recovery';
	my ($pid) = as_root($node, 'pg_ctlcluster 18 main status') =~ /server is running \(PID: (\d+)\)/;

	is(as_root($node, "readlink /proc/$pid/exe"), "$programs/postgres", 'pg_ctlcluster has the expected server');
	is($node->sql('SELECT medium FROM pg_stat_nvwal'), 'memory', 'with its ring') if $programs eq $NVWAL_BIN;
	is(join(' ', split ' ', as_root($node, 'pg_lsclusters --no-header')),
		"18 main 5432 $status postgres ${\$node->data_dir} ${\$node->logfile}", 'pg_lsclusters agrees');
	is($node->sql('SHOW unix_socket_directories; SHOW port'), "/var/run/postgresql\n5432", 'the socket and the port');
	$node->sql("DO 'BEGIN RAISE LOG ''row % is here'', $rows; END'");
	like($node->log_content, qr/LOG:  row $rows is here/, 'the log');
	return;
}

# Adds a row, and checks the primary and any other nodes.
sub stage ($name, $programs, @standbys)
{
	$rows++;
	$primary->sql(sprintf "SET synchronous_commit = %s; INSERT INTO items VALUES ($rows, '<item n=\"$rows\"/>', '[$rows,0]')",
		@standbys ? 'remote_apply' : 'local');
	for my $node ($primary, @standbys)
	{
		subtest "$name: ${\$node->name}" => sub { check_features($node); check_cluster($node, $programs) };
	}
	is($primary->host->run('pgbackrest --stanza=main check')->{status}, 0, "$name: pgBackRest archives");
	return;
}

sub await_pair ()
{
	$primary->wait_until("state = 'streaming' AND sync_state = 'sync' FROM pg_stat_replication");
	return follow('Checking the pair', on => $primary);
}

note 'What the reader has to begin with.  The repository, /var/lib/pgbackrest, is shared.';
as_root($beta, <<'END');
mkdir /var/tmp/ldap
printf '%s\n' 'include /etc/ldap/schema/core.schema' 'database ldif' 'directory /var/tmp/ldap' \
	'suffix dc=example' 'rootdn cn=ann,dc=example' 'rootpw secret' >/etc/ldap/test.conf
slapd -f /etc/ldap/test.conf -h ldap://beta
END
my $empty_cluster = $beta->host->start('pg_createcluster --start --locale=C.UTF-8 18 main -- --no-sync', root => 1);
as_root($alpha, <<'END');
mkdir /run/sshd && /usr/sbin/sshd
printf '%s\n' '[global]' repo1-path=/var/lib/pgbackrest repo1-retention-full=2 repo1-bundle=y compress-type=lz4 \
	'[main]' pg1-path=/var/lib/postgresql/18/main >/etc/pgbackrest.conf
pg_createcluster --locale=C.UTF-8 -o archive_mode=on -o 'archive_command=pgbackrest --stanza=main archive-push %p' \
	18 main -- --no-sync
sed -i '1i host all all samenet ldap ldapserver=beta ldapprefix="cn=" ldapsuffix=",dc=example"' /etc/postgresql/18/main/pg_hba.conf
pg_ctlcluster 18 main start
END
$empty_cluster->output;
$alpha->sql(<<'END');
CREATE EXTENSION vector;
CREATE EXTENSION plpython3u;
CREATE TABLE items (id int, body xml, place vector(2));
CREATE INDEX by_place ON items USING hnsw (place vector_l2_ops);
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE plpython3u AS 'return 2 * n';
CREATE ROLE ann LOGIN IN ROLE pg_write_all_data;
END
$alpha->host->output('pgbackrest --stanza=main stanza-create && pgbackrest --stanza=main --start-fast backup');
stage('stock', $DEBIAN_BIN);

follow($_) for 'Checking the cluster', 'In ordinary memory', 'Moving to nvwal';
stage('adopted', $NVWAL_BIN);

follow('Adding a standby');
await_pair();
stage('with a standby', $NVWAL_BIN, $standby);

my $load = $alpha->ledger(from => $beta->host);

# The primary loses its power while commits are only in the rings.
sub cut_under_load ()
{
	$load->start_clients($alpha)->wait_for_commits($load->commits + 500);
	$alpha->wait_until('exposed FROM pg_stat_nvwal');
	$alpha->host->power_cut;
	return $load->collect;
}

sub boot_and_stay_down ()
{
	$alpha->host->boot;
	my $logged = length $alpha->log_content;

	$alpha->host->run('service postgresql start', root => 1);
	like(as_root($alpha, 'pg_lsclusters'), qr/ 5432 down /, 'alpha does not start at boot');
	return like(substr($alpha->log_content, $logged), qr/memory ring .* has gone/, 'since it has forgotten');
}

cut_under_load();
boot_and_stay_down();
follow('After a power cut of the primary');
is_deeply([ $load->lost_by($alpha) ], [], 'the refilled primary has every acknowledged commit');
await_pair();
stage('refilled', $NVWAL_BIN, $standby);

cut_under_load();
follow('Failing over');
($primary, $standby) = ($beta, $alpha);
is_deeply([ $load->lost_by($beta) ], [], 'the new primary has every acknowledged commit');
stage('failed over', $NVWAL_BIN);

boot_and_stay_down();
follow('Rejoining');
await_pair();
stage('rejoined', $NVWAL_BIN, $standby);

note 'A mistake, which both hosts have.';
my $moment = $beta->sql('SELECT clock_timestamp()');
$beta->sql('SET synchronous_commit = remote_apply; DROP TABLE items');
follow('Restoring from pgBackRest', variables => ["moment=$moment"]);
$beta->wait_until('NOT pg_is_in_recovery()');
follow('Rejoining');
await_pair();
stage('restored', $NVWAL_BIN, $standby);

follow('Going back to stock');
await_pair();
stage('stock again', $DEBIAN_BIN, $standby);
is_deeply([ $load->lost_by($_) ], [], $_->name . ' still has every acknowledged commit') for $alpha, $beta;

is_deeply([ $manual->untaken ], [ 'Freeing a DAX device', 'On a DAX device' ], 'only the steps for a device were left out');

done_testing();
