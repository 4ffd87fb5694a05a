# nvwal-basebackup fails on a source that its standby could not follow.

use v5.36;
use warnings FATAL => 'all';

use IO::Socket::UNIX;
use POSIX qw(_exit);
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir_short();
my $listener = IO::Socket::UNIX->new(Local => "$scratch/.s.PGSQL.5432", Listen => 1)
  or die "could not listen: $!";

sub message ($type, $body)
{
	return $type . pack('N', 4 + length $body) . $body;
}

# Just enough of an old server to let one client log in.
my $server = fork // die "could not fork: $!";
if ($server == 0)
{
	my $client = $listener->accept;

	sysread $client, my $ignored, 4096;
	syswrite $client, join '', message(R => pack 'N', 0),
	  message(S => "server_version\00010.23\0"), message(S => "integer_datetimes\0on\0"),
	  message(Z => 'I');
	sysread $client, $ignored, 4096;
	_exit(0);
}

command_fails_like(
	[
		'nvwal-basebackup', -d => "host=$scratch port=5432",
		-D => "$scratch/data", "--nvwal-path=$scratch/ring"
	],
	qr/source server is PostgreSQL 10\.23, but nvwal is PostgreSQL 18.*Upgrade/s,
	'another major version is refused');
ok(!-e "$scratch/data" && !-e "$scratch/ring", 'before anything is made');
kill TERM => $server;
waitpid $server, 0;

done_testing();
