# nvwalctl preflight, from the package, on a cluster that uses what Debian's server has.
#
# Packages: postgresql-plperl-18 postgresql-plpython3-18 postgresql-18-pgvector postgresql-18-cron postgresql-18-jit

use v5.36;

use JSON::PP qw(decode_json);
use Nvwal::Debian qw($DEBIAN_BIN $NVWAL_BIN adopt as_postgres create_cluster output run sql);
use Test::More;

my $etc = '/etc/postgresql/18/main';
my $data = '/var/lib/postgresql/18/main';
my $cluster = create_cluster('18/main', shared_preload_libraries => 'pg_cron', autovacuum => 'off');

sql($cluster, <<'END');
CREATE EXTENSION pg_cron;
CREATE EXTENSION vector;
CREATE EXTENSION "uuid-ossp";
CREATE EXTENSION plperl;
CREATE EXTENSION plpython3u;
CREATE FUNCTION backwards(text) RETURNS text IMMUTABLE LANGUAGE plperl AS 'scalar reverse $_[0]';
CREATE TABLE items (id uuid DEFAULT uuid_generate_v4(), name text COLLATE "de-x-icu", body xml, place vector(2));
CREATE INDEX ON items (backwards(name));
CREATE INDEX ON items USING hnsw (place vector_l2_ops);
CREATE TEXT SEARCH DICTIONARY local (template = simple, stopwords = english);
END
output("echo 'host all all 127.0.0.2/32 ldap ldapserver=localhost ldapprefix=cn' >>$etc/pg_hba.conf");

# The exit status, and then a line for each finding that is not "ok"
sub preflight ($directory)
{
	my $result = run(as_postgres([ "$NVWAL_BIN/nvwalctl", qw(preflight --json -D), $directory ]));
	my @faults = grep { $_->{result} ne 'ok' } decode_json($result->{stdout})->{findings}->@*;

	return join "\n", $result->{status}, map { "$_->{result} $_->{name}: $_->{message}" } @faults;
}

# Any session may set hint bits and write a cache file, so data is compared as a dump.
sub snapshot ()
{
	return join "\n", sql($cluster, 'SELECT pg_current_snapshot(), pg_conf_load_time()'),
	  output(as_postgres('pg_dumpall --restrict-key=same | md5sum')),
	  output("find $etc $data/*.conf $data/postmaster.* -type f | sort | xargs md5sum"),
	  output("find $data /tmp /dev/shm /run/postgresql ! -name pg_internal.init | sort");
}

my $before = snapshot();
my $report = run(as_postgres([ "$NVWAL_BIN/nvwalctl", qw(preflight -D), $etc ]));
note $report->{stdout};
like("$report->{status}\n$report->{stdout}", qr/\A0\n(ok .*\n)+"$data" is ready for nvwal\.\n\z/,
	'the package can run all of it');
like($report->{stdout}, qr/^ok +workers +with the drainer, 3 of 8/m, "pg_cron's worker is counted");
is(snapshot(), $before, 'and nothing has changed');

like(run([ "$NVWAL_BIN/nvwalctl", qw(preflight -D), $etc ])->{stderr},
	qr/Run this as the server's user/, 'root is told whom to be');

# Without pg_ctlcluster, nothing but its compiled-in default puts the socket in Debian's directory.
output("pg_ctlcluster 18 main stop; sed -i.kept /^unix_socket_directories/d $etc/postgresql.conf");
output(as_postgres("$DEBIAN_BIN/pg_ctl -D $etc -l /var/log/postgresql/by-hand.log start"));
output("echo disabled >$etc/start.conf; mv /usr/lib/postgresql/18/lib/vector.so /root");
my @found = split /\n/, preflight($data);
is(shift @found, 1, 'a cluster that would break is not ready, given by its data directory');
like(shift @found, qr/^warning service: pg_ctlcluster will not start it/, 'it is closed to pg_ctlcluster');
like(shift @found, qr{^problem socket: it would move from "/var/run/postgresql"}, 'its socket would move');
like("@found", qr/^problem functions: library "[^"]*vector" of extension "vector"[^\n]*directory\z/, 'and pgvector is gone');

output("echo auto >$etc/start.conf; mv /root/vector.so /usr/lib/postgresql/18/lib");
output("mv $etc/postgresql.conf.kept $etc/postgresql.conf");
adopt($cluster);
is( sql($cluster, <<'END'), "1\nmemory", 'what preflight has passed works after the move');
INSERT INTO items (name, body, place) VALUES ('a', '<a/>', '[1,2]');
VACUUM items;
SELECT count(id) FROM items;
SELECT medium FROM pg_stat_nvwal;
END
is(preflight($etc), 0, 'and it passes again, as before an upgrade of nvwal');

done_testing();
