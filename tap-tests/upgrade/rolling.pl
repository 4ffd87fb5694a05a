# "A new release of nvwal" in docs/upgrading.md, as it is printed: a synchronous pair
# goes from the last release to this one and back, under load, and loses no commit.

use v5.36;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use File::Compare qw(compare);
use JSON::PP qw(decode_json);
use Nvwal::Lab::Local;
use Nvwal::Manual qw(code_blocks);
use Nvwal::Test::Operator;
use Nvwal::Wait qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => "this checkout's history lacks the last release" if !$ENV{NVWAL_RELEASE};

my ($show_version) = code_blocks('upgrading.md', 'A new release of nvwal');
my ($upgrade, $is_synchronous, $stop_primary, $promote, $rejoin) = code_blocks('upgrading.md', 'Upgrading a pair');
my ($go_back) = code_blocks('upgrading.md', 'Going back');
my $clients = Nvwal::Lab::Local->new('clients');
my ($alpha, $beta) = map { Nvwal::Test::Operator->new($_, 'old') } qw(alpha beta);
my @loads;

sub after_a_crash ($script) { return $script =~ s/\Apg_ctl .* stop\n//r; }
sub release_of ($node) { return $node->type($show_version) =~ s/^\d+\.\d+$/new/r || 'old'; }

sub repeat_until_true ($node, $script)
{
	return wait_until("this prints t: $script", sub { $node->type($script) eq 't' });
}

sub keeps_committing ($primary)
{
	my $load = $loads[-1];

	repeat_until_true($primary, $is_synchronous);
	return $load->wait_for_commits($load->held_by($primary) + 200);
}

sub start_load ($primary)
{
	push @loads, $primary->start_load(from => $clients, clients => 2);
	return keeps_committing($primary);
}

# The loads must have ended, with their primary's stop or crash.
sub nothing_is_lost ($primary, $standby, $when)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$standby->catch_up_with($primary);
	for my $node ($primary, $standby)
	{
		is_deeply([ map { $_->lost_by($node) } @loads ], [], "$when, ${\$node->name} has every acknowledged commit");
	}
	return;
}

sub crash ($node)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->crash;
	my $status = decode_json($node->try_typing('nvwalctl status --json -D /var/lib/nvwal/main')->{stdout});
	return cmp_ok($status->{ring}{undrained_bytes}, '>', 0, $node->name . ' crashes with WAL that is only in its ring');
}

sub build_standby ($node, $primary)
{
	$node->basebackup($primary, $node->ring_options, qw(--nvwal-size=4MB --no-sync));
	return $node->start;
}

sub old_release_refuses ($node, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like($node->try_typing("$ENV{NVWAL_RELEASE}/bin/pg_ctl -D /var/lib/nvwal/main start 2>&1")->{stdout},
		$pattern, $name);
}

$alpha->create(wal_keep_size => '64MB', wal_retrieve_retry_interval => '100ms')->start;
$alpha->sql('CREATE ROLE replicator LOGIN REPLICATION');
$alpha->configure(synchronous_standby_names => 'ANY 1 (alpha, beta)')->reload;
build_standby($beta, $alpha);
is(release_of($_), 'old', $_->name . ' runs the last release') for $alpha, $beta;

note 'Upgrading a pair';
start_load($alpha);
$beta->type($upgrade);
keeps_committing($alpha);
is(release_of($alpha) . ' ' . release_of($beta), 'old new', 'the new release confirms the commits of the old');

my ($checkpoint) = $alpha->type($stop_primary) =~ /location: *(\S+)/;
repeat_until_true($beta, $promote =~ s{'0/\w+'}{'$checkpoint'}r);
like($alpha->type($rejoin), qr/No rewind is needed/, 'the old primary rejoins as it is');
is(release_of($_), 'new', $_->name . ' runs this release') for $alpha, $beta;
nothing_is_lost($beta, $alpha, 'after the upgrade');

note 'Going back: a standby that this release has built, and then a primary that has crashed';
$alpha->type('pg_ctl -D /var/lib/nvwal/main stop && rm -r /var/lib/nvwal/main');
build_standby($alpha, $beta);
start_load($beta);
$alpha->type($go_back);
keeps_committing($beta);
is(release_of($alpha) . ' ' . release_of($beta), 'old new', 'the old release confirms the commits of the new');

my %every_setting = split /[|\n]/, $beta->sql(
	"SELECT name, current_setting(name) FROM pg_settings WHERE name LIKE 'nvwal%' AND context <> 'internal'"), -1;
crash($beta);
old_release_refuses($beta, qr/has a format that this release does not know/, "the old release refuses this one's marker");
$beta->configure(%every_setting);
old_release_refuses($beta, qr/unrecognized configuration parameter/, 'and its settings');
$beta->type(after_a_crash($go_back));
is(release_of($beta), 'old', 'but starts once the ring is drained, and they are removed');
nothing_is_lost($beta, $alpha, 'after going back');

note 'If the old server has crashed';
start_load($beta);
crash($_) for $alpha, $beta;
for my $node ($beta, $alpha)
{
	my $offset = -s $node->logfile;

	like(slurp_file($node->marker), qr/\ANVWAL MARKER 1\n/, 'the old release has left its marker');
	$node->type(after_a_crash($upgrade));
	is(release_of($node), 'new', $node->name . ' starts with this release');
	like(slurp_file($node->logfile, $offset), qr/drained WAL from .* out of the ring/, 'which drains the ring');
}
nothing_is_lost($beta, $alpha, 'after both have crashed');

note 'nvwal-receivewal is the only synchronous replica, and is killed before its upgrade';
my $folder = $alpha->host->disk . '/wal';
my @receive = (
	-d => $beta->connstr . ' application_name=alpha',
	-D => $folder,
	$alpha->ring_options, qw(--nvwal-size=4MB --status-interval=0));

$alpha->type("pg_ctl -D /var/lib/nvwal/main stop && rm -r /var/lib/nvwal/main && mkdir $folder");
$alpha->host->start([ "$ENV{NVWAL_RELEASE}/bin/nvwal-receivewal", @receive ]);
start_load($beta);
$alpha->crash;
ok(-e "$folder/nvwal_marker", "the old release's folder needs its ring");
$alpha->host->start([ 'nvwal-receivewal', @receive ]);
keeps_committing($beta);
$beta->sql('SELECT pg_switch_wal()');
my $segment = wait_until('a segment is finished', sub { (glob "$folder/" . '[0-9A-F]' x 24)[0] });
is(compare($segment, $beta->data_dir . '/pg_wal/' . basename($segment)), 0, 'this release finishes its segment');

done_testing();
