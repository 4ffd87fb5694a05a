# The programs, the log and SQL name the release, and PostgreSQL's version reads as stock's.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

sub version_of (@command) { return (run_command(\@command))[0]; }

my ($postgres) = version_of("$ENV{NVWAL_STOCK}/bin/postgres", '-V') =~ /^postgres (.*)/;

my $node = Nvwal::Test::Node->primary('primary');
$node->start;
my $release = $node->sql('SHOW nvwal_version');
like($release, qr/^\d+\.\d+(\.\d+)?\z/, 'SQL shows the release');
ok($node->log_contains(qr/LOG:  this is nvwal \Q$release\E$/m), 'and so does the log');
is('(PostgreSQL) ' . $node->sql('SHOW server_version'), $postgres, "server_version is stock's");

for my $program (qw(nvwalctl nvwal-basebackup nvwal-receivewal))
{
	is(version_of($program, $_), "$program $postgres\nnvwal $release", "$program $_ adds a line")
	  for qw(-V --version);
}
is(version_of($_, '-V'), "$_ $postgres", "$_ -V is stock's") for qw(postgres pg_ctl pg_basebackup);

$node->stop;
$node->configure(nvwal_path => '');
my $offset = -s $node->logfile;
$node->start;
ok($node->log_contains(qr/this is nvwal \Q$release\E$/m, $offset), 'the log names it without a ring too');

done_testing();
