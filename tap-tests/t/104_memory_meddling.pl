# With a memory ring a session keeps its segment open between commits.  It must still
# write to the file that has the segment's name, whatever someone has done to it.

use v5.36;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use Nvwal::Test::Node;
use Nvwal::Wait qw(ever);
use PostgreSQL::Test::Utils;
use Test::More;

# Within a segment, the session drains before the drainer would.
my $node = Nvwal::Test::Node->small('primary');
$node->use_ring(Nvwal::Test::Node::memory(), nvwal_size => '16MB', nvwal_drain_interval => '10s',
	synchronous_commit => 'local', autovacuum => 'off', client_min_messages => 'error')->start;
my $session = $node->background_psql('postgres');
my $pid = $session->query_safe('CREATE TABLE t (n int); SELECT pg_backend_pid()');

# Returns the path of the segment that is being filled.
sub commit ()
{
	return $node->data_dir . '/pg_wal/'
	  . $session->query_safe('INSERT INTO t VALUES (1) RETURNING pg_walfile_name(pg_current_wal_insert_lsn())');
}

sub open_segments ()
{
	return [ map { (readlink($_) // '') =~ m{/pg_wal/([0-9A-F]{24}.*)} } glob "/proc/$pid/fd/*" ];
}

my %MEDDLE = (
	deleted => sub ($path) { unlink $path },
	moved => sub ($path) { rename $path, "$path.moved" },
	'replaced by a copy' => sub ($path) { copy($path, "$path.copy") && rename "$path.copy", $path },
	truncated => sub ($path) { truncate $path, 10 });
for my $how (sort keys %MEDDLE)
{
	$session->query_safe('SELECT pg_switch_wal()');
	commit();
	my $path = commit();

	$MEDDLE{$how}->($path) or die "the segment could not be $how: $!";
	commit();
	my ($records) = run_command([ 'pg_waldump', $path ]);
	is(scalar(() = $records =~ /desc: COMMIT/g), 3, "after the next commit, a segment that was $how has them all");
	is_deeply(open_segments(), [ $path =~ s{.*/}{}r ], '... and is the only one that the session has open');
}

# The drainer may be the one to finish a segment, but not each time.
ok(ever(sub { commit(); $session->query_safe('SELECT pg_switch_wal()'); !@{ open_segments() } }),
	'a session closes a segment that it has finished');
$session->quit;

done_testing();
