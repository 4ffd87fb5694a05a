# A new backend inherits no more libraries than stock's, and a ring is never used unchecked.

use v5.36;
use warnings FATAL => 'all';

use List::Util qw(uniq);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

sub libraries ($node)
{
	my $maps = $node->safe_psql('postgres', "SELECT pg_read_file('/proc/self/maps')");

	return [ sort(uniq($maps =~ m{/(lib[^/\s]*\.so[.\d]*)$}mg)) ];
}

# Stock is built without the full flavor's features, so there our server without a ring stands in.
my $stock = $ENV{FLAVOR} eq 'full' ? Nvwal::Test::Node->new('stock') : Nvwal::Test::Node->stock('stock');
$stock->init;
$stock->start;
my $expected = libraries($stock);
ok((grep { /^libc\./ } @$expected), "a backend's libraries can be listed");
$stock->stop;

# Only a ring that is not emulated has its health checked.
my $node = Nvwal::Test::Node->primary('ours');
$node->configure(nvwal_path => 'ring', nvwal_emulate => 'off', restart_after_crash => 'on');
$node->start;
is_deeply(libraries($node), $expected, "with a ring, they are stock's");

my $offset = -s $node->logfile;
kill 'KILL',
  $node->safe_psql('postgres', "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
$node->wait_for_log(qr/ready to accept connections/, $offset);
is_deeply(libraries($node), $expected, 'also once it has been claimed again after a crash');
$node->stop;

for my $library (qw(libpmem.so.1 libpmem2.so.1))
{
	my $directory = PostgreSQL::Test::Utils::tempdir;
	append_to_file("$directory/$library", '');
	local $ENV{LD_LIBRARY_PATH} = join ':', $directory, $ENV{LD_LIBRARY_PATH} // ();

	ok(!$node->start(fail_ok => 1), "a server with a ring does not start without $library");
	ok($node->log_contains(qr/FATAL: +could not load library "\Q$library\E"/), 'and says so');
}

$node->adjust_conf('postgresql.conf', 'nvwal_path', "''");
$node->start;
is_deeply(libraries($node), $expected, "with the ring off, they are stock's too");

done_testing();
