# "From an older PostgreSQL" in docs/upgrading.md, as it is printed, from the servers of
# Debian 12 and Debian 13, which prepare/old-servers has unpacked.

use v5.36;

use Nvwal::Debian qw($DEBIAN_BIN $NVWAL_BIN adopt as_postgres create_cluster output sql);
use Nvwal::Manual qw(code_blocks);
use Test::More;

my ($by_debian) = code_blocks('upgrading.md', "With Debian's tools");
my ($by_nvwal) = code_blocks('upgrading.md', "With nvwal's pg_upgrade");
my $CONTENTS = q{SELECT count(*), md5(string_agg(id || (xpath('/note/text()', body))[1]::text, '' ORDER BY id)) FROM notes};

# From 17.12 on, for example, each column has a version among its options.  18.6 does not know those.
my $VERSIONED = q{FROM pg_attribute, unnest(attoptions) o WHERE o ~ '^pg_attver='};

# The libraries go where the loader looks last, since pg_ctlcluster passes on no environment.
sub install ($version)
{
	my $tree = "/nvwal/build/old-servers/$version";

	-d $tree or BAIL_OUT('run tap-tests/debian/prepare/old-servers first');
	output(<<"END");
ln -s $tree/usr/lib/postgresql/$version /usr/lib/postgresql/
ln -s $tree/usr/share/postgresql/$version /usr/share/postgresql/
echo $tree/usr/lib/x86_64-linux-gnu >/etc/ld.so.conf.d/zz-postgresql-$version.conf
ldconfig
END
	return;
}

# Returns its contents.
sub create_old_cluster ($version)
{
	my $cluster = create_cluster("$version/main", port => 5432, shared_buffers => '16MB');

	like(sql($cluster, 'SELECT version()'), qr/^PostgreSQL $version\.\d+ \(Debian /, "the old server is Debian's $version");
	sql($cluster, <<'END');
CREATE EXTENSION "uuid-ossp";
CREATE TABLE notes (id uuid PRIMARY KEY DEFAULT uuid_generate_v4(), body xml);
ALTER TABLE notes ALTER body SET (n_distinct = -1);
INSERT INTO notes (body) SELECT xmlelement(name note, 'größer & ' || n) FROM generate_series(1, 1000) n;
END
	return sql($cluster, $CONTENTS);
}

sub type ($script) { return output(as_postgres("cd; PATH=$NVWAL_BIN:\$PATH\n$script")); }
sub query ($sql, $database = 'postgres') { return output(as_postgres([ "$NVWAL_BIN/psql", '-XAtqc', $sql, $database ])); }

# The server on port 5432 has been upgraded.  $restart crashes it, and starts it again.
sub is_upgraded ($contents, $restart)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is(query(q{SELECT current_setting('server_version_num')::int / 10000, count(*) FROM pg_stat_nvwal}),
		'18|1', 'PostgreSQL 18 runs, with a ring');
	is(query($CONTENTS), $contents, 'and has the XML rows');
	is(query(q{SELECT attoptions FROM pg_attribute WHERE attname = 'body'}), '{n_distinct=-1}', "and their column's option");

	query(q{INSERT INTO notes (body) VALUES ('<note>new</note>')});
	$contents = query($CONTENTS);
	type($restart);
	like(query($CONTENTS), qr/^1001\|/, 'a new one outlasts a crash');

	type('createdb restored; pg_dump postgres | psql -Xq -v ON_ERROR_STOP=1 restored');
	is(query($CONTENTS, 'restored'), $contents, 'a dump of them restores');
	return;
}

sub refuses_composite_values ($version, $script)
{
	my ($initdb, $pg_upgrade) = $script =~ /\A(.*)^sudo pg_ctlcluster.*^(pg_upgrade \N*)/ms;

	sql("$version/main", 'CREATE TYPE pair AS (a int, b int); CREATE TABLE pairs AS SELECT ARRAY[(1, 2)::pair] AS p');
	like(type("$initdb ! $pg_upgrade --check"), qr/values of composite types.*Upgrade by a dump/s,
		'values that bear such a version are refused beforehand');
	type(<<'END');
pg_dump -f old.sql postgres
pg_ctl -D /var/lib/nvwal/main -l logfile -o --port=5433 start
psql -p 5433 -Xq -v ON_ERROR_STOP=1 -f old.sql postgres
END
	is(type('psql -p 5433 -XAtc "SELECT p[1].b FROM pairs" postgres'), 2, 'but restore from a dump');
	type('pg_ctl -D /var/lib/nvwal/main stop; rm -r /var/lib/nvwal/main /dev/shm/main.ring');
	sql("$version/main", 'DROP TABLE pairs');
	return;
}

output(<<'END');
echo 'postgres ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/postgres
install -d -o postgres -g postgres /var/lib/nvwal
END

for my $version (15, 17)
{
	install($version);

	subtest "from $version with nvwal's pg_upgrade" => sub {
		my $contents = create_old_cluster($version);
		my $script = $by_nvwal =~ s/\b15\b/$version/gr =~ s{/dev/nvwal/main --nvwal-size=1GB}
			{/dev/shm/main.ring --nvwal-size=2MB --nvwal-emulate}r;

		refuses_composite_values($version, $script) if sql("$version/main", "SELECT count(*) $VERSIONED");
		type($script);
		is_upgraded($contents, 'pg_ctl -D /var/lib/nvwal/main -l logfile -m immediate restart');
		type('pg_ctl -D /var/lib/nvwal/main stop; rm -r /var/lib/nvwal/main /dev/shm/main.ring');

		# The old cluster is whole, so it serves for the other way too.
		output("pg_ctlcluster $version main start");
		is(sql("$version/main", $CONTENTS), $contents, 'the old cluster still starts');
	};

	subtest "from $version with pg_upgradecluster" => sub {
		my $contents = sql("$version/main", $CONTENTS);
		my $script = $by_debian =~ s/\b15\b/$version/gr;

		if (type("$DEBIAN_BIN/pg_dump --schema-only postgres") =~ /pg_attver/)
		{
			like(type("! $script cat /var/log/postgresql/pg_upgradecluster-$version-*/*/*/log/*.log"),
				qr/unrecognized parameter "pg_attver"/, "Debian's 18 is too old for this cluster");
			is(sql("$version/main", $CONTENTS), $contents, 'which runs again');

			# A cluster that an earlier minor release has made has no such versions.
			sql("$version/main", "UPDATE pg_attribute SET attoptions = nullif(array_remove(attoptions, o), '{}') "
				  . "FROM (SELECT attrelid AS r, attnum AS n, o $VERSIONED) v WHERE (attrelid, attnum) = (r, n)");
		}
		type($script);
		adopt('18/main');
		is_upgraded($contents, 'pg_ctlcluster -m immediate 18 main stop; pg_ctlcluster 18 main start');
		output("pg_dropcluster --stop 18 main; pg_dropcluster $version main; rm -r /etc/postgresql/18 /run/postgresql/*.ring");
	};
}

done_testing();
