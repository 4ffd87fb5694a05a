# What install-packages installs, and what it says where apt is absent or cannot help.

use v5.36;

use Nvwal::Test::System;
use Test::More;

sub install ($system, @packages)
{
	my $include = $system->path('include');
	return $system->run('install-packages', \@packages, CPPFLAGS => "-nostdinc -I$include");
}

sub named ($output) { return join ' ', $output =~ /^  (\S+)/mg; }

note 'Without apt';
my @wanted = qw(gcc bison flex libreadline-dev zlib1g-dev libipc-run-perl liblz4-dev libzstd-dev
  ibverbs-providers --if-offered librpma-dev);
my $system = Nvwal::Test::System->new(qw(gcc perl))->stand_in(flex => '')->put('include/zlib.h', '');
$system->stand_in('pkg-config', '[ -e ~/"$2".pc ]')->put('liblz4.pc', '');

my ($status, $output) = install($system, @wanted);
is($status, 1, 'a missing package stops the build');
is(named($output), 'bison libreadline-dev libzstd-dev', 'only what is missing is named');
like($output, qr{libreadline-dev \(header readline/readline\.h\)}, 'with the file to look for');

$system->stand_in(bison => '')->put('include/readline/readline.h', '')->put('libzstd.pc', '');
is_deeply([ install($system, @wanted) ], [ 0, '' ], 'once all is there, nothing is said');

$system->stand_in('dpkg-query', 'exit 1');
is_deeply([ install($system, @wanted) ], [ 0, '' ], 'dpkg alone does not make a system Debian');

($status, $output) = install($system, 'patroni');
is("$status $output", "0 notice: cannot tell whether this system has what Debian calls patroni\n",
	'a package with no known sign stops nothing');

$system = Nvwal::Test::System->new->stand_in(gcc => '[[ $1 != -print-file-name=* ]] || echo "${1#*=}"');
like(
	(install($system, qw(libpmem-dev libipc-run-perl)))[1],
	qr/libpmem-dev \(archive libpmem\.a\)\n  libipc-run-perl \(module IPC::Run\)/,
	'a static library and a Perl module are missed too');

my ($build_packages) = $system->content('tools/build/postgres.mk') =~ /^(BUILD_PACKAGES\b.*?)\n\n/ms;
my @names = grep { /^[a-z]/ && $_ ne 'librpma-dev' } split ' ', $build_packages;
$output = (install($system, @names))[1];
like($output, qr/^  llvm-dev /m, "the build's own packages are looked for");
unlike($output, qr/cannot tell|not found/, 'and each has a sign');

note 'With apt';
my $APT_GET = <<'END';
[[ $* != *update ]] || { [ ! -e ~/dead-source ]; exit; }
status=0
for word; do
	case $word in
	libpmem2-dev | librpma-dev | patroni) echo "E: Unable to locate package $word" >&2; status=100 ;;
	spin) echo "E: Package '$word' has no installation candidate" >&2; status=100 ;;
	esac
done
[[ $status = 0 && $* != *--simulate* ]] || exit $status
[ ! -e ~/full-disk ] || { echo 'E: no space' >&2; exit 100; }
words=$*
echo "${words#*--no-install-recommends }" >~/installed
END

# This sudo runs nothing but apt-get.
sub with_apt ()
{
	return Nvwal::Test::System->new('gcc')->stand_in('apt-get', $APT_GET)
	  ->stand_in(sudo => 'case $1 in apt-get | env) exec "$@" ;; tee) cat ;; esac')
	  ->stand_in('dpkg-query',
		q{printf '%s\n' 'installed gcc ' 'config-files flex ' 'installed libselinux1-dev other, libselinux-dev (= 3.4)'});
}

sub installs ($name, $system, $packages, $expected)
{
	my ($status, $output) = install($system, @$packages);
	return is("$status " . ($system->content('installed') // "\n"), "0 $expected\n", $name) || diag $output;
}

installs('only what is missing is installed', with_apt(), [qw(gcc flex g++)], 'flex g++');
installs('a name that another package provides is not missing', with_apt(), ['libselinux-dev'], '');
installs('an optional package comes along if it is offered',
	with_apt(), [qw(flex --if-offered librpma-dev lz4)], 'flex lz4');
installs('but never alone', with_apt(), [qw(gcc --if-offered lz4)], '');
installs('a dead source is no obstacle', with_apt()->put('dead-source', ''), ['flex'], 'flex');

$system = with_apt();
($status, $output) = install($system, qw(flex libpmem2-dev spin patroni));
is($status, 1, 'a name that apt does not know stops the build');
is(named($output), 'libpmem2-dev spin patroni', 'each such name is given, and no other');
like($output, qr/apt does not offer.*header libpmem2\.h.*universe/s, 'with what to do');
installs('unless its files are there', $system->put('include/libpmem2.h', ''), [qw(flex libpmem2-dev)], 'flex');

($status, $output) = install(with_apt()->put('full-disk', ''), 'flex');
like("$status $output", qr/^1 .*E: no space.*run as root: apt-get install flex/s, 'a failure of apt has a next step');

$system = with_apt();
unlink $system->path('bin/sudo');
($status, $output) = install($system, qw(gcc flex));
like("$status $output", qr/^1 .*no sudo.*Run as root: apt-get install flex$/s, 'so has the lack of sudo');

done_testing();
