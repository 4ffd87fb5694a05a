# nvwalctl selftest, as far as it needs no lab: lab/007_selftest.pl cuts the power.

use v5.36;
use warnings FATAL => 'all';

use IO::Socket::INET;
use IPC::Run;
use Nvwal::Test::Ctl qw(ctl fingerprint refusal_like);
use Nvwal::Test::Node;
use Nvwal::Test::Sysfs;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $disk = PostgreSQL::Test::Utils::tempdir();
my $shm = $ENV{NVWAL_SHM};
my $port = PostgreSQL::Test::Cluster::get_free_port();
my @medium = ("$shm/medium", '--nvwal-emulate', "--disk=$disk");

sub secret_file ($name, $text)
{
	append_to_file("$disk/$name", $text);
	return "--secret-file=$disk/$name";
}
my $words = 'correct horse battery';
my $secret = secret_file(plain => "$words\n");
my @peer = ('--peer=127.0.0.1', "--port=$port");

# Start nvwalctl selftest, and return once it has said this.
sub start ($said, @options)
{
	my %job = (log => '');

	$job{run} = IPC::Run::start([ qw(nvwalctl selftest), @options ], '&>' => \$job{log});
	hears(\%job, $said);
	return \%job;
}

sub hears ($job, $said)
{
	return wait_until("selftest says $said", sub { $job->{run}->pump_nb; $job->{log} =~ $said });
}

sub start_twin () { return start(qr/waiting on port/, '--listen=127.0.0.1', "--port=$port", $secret); }

my $local = ctl('selftest', @medium);
is("@$local{qw(exit passed medium)}", '0 1 emulated', 'a medium is timed without a twin');
is_deeply([ map { $_->{bytes} } $local->{flushes}->@* ], [ 128, 1024, 8192 ], 'for commits of three sizes');
is( scalar(
		grep { 0 < $_->{least_ns} <= $_->{median_ns} <= $_->{most_ns} }
		map { @$_{qw(staged direct fdatasync)} } $local->{flushes}->@*),
	9,
	'in both modes and on the disk');
is( $local->{insert_mode},
	(grep { $_->{direct}{most_ns} >= $_->{staged}{least_ns} } $local->{flushes}->@*) ? 'staged' : 'direct',
	'direct is recommended only if it won every round');
is_deeply([ glob "$shm/* $disk/nvwal*" ], [], 'nothing is left behind');

my $server = Nvwal::Test::Node->primary('server');
my $ring = $server->ring;
$server->start;
refusal_like(ctl('selftest', $ring, '--nvwal-emulate'), qr/in use by another process/, 'a ring in use is refused');
$server->stop;
append_to_file("$disk/letter", 'Dear reader');
my $before = fingerprint($ring, "$disk/letter");
refusal_like(ctl('selftest', $ring, '--nvwal-emulate'), qr/not blank.*nvwalctl discard/, 'so is a clean one');
refusal_like(ctl('selftest', "$disk/letter"), qr/not a ring/, 'and any other data');
is(fingerprint($ring, "$disk/letter"), $before, 'all untouched');
refusal_like(ctl('selftest', "$shm/medium"), qr/volatile memory/, 'tmpfs is refused, as for a server');
refusal_like(ctl('selftest', @medium, "--disk=$shm"), qr/not on a disk.*--disk/, 'and so is a disk that is none');

command_fails_like([ qw(nvwalctl selftest), @$_[ 1 .. $#$_ ] ], qr/$_->[0]/, $_->[0])
  for [ 'power-cut needs --peer', @medium, '--power-cut' ],
  [ 'peer needs --secret-file', @medium, @peer ],
  [ 'cannot be used with --listen', '--listen=127.0.0.1', $secret, '--power-cut' ],
  [ 'invalid traffic class', @medium, @peer, $secret, '--rdma-traffic-class=256' ],
  [ 'fewer than 16 characters', @medium, @peer, secret_file(short => "short\n") ],
  [ 'not plain text', @medium, @peer, secret_file(utf16 => "\xff\xfe" . $words =~ s/(.)/$1\0/gr) ],
  [ 'Connection refused', @medium, @peer, $secret ];

my $twin = start_twin();
refusal_like(
	ctl('selftest', @medium, @peer, secret_file(other => "another $words")),
	qr/not have the same secret/,
	'a twin serves only those who have its secret');
print { IO::Socket::INET->new("127.0.0.1:$port") } 'GET / HTTP/1.0' x 9;
ok(hears($twin, qr/(?:waiting on port.*){3}/s), 'and goes on waiting');

my $paired = ctl('selftest', @medium, @peer, secret_file(notepad => "\xef\xbb\xbf $words \r\n\r\n"));
my ($tcp, @rdma) = $paired->{round_trips}->@*;
is("$paired->{exit} @$tcp{qw(method result)}", '0 tcp passed', 'a secret may be saved as Windows does');
cmp_ok($tcp->{bytes_verified}, '>', 8 * 2**20, 'TCP is verified round the whole ring');
like("$_->{result}: $_->{reason}", qr/^skipped: could not find an RDMA device/, "$_->{method} is skipped") for @rdma;
ok($twin->{run}->finish, 'the twin ends with the test');

$twin = start_twin();
is(ctl('selftest', @medium, @peer, $secret, '--rdma')->{exit}, 1, 'with --rdma, it fails without RDMA');
$twin->{run}->finish;

$twin = start_twin();
my $victim = start(qr/cut this machine's power now/, @medium, @peer, $secret, '--power-cut');
$victim->{run}->kill_kill;
hears($twin, qr/run the same command/);
refusal_like(ctl('selftest', "$shm/mistyped", @peer, $secret), qr/no trace.*medium"/, 'a mistyped path is no loss');
my $killed = ctl('selftest', @medium, @peer, $secret, '--power-cut');
is("$killed->{exit} $killed->{power_cut}{was_cut}", '1 0', 'a test that was only killed does not pass');
$twin->{run}->finish;
ok(!-e "$shm/medium", 'its file is removed afterwards');

# A machine that falls silent, and then has another boot_id, stands in for one without power.
my $sysfs = Nvwal::Test::Sysfs->new;
my %environment = $sysfs->environment;
local @ENV{ keys %environment } = values %environment;
my @REBOOTED = ('../boot_id' => 'another', '../shutdowns' => 0);

sub fall_silent ()
{
	$twin = start_twin();
	$victim = start(qr/cut this machine's power now/, @medium, @peer, $secret, '--power-cut');
	$victim->{run}->signal('STOP');
	return hears($twin, qr/silent for/);
}

sub verdict ()
{
	my $report = ctl('selftest', @medium, @peer, $secret);
	my $cut = $report->{power_cut};

	return "$report->{exit} not cut" if !$cut->{was_cut};
	return "$report->{exit} $cut->{local_flushes}{bytes_lost}" . ($cut->{unsafe_shutdown} ? ' unsafe' : '');
}

# Exchange a word of the medium.
sub exchange ($offset, $word)
{
	open my $file, '+<:raw', "$shm/medium" or die "open: $!";
	sysseek $file, $offset, 0;
	sysread $file, my $old, 8;
	sysseek $file, $offset, 0;
	syswrite $file, pack 'Q', $word;
	close $file or die "close: $!";
	return unpack 'Q', $old;
}

$sysfs->is('../shutdowns' => 0);
fall_silent();
$victim->{run}->signal('KILL');
$victim->{run}->finish;
$sysfs->is(@REBOOTED);

# The first lane is a ring of 8 MB, which lies after the medium's header of 2 MB.
my $DURABLE = 2 * 2**20 + 12288;
my $DISTRUSTED = 2 * 2**20 + 20480 + 512;
my $end = exchange($DURABLE, 0);
my $whole_loss = verdict();
like($whole_loss, qr/^1 \d{7}$/, 'commits are lost if a server would not find their end');
exchange($DURABLE, $end);
my $place = 4 * 2**20 + ($end - 16384) % (8 * 2**20);
my $word = exchange($place, 0);
is(verdict(), '1 8', 'one wrong word is found');
exchange($place, $word);
rename "$shm/medium", "$shm/unmounted" or die "rename: $!";
is(verdict(), $whole_loss, 'a medium that is missing has lost all');
rename "$shm/unmounted", "$shm/medium" or die "rename: $!";
$sysfs->is(@REBOOTED, '../shutdowns' => 1);
is(verdict(), '1 0 unsafe', 'an unsafe shutdown fails the test');
$sysfs->is(@REBOOTED, '../shutdowns' => undef);
is(verdict(), '1 0', 'so does a count that can no longer be read');
$sysfs->is(@REBOOTED, 'nmem0/nfit/flags' => 'save_fail ');
is(verdict(), '1 0 unsafe', 'and a module that failed to save');
$sysfs->is(@REBOOTED);
is(verdict(), '1 0 unsafe', 'even when a later boot has cleared its flag');
exchange($DISTRUSTED, 0);
is(verdict(), '0 0', 'and with none of these, it passes');
$twin->{run}->finish;

$sysfs->is;
fall_silent();
$victim->{run}->signal('CONT');
$victim->{run}->finish;
$sysfs->is(@REBOOTED);
is(verdict(), '1 not cut', 'a cut after the test has given up does not count');
$twin->{run}->finish;

done_testing();
