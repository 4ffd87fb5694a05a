# While no commit waits for a memory ring's synchronous standby, its walsender naps.
# Here a nap has no time-out, so only a commit that waits can end it.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Faults qw(start_with_faults);
use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

# Without fsync, commits follow each other closely enough for a nap on any disk.
my $primary = Nvwal::Test::Node->primary('primary', Nvwal::Test::Node::memory(), nvwal_size => '16MB',
	synchronous_commit => 'local', fsync => 'off', autovacuum => 'off');
my $faults = start_with_faults($primary);
$primary->sql('CREATE TABLE t (n int)');
my $standby = Nvwal::Test::Node->standby('standby', $primary, Nvwal::Test::Node::memory());
$standby->start;
$primary->make_synchronous($standby);

my $BURST = "INSERT INTO t VALUES (1);\n" x 200;

sub sent () { return $primary->sql('SELECT sent_lsn FROM pg_stat_replication'); }

sub holds_back_a_burst ()
{
	my $before = sent();

	$primary->sql($BURST);
	return sent() eq $before;
}

$faults->on('endless_nap');
for my $level (qw(remote_write on remote_apply))
{
	Nvwal::Wait::wait_until('the walsender naps through commits at local', \&holds_back_a_burst);
	my (undef, undef, $complaint) = $primary->psql('postgres',
		"SET synchronous_commit = $level; INSERT INTO t VALUES (2)", timeout => $PostgreSQL::Test::Utils::timeout_default);
	is($complaint, '', "a commit at $level ends the nap");
}

done_testing();
