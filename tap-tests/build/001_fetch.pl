# Where fetch-postgres gets the source, and what it says when it cannot.  Debian is
# a stand-in for apt-get, and upstream's site a server on loopback.

use v5.36;

use Digest::SHA qw(sha256_hex);
use IO::Socket::INET;
use Nvwal::Test::System;
use POSIX ();
use Test::More;

my $PINNED = "release 18.6\n";
my $FILE = 'v18.6/postgresql-18.6.tar.bz2';

sub answer ($status, $body, $length = length $body)
{
	return "HTTP/1.0 $status\r\nContent-Length: $length\r\n\r\n$body";
}

my %answers = (
	"/good/$FILE" => answer('200 OK', $PINNED),
	"/moved/$FILE" => "HTTP/1.0 302 Found\r\nLocation: /good/$FILE\r\n\r\n",
	"/altered/$FILE" => answer('200 OK', "release 6.66\n"),
	"/truncated/$FILE" => answer('200 OK', substr($PINNED, 0, 5), length $PINNED));

my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5) or die "could not listen: $!";
my $site = 'http://127.0.0.1:' . $listener->sockport;
my $server = fork() // die "could not fork: $!";
if ($server == 0)
{
	while (my $client = $listener->accept)
	{
		local $/ = "\r\n\r\n";
		my (undef, $path) = split ' ', <$client>;
		print $client $answers{$path} // answer('404 Not Found', 'no such file');
	}
	POSIX::_exit(1);
}
END { kill 'KILL', $server if $server; }

# Each suite is a file with its release.  One without a file is not on the mirror.
my $APT_GET = <<'END';
[ "$1" != indextargets ] || exec cat ~/mirror
read -r _ _ _ suite _ <sources.list
[ -e ~/$suite ] || { echo "W: noise"$'\n'"E: The repository '$suite' does not have a Release file." >&2; exit 100; }
read -r release content <~/$suite
file=postgresql-18_$release.orig.tar.bz2
case $* in
*update) ;;
*) [ "${release%.*}" = 18 ] || { echo 'E: Unable to find a source package for postgresql-18' >&2; exit 100; } ;;&
*--print-uris*) echo "'file:/$file' $file 13 SHA256:0" ;;
*--download-only*) echo "${content:-release $release}" >"$file" ;;
esac
END

sub without_apt (@programs)
{
	return Nvwal::Test::System->new(@programs)
	  ->put('core/postgres.pin', "PG_VERSION=18.6\nPG_SHA256=" . sha256_hex($PINNED) . "\n");
}

sub with_apt (%suites)
{
	my $system = without_apt('curl')->stand_in('apt-get', $APT_GET)->put(mirror => "stable file:/mirror\n");
	$system->put($_, "$suites{$_}\n") for keys %suites;
	return $system;
}

sub fetch ($system, $folder, %environment)
{
	return $system->run(
		'fetch-postgres', [ $system->path('build/source') ],
		PG_SITE => $folder && "$site/$folder",
		%environment);
}

sub gets ($name, $system, $folder, $content, $says, %environment)
{
	my ($status, $output) = fetch($system, $folder, %environment);
	return subtest $name => sub {
		is($status, 0, 'it succeeds');
		is(scalar $system->content('build/source'), $content, 'with the right file');
		like($output, $says, 'and says from where');
		done_testing();
	};
}

sub fails ($name, $system, $folder, $says, %environment)
{
	my ($status, $output) = fetch($system, $folder, %environment);
	return subtest $name => sub {
		is($status, 1, 'it fails');
		like($output, qr/$says.*make PG_TARBALL=FILE/s, 'with the reason and the next step');
		is_deeply([ map { glob $system->path("$_/*") } qw(build tmp) ], [], 'and leaves no file');
		done_testing();
	};
}

my $quiet = qr/\AFetching PostgreSQL 18.6\n\z/;
my $from_site = qr{trying \Q$site\E/\w+/$FILE\n\z};

gets('unstable has the release', with_apt(sid => '18.6'), 'good', $PINNED, $quiet);
gets('only testing still has it', with_apt(sid => '18.7', testing => '18.6'), 'good', $PINNED, $quiet);

my %troubles = (
	'no apt' => [ sub { without_apt('curl') }, qr/Debian: this system has no apt/ ],
	'a broken apt' => [
		sub { with_apt()->stand_in('apt-get', 'echo "E: Malformed entry 1" >&2; exit 100') },
		qr/Debian: E: Malformed entry 1/
	],
	'no mirror' => [ sub { with_apt()->put(mirror => '') }, qr/Debian: .*apt knows no Debian mirror/ ],
	"Ubuntu's mirror" => [ \&with_apt, qr/Debian sid: E: .*Release file.*Debian testing: E: .*Release file/s ],
	'Debian has moved to 19' =>
	  [ sub { with_apt(sid => '19.1', testing => '19.0') }, qr/Debian sid: E: Unable to find a source package/ ],
	'Debian has an older release' => [ sub { with_apt(sid => '18.5') }, qr/Debian sid: it has 18\.5/ ],
	"Debian's file differs" => [ sub { with_apt(sid => '18.6 altered') }, qr/Debian sid: the file's SHA-256 differs/ ]);
for my $name (sort keys %troubles)
{
	my ($make, $reason) = @{ $troubles{$name} };
	gets("$name: the site serves", $make->(), 'good', $PINNED, $from_site);
	fails("$name, and no file at the site", $make->(), 'empty', qr{$reason.*/empty/$FILE: curl: .*404}s);
}

gets('a redirection', without_apt('curl'), 'moved', $PINNED, $from_site);
fails('a wrong checksum', without_apt('curl'), 'altered', qr/$FILE: the file's SHA-256 differs/);
fails('a truncated file', without_apt('curl'), 'truncated', qr/$FILE: curl: \(18\)/);
fails('no curl', without_apt(), 'good', qr/$FILE: curl is not installed/);
fails('no site', without_apt('curl'), '', qr/not asked, since PG_SITE is empty/);

gets('the pinned release comes before a later one', with_apt(sid => '18.10'), 'good', $PINNED, $from_site);
gets('which is the last resort', with_apt(sid => '18.10'), 'altered', "release 18.10\n",
	qr/SHA-256 differs.*notice: building 18\.10 from Debian sid/s);

my $system = without_apt()->put('a copy' => $PINNED)->put(other => 'other');
fails('a wrong PG_TARBALL', $system, 'good', qr/is not PostgreSQL 18\.6/, PG_TARBALL => $system->path('other'));
gets('PG_TARBALL', $system, 'altered', $PINNED, $quiet, PG_TARBALL => $system->path('a copy'));

done_testing();
