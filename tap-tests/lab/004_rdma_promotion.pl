#!/usr/bin/perl
# A standby is promoted while its primary is alive and writing.  The old primary
# gets no further acknowledgement, and a cascading standby follows the new
# timeline over RDMA.

use strict;
use warnings;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Load;
use Nvwal::Lab::Rdma qw(new_primary new_standby);

my ($alpha, $beta, $gamma) = Nvwal::Lab::guests(qw(alpha beta gamma));

my $primary = new_primary($alpha);
my $standby = new_standby($beta, $primary);
$standby->start;
my $cascade = new_standby($gamma, $standby);
$cascade->start;
$primary->make_synchronous($standby);

my $load = Nvwal::Lab::Load->start(node => $primary, from => $gamma);
$load->wait_for_commits(200);
is($_->ring->{transport}, 'rdma', $_->name . ' streams over RDMA')
  for $standby, $cascade;

$standby->promote;

# With no walsender left, nothing can release the commits that are waiting.
my $late = $primary->start_sql('CREATE TABLE after_promotion ()');
$primary->wait_for('SELECT count(*) = 0 FROM pg_stat_replication');
$primary->wait_for('SELECT count(*) = ' . ($load->clients + 1)
	  . " FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
ok($late->is_running, 'the old primary cannot complete a commit');

$alpha->power_cut;
is_deeply([ $load->lost_by($standby) ],
	[], 'all that the old primary ever acknowledged is on the new one');

$standby->sql('CREATE TABLE on_timeline_2 AS SELECT 42 AS answer');
$cascade->catch_up_with($standby);
is($cascade->sql('TABLE on_timeline_2'), 42, 'the cascading standby follows');
is_deeply(
	[ @{ $cascade->ring }{qw(timeline transport)} ],
	[ 2, 'rdma' ],
	'on the new timeline, over RDMA');
is_deeply([ $load->lost_by($cascade) ], [], 'and has lost nothing either');

done_testing();
