# An extension that was compiled for Debian's server finds in ours all that it was
# compiled against: the symbols, the layout of every structure, and every number.
#
# Packages: abigail-tools postgresql-server-dev-18

use v5.36;
use warnings FATAL => 'all';

use File::Find;
use Nvwal::Debian qw($DEBIAN_BIN $NVWAL_BIN output run);
use Test::More;

my %headers = map { $_->[0] => output("$_->[1]/pg_config --includedir-server") } [ debian => $DEBIAN_BIN ],
  [ nvwal => $NVWAL_BIN ];

# Debian's binary has no debugging information, so its types are taken from its
# headers.  These are for other platforms or for clients, or are lists to be expanded.
my $NOT_ALONE = qr{
	^(?:port|fe_utils|snowball|extension|regex|jit/llvm)/? | ^pl(?:perl|py|pgsql) | ^ppport | ^postgres_fe
	| (?:list|_d|nodetags|schemapg|system_fk_info|syscache_info|_table|_hashfunc|wait_event_funcs_data)\.h$
	| ^lib/(?:simplehash|sort_template|radixtree) | checksum_impl | ^common/(?:logging|unicode_(?:east|nonsp))
	| ^jit/Section | ^libpq/libpq-be-fe | ^utils/(?:probes|errcodes|fmgrprotos) | ^pg_config | ^rusagestub
}x;
my @names;
find({ no_chdir => 1, wanted => sub { push @names, $1 if m{^\Q$headers{debian}\E/(.*\.h)$} } }, $headers{debian});
my $source = join '', map { qq{#include "$_"\n} } 'postgres.h', sort grep { !/$NOT_ALONE/ } @names;

sub compile ($headers, @options)
{
	return output([ qw(gcc -D_GNU_SOURCE -I/usr/include/libxml2 -x c -), "-I$headers", @options ],
		"$source\nint probe(void) { return 0; }\n");
}

# What abidiff says of our types, or nothing if only additions tell them from Debian's.
sub changed_types ($ours)
{
	state @options = qw(-g -fno-eliminate-unused-debug-types -shared -fPIC -o);
	compile($headers{debian}, @options, 'debian.so') if !-e 'debian.so';
	compile($ours, @options, 'ours.so');
	my $result = run('abidiff --non-reachable-types debian.so ours.so');
	return $result->{status} ? "$result->{status}: $result->{stdout}$result->{stderr}" : '';
}

# These describe the build.  The last three differ because Debian runs a newer autoconf.
my $MAY_DIFFER = qr/^\#define\ (?:CONFIGURE_ARGS | DEFAULT_PGSOCKET_DIR | P\w+_(?:\w*VERSION\w*|STRING)
	| HAVE_STDIO_H | restrict | pg_restrict)\ /x;

# The built-in locks are numbered by macros, which leave no trace in a binary.
sub changed_macros ($ours)
{
	my %defined = map { $_ => 1 } split /\n/, compile($ours, qw(-E -dM));
	return [ grep { !$defined{$_} && !/$MAY_DIFFER/ } split /\n/, compile($headers{debian}, qw(-E -dM)) ];
}

my $symbols = run([ qw(abidiff --no-added-syms), map { "$_/postgres" } $DEBIAN_BIN, $NVWAL_BIN ]);
is($symbols->{status}, 0, "the server exports every symbol that Debian's does") or diag $symbols->{stdout};
is(changed_types($headers{nvwal}), '', 'no structure or enumeration has changed');
is_deeply(changed_macros($headers{nvwal}), [], 'nor has any macro');

note 'The comparison sees what it is meant to';
output(<<"END");
cp -R $headers{nvwal} spoiled
sed -i 's/^\\tPGSemaphore sem;/\\tlong added;\\n&/' spoiled/storage/proc.h
sed -i 's/^\\tWAIT_EVENT_WAL_READ,/\\tWAIT_EVENT_ADDED,\\n&/' spoiled/utils/wait_event_types.h
sed -i '/define WALWriteLock/s/\\[8\\]/[12]/' spoiled/storage/lwlocknames.h
END
my $spoiled = changed_types('spoiled');
like($spoiled, qr/struct PGPROC/, 'a member added to a shared structure');
like($spoiled, qr/WAIT_EVENT_WAL_READ' from value/, 'a wait event that has moved');
like("@{ changed_macros('spoiled') }", qr/^#define WALWriteLock /, 'and a lock');

done_testing();
