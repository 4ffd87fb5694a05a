# The package has all that Debian's own PostgreSQL has.
#
# Packages: postgresql-18-jit postgresql-plperl-18 postgresql-plpython3-18 postgresql-pltcl-18

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Debian qw($DEBIAN_BIN $NVWAL_BIN adopt create_cluster output sql);
use Test::More;

sub lacking ($ours, $theirs)
{
	my %have = map { $_ => 1 } @$ours;
	die "too few to compare: @$theirs\n" if @$theirs < 15;
	return [ grep { !$have{$_} } @$theirs ];
}

sub names (@paths) { return [ map { s{.*/}{}r } @paths ]; }

sub configure_options ($bin)
{
	return [ map { s/^--with-openssl$/--with-ssl=openssl/r }
		  output("$bin/pg_config --configure") =~ /'(--(?:with|enable)[^']*)'/g ];
}

# The first four are defaults or mean nothing to PostgreSQL 18.  Debian ships the
# debugging symbols apart, and puts its own name into the version.
is_deeply(
	[
		grep {
			!/^--(?:with-icu|with-pgport=5432|with-gnu-ld|enable-thread-safety|enable-debug|with-extra-version=.*)$/
		} @{ lacking(configure_options($NVWAL_BIN), configure_options($DEBIAN_BIN)) }
	],
	[],
	"it is configured with Debian's options");
is(output("$NVWAL_BIN/pg_config --sysconfdir"), output("$DEBIAN_BIN/pg_config --sysconfdir"),
	'it looks for the keytab and the service file where Debian does');

my @theirs = split /\n/,
  output('dpkg --listfiles postgresql-18 postgresql-client-18 postgresql-{plperl,plpython3,pltcl}-18 postgresql-18-jit');
for my $kind (
	[ programs => qr{^/usr/lib/postgresql/18/bin/.}, 'bin' ],
	[ modules => qr{^/usr/lib/postgresql/18/lib/[^/]+\.(?:so|bc)$}, 'lib' ],
	[ "extensions' files" => qr{^/usr/share/postgresql/18/extension/.}, 'share/extension' ])
{
	my ($what, $pattern, $folder) = @$kind;
	is_deeply(lacking(names(glob "/usr/lib/nvwal/$folder/*"), names(grep { /$pattern/ } @theirs)),
		[], "it has Debian's $what");
}

my $cluster = create_cluster('18/main');

sub settings ()
{
	return [ split /\n/, sql($cluster, <<'END') ];
SELECT name, context, vartype, setting, min_val, max_val, enumvals FROM pg_settings
WHERE name NOT IN ('server_version', 'server_version_num', 'shared_memory_size', 'shared_memory_size_in_huge_pages')
END
}

my $extensions = 'SELECT name, version FROM pg_available_extension_versions ORDER BY 1, 2';
my ($settings, $available) = (settings(), sql($cluster, $extensions));
adopt($cluster);
is(sql($cluster, 'SELECT medium FROM pg_stat_nvwal'), 'memory', 'a cluster moves to nvwal');
is_deeply(lacking(settings(), $settings), [], 'each setting keeps its value and its choices');
is(sql($cluster, $extensions), $available, 'it is offered the same extensions, once each');

note "The features are the package's own";
output('pg_conftool 18 main set io_method io_uring; pg_ctlcluster 18 main stop');
output('rm -r /usr/lib/postgresql/18/lib /usr/share/postgresql/18/extension; pg_ctlcluster 18 main start');
is(sql($cluster, 'SHOW io_method'), 'io_uring', 'io_uring');
is(sql($cluster, q{SELECT xpath('/a/text()', '<a>b</a>')}), '{b}', 'XML');
is(sql($cluster, 'CREATE EXTENSION "uuid-ossp"; SELECT uuid_extract_version(uuid_generate_v1())'), 1, 'uuid-ossp');
for my $language ([ plperl => 'return 6 * 7' ], [ plpython3u => 'return 6 * 7' ], [ pltcl => 'expr 6 * 7' ])
{
	my ($name, $body) = @$language;
	is( sql($cluster,
			"CREATE EXTENSION $name; CREATE FUNCTION $name() RETURNS int LANGUAGE $name AS '$body'; SELECT $name()"),
		42, $name);
}
like(
	sql($cluster,
		'SET jit_above_cost = 0; SET jit_inline_above_cost = 0; EXPLAIN ANALYZE SELECT sum(relpages + 1) FROM pg_class'),
	qr/^JIT:.*Inlining true/ms,
	'JIT, with inlining');
output('localedef -i de_DE -f UTF-8 de_DE.UTF-8');
like(output("LC_ALL=de_DE.UTF-8 $NVWAL_BIN/psql --help"), qr/^Aufruf:/m, 'translations');

done_testing();
