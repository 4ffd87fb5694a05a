# What Debian's packages and the administrator have installed for Debian's server
# goes on working in a cluster that has moved to nvwal.
#
# Packages: postgresql-18-pgvector postgresql-18-postgis-3 postgresql-18-cron

use v5.36;
use warnings FATAL => 'all';

use IO::Socket::UNIX;
use Nvwal::Debian qw($NVWAL_BIN adopt as_postgres create_cluster output run sql);
use Nvwal::Wait qw(wait_until);
use Test::More;

my $share = '/usr/share/postgresql/18';
output(<<"END");
echo 'pmem ring' >$share/tsearch_data/ours.syn
echo 'wal' >>$share/tsearch_data/english.stop
printf '%s\\n' '\@INCLUDE Default' 'NVT 5400' >$share/timezonesets/Ours
END

my $cluster = create_cluster(
	'18/main',
	shared_preload_libraries => '$libdir/pg_cron, pg_stat_statements',
	timezone_abbreviations => 'Ours',
	'cron.host' => '/var/run/postgresql');
sql($cluster, <<'END');
CREATE EXTENSION vector;
CREATE EXTENSION postgis;
CREATE EXTENSION pg_cron;
CREATE EXTENSION dblink;
CREATE TABLE things (n int, v vector(2), place geometry);
CREATE INDEX ON things USING hnsw (v vector_l2_ops);
CREATE INDEX ON things USING gist (place);
CREATE PROCEDURE add_things(first int, last int) LANGUAGE sql AS
  'INSERT INTO things SELECT n, ARRAY[n, n], ST_Point(n, n) FROM generate_series(first, last) AS n';
CALL add_things(1, 100);
CREATE TEXT SEARCH DICTIONARY ours (TEMPLATE = synonym, SYNONYMS = ours);
END
adopt($cluster);

sub is_answer ($query, $expected, $name) { return is(sql($cluster, $query), $expected, $name); }

sub nearest ($order)
{
	my $query = "SELECT n FROM things ORDER BY $order LIMIT 2";
	my $result = sql($cluster, "SET enable_seqscan = off; EXPLAIN $query; $query");
	return $result =~ /Index Scan.*\n(\d+)\n(\d+)\z/s ? "$1 $2" : $result;
}

is_answer('SELECT medium FROM pg_stat_nvwal', 'memory', 'the cluster starts, with its preloaded libraries');

sql($cluster, 'CALL add_things(101, 200); DELETE FROM things WHERE n = 151; VACUUM things');
output('pg_ctlcluster 18 main stop -m immediate; pg_ctlcluster 18 main start');
is(nearest(q{v <-> '[150.9, 150.9]'}), '150 152', "pgvector's index outlasts inserts, VACUUM and a crash");
is(nearest('place <-> ST_Point(150.9, 150.9)'), '150 152', "and so does PostGIS's");

sql($cluster, q{SELECT cron.schedule('1 second', 'CALL add_things(0, 0)')});
wait_until('pg_cron has run a job', sub { sql($cluster, 'SELECT count(*) FROM things WHERE n = 0') });
is_answer(q{SELECT cron.unschedule(1)}, 't', 'pg_cron has run a job');

output(as_postgres("createdb copy; $NVWAL_BIN/pg_dump --exclude-extension=pg_cron postgres | psql -v ON_ERROR_STOP=1 copy"));
is(sql($cluster, 'SELECT v, ST_AsText(place) FROM things WHERE n = 200', 'copy'),
	'[200,200]|POINT(200 200)', 'a dump restores, which creates the extensions anew');

is_answer(<<'END', <<'END' =~ s/\n\z//r, "the server has loaded Debian's own files, but our contrib");
SELECT count(*) FROM things WHERE ST_X(place) < vector_dims(v) \g /dev/null
SELECT DISTINCT path[1] FROM regexp_matches(pg_read_file('/proc/self/maps'),
	'(\S+/(?:vector|postgis-3|pg_cron|pg_stat_statements)\.so)', 'g') AS path ORDER BY 1
END
/usr/lib/nvwal/lib/pg_stat_statements.so
/usr/lib/postgresql/18/lib/pg_cron.so
/usr/lib/postgresql/18/lib/postgis-3.so
/usr/lib/postgresql/18/lib/vector.so
END
like(
	run(as_postgres(q{psql -c "LOAD 'absent'"}))->{stderr},
	qr/could not access file "absent"/,
	'a library that neither has is reported by its name');
is_answer(
	q{SET extension_control_path = '/nowhere'; SELECT count(*) FROM pg_available_extensions},
	0, q{a path without $system leaves out Debian's extensions too});

is_answer(q{SELECT ts_lexize('ours', 'pmem')}, '{ring}', 'a dictionary finds its file');
is_answer(q{SELECT to_tsvector('english', 'wal rings')}, q{'ring':2}, 'an edited list of stop words still counts');
is_answer(q{SELECT utc_offset FROM pg_timezone_abbrevs WHERE abbrev = 'NVT'},
	'01:30:00', 'and so do time zone abbreviations');

note 'Connections that name no host';
my $loop = q{SELECT * FROM dblink('dbname=copy', 'SELECT current_database()') AS t(name text)};
is_answer($loop, 'copy', "dblink finds the cluster's socket");
my $stranger = IO::Socket::UNIX->new(Local => '/tmp/.s.PGSQL.5432', Listen => 1) or die "listen: $!";
close $stranger;
is_answer($loop, 'copy', "and passes over another user's in /tmp");
like(run("$NVWAL_BIN/psql -c ''")->{stderr}, qr{socket "/tmp/}, 'which is still the default for that user');
unlink '/tmp/.s.PGSQL.5432' or die "unlink: $!";

sql($cluster, q{CREATE USER app PASSWORD 'secret'});
output(<<'END');
sed -i '1i local all app scram-sha-256' /etc/postgresql/18/main/pg_hba.conf
pg_ctlcluster 18 main restart
(umask 077; echo 'localhost:*:*:app:secret' >/tmp/pgpass)
END
is(output("PGPASSFILE=/tmp/pgpass $NVWAL_BIN/psql -wAt -U app -c 'SELECT user' postgres"),
	'app', '"localhost" in a password file matches that socket');

done_testing();
