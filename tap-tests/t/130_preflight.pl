# nvwalctl preflight says what this build could not run of a stock cluster.

use v5.36;
use warnings FATAL => 'all';

use IPC::Run;
use Nvwal::Test::Ctl qw(ctl fingerprint refusal_like);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

# The old server has a library, an extension and a dictionary's file that ours lacks.
my $install = PostgreSQL::Test::Utils::tempdir();
system_or_bail('cp', '-a', (map { "$ENV{NVWAL_STOCK}/$_" } qw(bin lib share)), $install);
system_or_bail('cp', "$install/lib/$_->[0].so", "$install/lib/$_->[1].so")
  for [qw(autoinc theirs)], [qw(plpgsql pltheirs)], [qw(test_decoding their_plugin)];
append_to_file("$install/share/extension/theirs.control", "default_version = '1'\n");
append_to_file("$install/share/extension/theirs--1.sql",
	q{CREATE FUNCTION theirs() RETURNS trigger LANGUAGE c AS '$libdir/theirs', 'autoinc';});
append_to_file("$install/share/tsearch_data/theirs.stop", "the\n");

my $node = Nvwal::Test::Node->new('old', install_path => $install);
$node->init(allows_streaming => 'logical', extra => ['--encoding=UTF8']);
$node->configure(
	shared_preload_libraries => 'pg_stat_statements, pg_prewarm',
	output_plugin_libraries => 'pgoutput, their_plugin',
	max_worker_processes => 3,
	autovacuum => 'off');
$node->start;
my $data = $node->data_dir;
my $scratch = PostgreSQL::Test::Utils::tempdir();

sub preflight (@options)
{
	local @ENV{qw(TMPDIR PGHOST PGPORT)} = ($scratch, '/nowhere', 1);
	return ctl('preflight', -D => $data, @options);
}

# All but the "ok" findings, a line for each
sub faults ($result)
{
	return map { "$_->{result} $_->{name}: $_->{message}" } grep { $_->{result} ne 'ok' } $result->{findings}->@*;
}

# Test that the findings other than "ok" are just these, in this order.
sub faults_are ($result, @expected)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @faults = faults($result);

	while (my ($name, $pattern) = splice @expected, 0, 2)
	{
		like(shift @faults, $pattern, $name);
	}
	return is_deeply(\@faults, [], 'and nothing else is found');
}

sub verdict ($result) { return join ' ', map { 0 + $result->{$_} } qw(exit ready complete); }

note 'A cluster that this build can run';
my $odd = "host=x \"it's\";\n\\ \xc3\xa9";
$node->sql(<<"END");
CREATE DATABASE "@{[ $odd =~ s/"/""/gr ]}";
CREATE EXTENSION pg_stat_statements;
CREATE TEXT SEARCH DICTIONARY own (template = snowball, language = english, stopwords = english);
CREATE TEXT SEARCH DICTIONARY built_on_it (template = thesaurus, dictfile = thesaurus_sample, dictionary = own);
CREATE TABLE words (word text COLLATE "de-x-icu");
CREATE ROLE visitor LOGIN;
ALTER ROLE visitor SET default_text_search_config = 'public.later';
ALTER ROLE visitor SET application_name = E''';\\n\\nSELECT 1/0;\\n';
ALTER DATABASE template1 SET search_path = "a b", public;
SELECT pg_create_logical_replication_slot('ours', 'pgoutput');
END

# This leaves bytes in a shared catalog that are not UTF-8.
$node->sql(qq{CREATE DATABASE "caf\xc3\xa9" ENCODING LATIN1 LOCALE 'C' TEMPLATE template0});
$node->safe_psql('postgres', qq{SET client_encoding = LATIN1; ALTER ROLE visitor SET search_path = "caf\xe9"},
	connstr => $node->connstr("caf\xc3\xa9"));
append_to_file("$data/postgresql.conf", "include_if_exists 'absent.conf'\r\nWork_Mem\t'5 MB' # caf\xe9\r\n");
append_to_file("$data/pg_hba.conf", "hostssl all \\\r\n all 127.0.0.1/32 cert\r\n");

# TLS keys are not tried.  By default they lie in the data directory, which is not where the settings are tried.
append_to_file("$data/postgresql.conf", "ssl = on\n");

my $ring = PostgreSQL::Test::Utils::tempdir() . '/ring';
my $result = preflight("--nvwal-path=$ring", '--nvwal-size=2MB', '--nvwal-emulate');
is(verdict($result), '0 1 1', 'it is ready');
is_deeply(
	[ grep { !/^warning (medium|rdma_device|locked_memory):/ } faults($result) ],
	['warning workers: with the drainer, 2 of 3 max_worker_processes are taken, and preloaded libraries may take more'],
	'a warning does not stop that');
ok((grep { $_->{name} eq 'size' } $result->{findings}->@*) && !-e $ring, 'the medium is checked, and left as it was');
like("@{ ctl('status', -D => $data)->{messages} }", qr/nvwalctl preflight/, 'status points to preflight');
command_like([ qw(nvwalctl check --nvwal-size=2MB), $ring ],
	qr/nvwalctl preflight.*\n.* is fit for a ring\.\n\z/, 'and so does check, above its verdict');

note 'One that it cannot';
$node->safe_psql('postgres', <<'END', connstr => $node->connstr($odd));
CREATE EXTENSION theirs;
CREATE FUNCTION handler() RETURNS language_handler LANGUAGE c AS 'pltheirs', 'plpgsql_call_handler';
CREATE LANGUAGE pltheirs HANDLER handler;
CREATE TABLE documents (body xml[]);
UPDATE pg_attribute SET attoptions = '{n_distinct=5,pg_attver=1}' WHERE attrelid = 'documents'::regclass AND attnum = 1;
CREATE TEXT SEARCH DICTIONARY stops (template = simple, stopwords = theirs);
END
$node->sql(<<'END');
CREATE DATABASE closed ALLOW_CONNECTIONS false;
CREATE DOMAIN page AS xml;
ALTER ROLE visitor SET session_preload_libraries = auto_explain, theirs;
UPDATE pg_db_role_setting SET setconfig = setconfig || '{wal_compression=brotli}' WHERE setrole <> 0;
SELECT pg_create_logical_replication_slot('theirs', 'their_plugin');

-- The old server seems to have another ICU, and JIT.
UPDATE pg_collation SET collversion = '1.0' WHERE collname = 'de-x-icu';
ALTER FUNCTION pg_collation_actual_version RENAME TO real_version;
CREATE FUNCTION pg_catalog.pg_collation_actual_version(oid) RETURNS text RETURN '1.0';
ALTER FUNCTION pg_jit_available RENAME TO real_jit;
CREATE FUNCTION pg_catalog.pg_jit_available() RETURNS bool RETURN true;

CREATE TABLE logins ();
CREATE FUNCTION count_login() RETURNS event_trigger LANGUAGE plpgsql
  AS $$ BEGIN INSERT INTO public.logins SELECT WHERE current_setting('application_name') = 'nvwalctl'; END $$;
CREATE EVENT TRIGGER count_login ON login EXECUTE FUNCTION count_login();

ALTER SYSTEM SET shared_preload_libraries = theirs, pg_stat_statements, pltheirs;
ALTER SYSTEM SET archive_library = 'their_plugin';
ALTER SYSTEM SET max_worker_processes = 1;
END
append_to_file("$data/more.conf", "io_method = io_uring\n");
append_to_file("$data/postgresql.conf", "include 'more.conf'\n");
append_to_file("$data/more_hba.conf", "host all all ::1/128 ldap ldapserver=localhost ldapprefix=cn\nlocal all all pam\n");
append_to_file("$data/pg_hba.conf", "include more_hba.conf\n");
append_to_file("$data/pg_ident.conf", "map /( visitor\n");

$result = preflight();
my $there = qr/in database "\Q$odd\E"/;
utf8::encode($_->{message}) for $result->{findings}->@*;
faults_are(
	$result,
	'a setting in an included file' => qr/^problem settings: ".*more.conf", line 1: .*"io_uring"/,
	'an LDAP line in an included file' => qr/^problem pg_hba: ".*more_hba.conf", line 1: .*"ldap"/,
	'a PAM line' => qr/^problem pg_hba: .* line 2: .*"pam"/,
	'a bad map' => qr/^problem pg_ident: .*regular expression/,
	'a preloaded library' => qr/^problem preload: shared_preload_libraries .*auto.conf.*"theirs"/,
	'one that follows it' => qr/^problem preload: shared_preload_libraries .*"pltheirs"/,
	'the archive library' => qr/^problem preload: archive_library .*"their_plugin"/,
	'no slot for the drainer' => qr/^problem workers: with the drainer, 2 of 1 /,
	"a role's library" => qr/^problem preload: session_preload_libraries \(role "visitor"\).*"theirs"/,
	"a role's setting" => qr/^problem role_settings: wal_compression of role "visitor": .*"brotli"/,
	"a slot's plugin" => qr/^problem slots: plugin "their_plugin" of slot "theirs": could not access/,
	'the loss of JIT' => qr/^warning jit:/,
	'a database that is closed' => qr/^skipped databases: .*"closed"/,
	'an extension' => qr/^problem extensions: extension "theirs" $there/,
	'a language' => qr/^problem languages: language "pltheirs" $there/,
	"a C function's library" => qr/^problem functions: library "\$libdir\/theirs" of extension "theirs" $there/,
	'an XML column' => qr/^problem xml: column body of table public.documents $there: unsupported XML feature\./,
	"a later minor release's option" => qr/^problem columns: option "pg_attver" of column body of table public.documents $there/,
	"a dictionary's file" => qr/^problem dictionaries: dictionary public.stops $there: .*theirs.stop/,
	'a domain of XML' => qr/^problem xml: type public.page in database "postgres"/,
	"another ICU" => qr/^problem collations: collation "de-x-icu" in database "postgres": its version is 1.0/);
is(verdict($result), '1 0 0', 'it is not ready');
is((grep { $_->{result} ne 'ok' && !$_->{remedy} } $result->{findings}->@*), 0, 'each fault has a remedy');
is($node->sql('TABLE logins'), '', 'a trigger on login has not fired');

note 'What cannot be checked does not pass';
my $plain = Nvwal::Test::Node->stock('plain');
$plain->init;
$plain->adjust_conf('postgresql.conf', unix_socket_directories => undef);
$data = $plain->data_dir;
my @pg_ctl = ("$ENV{NVWAL_STOCK}/bin/pg_ctl", -D => $data, -l => $plain->logfile);
system_or_bail(@pg_ctl, -o => '-k ' . $plain->host, 'start');
is(verdict(preflight()), '0 1 1', 'a socket that the command line places stays where it is');
$result = preflight('--connect', $node->connstr('postgres'));
faults_are($result, 'another server is not taken for this one' => qr/^skipped server: .*leads to another server/);
is(verdict($result), '1 0 0', 'which is no pass');
system_or_bail(@pg_ctl, 'stop');

my $before = fingerprint($data);
$result = preflight();
faults_are($result, 'a stopped server' => qr/^skipped server: it is stopped, so .*databases.* not checked/);
is(verdict($result) . " $result->{state}", '1 0 0 stopped', 'is no pass either');
is(fingerprint($data), $before, 'and its files are as they were');
is_deeply([ glob "$scratch/*" ], [], 'no scratch file is left');

# The process that removes them keeps the output open until it has.
{
	local $ENV{TMPDIR} = $scratch;
	my $run = IPC::Run::start([ qw(nvwalctl preflight -D), $data ], '>' => \my $output);
	$run->pump_nb until (() = glob "$scratch/*/cluster/base/1/*") || !$run->pumpable;
	$run->signal('KILL');
	$run->finish;
	is_deeply([ $run->full_result, glob "$scratch/*" ], [9], 'nor after kill -9');
}

note 'Files of another kind';
{
	open my $control, '+<:raw', "$data/global/pg_control" or die $!;
	seek $control, 8, 0;
	print $control pack 'L', 1700;
	close $control;
}
faults_are(
	preflight(),
	'an incompatible control file' => qr/^problem control_file: .*PG_CONTROL_VERSION 1700(?!.*initdb)/,
	'ends the check' => qr/^skipped cluster:/);
unlink "$data/PG_VERSION";
append_to_file("$data/PG_VERSION", "17\n");
faults_are(
	preflight(),
	'another major version' => qr/^problem version: the cluster is of PostgreSQL 17/,
	'ends it too' => qr/^skipped cluster:/);
refusal_like(ctl('preflight', -D => $scratch), qr/as a data directory/, 'a folder that is no cluster');

done_testing();
