# What an ordinary user can do with the install at $NVWAL_PREFIX, and with
# nothing of the checkout that it came from.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Lab::Local;
use Test::More;

my $prefix = $ENV{NVWAL_PREFIX};
local $ENV{PATH} = "$prefix/bin:/usr/bin:/bin";

my ($alpha, $beta) = map { Nvwal::Lab::Local->new($_) } qw(alpha beta);

note 'The commands and their man pages';
my @commands = sort map { s{.*/}{}r } glob "$prefix/bin/nvwal*";
is("@commands", 'nvwal-basebackup nvwal-receivewal nvwalctl', 'all are installed');
for my $command (@commands)
{
	my $page = $beta->run([ 'man', '--warnings', $command ]);
	like($page->{stdout}, qr/^NAME\s+$command\s+-\s.*^EXIT STATUS/ms, "$command has a page");
	is($page->{stderr}, '', 'which formats without a warning');
}

note 'A primary, a standby and a failover';
my ($primary, $standby) = map { $_->node } $alpha, $beta;
$primary->initdb($primary->ring_options, '--nvwal-size=16MB');
$primary->start;
$standby->basebackup($primary, $standby->ring_options, '--nvwal-size=16MB');
$standby->start;
$primary->make_synchronous($standby);
is($_->stat_nvwal('medium'), 'emulated', $_->name . ' has a ring') for $primary, $standby;

my $load = $primary->start_load(from => $beta);
$load->wait_for_commits(500);
$alpha->power_cut;
$standby->promote;
is_deeply([ $load->lost_by($standby) ], [], 'no acknowledged commit is lost');

note 'Extensions';
is($beta->output('pg_config --bindir'), "$prefix/bin", 'pg_config knows where it is');
is( $standby->sql(
		"CREATE EXTENSION pgcrypto; CREATE EXTENSION dblink; SELECT length(digest('', 'sha256')), n "
		  . "FROM dblink('${\$standby->connstr}', 'SELECT 7') AS t(n int)"),
	'32|7',
	'contrib is there');

my $source = $beta->disk . '/twice';
$beta->output("cp -R $ENV{HOME}/tap-tests/install/extension $source");
$beta->output("make -C $source install DESTDIR=$source/root CLANG=/absent");
is( $standby->sql(<<"SQL"), 42, 'an extension builds with PGXS and no clang, installs and loads');
SET extension_control_path = '$source/root$prefix/share';
SET dynamic_library_path = '$source/root$prefix/lib';
CREATE EXTENSION twice;
SELECT twice(21);
SQL

done_testing();
