# The installed Debian package: what it depends on, and that it keeps out of the
# way of Debian's PostgreSQL.

use v5.36;
use warnings FATAL => 'all';

use List::Util qw(uniq);
use Nvwal::Lab::Local;
use Nvwal::Librpma qw(has_librpma);
use Test::More;

my $prefix = $ENV{NVWAL_PREFIX};
my $host = Nvwal::Lab::Local->new('package');

sub field ($name)
{
	return $host->output([ 'dpkg-query', '-Wf', "\${$name}", 'nvwal' ]);
}

is(field('Status'), 'install ok installed', 'its dependencies are met');
is($host->output('dpkg --verify nvwal'), '', 'its checksums are right');
my ($postgres, $release) = $host->output('nvwalctl --version') =~ /(\S+)$/mg;
like(field('Version'), qr/^\Q$postgres+nvwal$release\E\b/, 'its version names both releases');
is($host->run([ qw(dpkg --compare-versions), field('Version'), 'gt', "$postgres+git99991231.f" ])->{status},
	0, 'and is an upgrade from any package without a number');
like(field('Depends'), qr/\b$_(?:t64)?\b/, "it depends on $_")
  for qw(libc6 libpmem1 libpmem2 libreadline8 tzdata);
unlike(field('Depends'), qr/rpma|verbs|rdma|libpq/, 'but not on RDMA or on libpq5');
like(field('Recommends'), qr/libibverbs.*ibverbs-providers/, 'it recommends RDMA');
is(!!(field('Recommends') =~ /librpma/), !!has_librpma(), 'with librpma, where the system has that');

my @files = grep { !-d } split /\n/, $host->output('dpkg --listfiles nvwal');
is_deeply([ grep { !m{/nvwal} } @files ], [], 'each of its files is under its own name');
is_deeply([ grep { (stat)[4] != 0 || ((stat)[2] & oct 26) != oct 4 } @files ],
	[], "all are root's, and others can only read them");

my ($debian_psql) = glob '/usr/lib/postgresql/*/bin/psql';
like($host->output("ldd $debian_psql"), qr{libpq\.so\.5 => (?!\S*nvwal)/},
	"Debian's psql keeps its libpq");
like($host->output("ldd $prefix/bin/psql"), qr{libpq\.so\.5 => $prefix/},
	'and ours has its own');

for my $command (map { s{.*/}{}r } glob "$prefix/bin/nvwal*")
{
	like($host->output("/usr/bin/$command --version"),
		qr/^$command /, "$command is in /usr/bin");
}
like($host->run('/usr/bin/nvwal-basebackup -h /nowhere -D x --nvwal-path=r')->{stderr},
	qr/connection to server/, "through that link it finds PostgreSQL's programs");

my @named = uniq split /\n/,
  $host->output("grep -rhoE '/usr/lib/[[:alnum:]_/]+' /usr/share/doc/nvwal/examples");
is_deeply([ grep { !-e } @named ], [], 'the examples name paths that it has');

done_testing();
