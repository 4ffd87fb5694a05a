#!/usr/bin/perl
# A chain of three nodes, switched over once by each method: the primary shuts
# down cleanly, its standby is promoted, the cascading standby follows the new
# timeline, and the old primary joins the end of the chain without pg_rewind.
#
# Each node takes each place, so WAL goes into both larger and smaller rings.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings METHODS);
use Nvwal::Wait qw(wait_until);

my ($host) = Nvwal::Lab::guests('host');

my $primary = new_primary(
	$host,
	name => 'one',
	nvwal_size => '2MB',
	nvwal_insert_mode => 'direct',
	nvwal_transport => 'rdma',
	wal_keep_size => '64MB',
	wal_sender_timeout => 0,
	wal_receiver_timeout => 0,
	wal_retrieve_retry_interval => '200ms');
$primary->sql('CREATE TABLE history (event text)');
my $standby = new_standby($host, $primary, name => 'two', nvwal_size => '3MB');
$standby->start;
my $cascade = new_standby(
	$host, $standby,
	name => 'three',
	nvwal_insert_mode => 'staged');
$cascade->start;

my @events;
my $timeline = 1;

sub record ($event)
{
	push @events, $event;
	return $primary->sql("INSERT INTO history VALUES ('$event')");
}

sub follows ($node, $method, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$node->catch_up_with($primary);
	return is_deeply(
		$node->row(
			'SELECT timeline, rdma_method, array(TABLE history) AS events'
			  . " FROM pg_stat_nvwal, pg_stat_nvwal_connections WHERE direction = 'receive'"),
		{ timeline => $timeline, rdma_method => $method, events => \@events },
		"$method: $name");
}

sub control_data ($node)
{
	return $host->output([ 'pg_controldata', $node->data_dir ]) =~ /^(.*?): +(.*)$/mg;
}

# The standby is asynchronous, and more than its ring behind when the shutdown
# begins.  Only the walsender's last wait can save that WAL.
sub shut_down_primary ($method)
{
	my $receiver = $standby->connection('receive')->{pid};
	$standby->signal(STOP => $receiver);
	$primary->commit_wal(4);
	record("last on timeline $timeline");

	my $stop = $host->start([ qw(pg_ctl stop -m fast -t 3600 -D), $primary->data_dir ]);
	my %control;
	wait_until(
		'the shutdown checkpoint is written',
		sub {
			%control = control_data($primary);
			return $control{'Database cluster state'} eq 'shut down';
		});
	ok($stop->is_running, "$method: a clean shutdown waits for the standby");
	$standby->signal(CONT => $receiver);
	$stop->output;
	is( $standby->sql(
			"SELECT durable > '$control{'Latest checkpoint location'}' FROM pg_stat_nvwal"),
		't', "$method: which then has the shutdown checkpoint");
	return;
}

for my $method (METHODS)
{
	if ($method ne 'standby_persists')
	{
		$_->configure(method_settings($method)) for $primary, $standby, $cascade;
		$_->restart for $standby, $cascade;
	}
	record("first by $method");
	follows($cascade, $method, 'WAL cascades through a standby');

	shut_down_primary($method);
	$standby->promote;
	($primary, $standby, $cascade) = ($standby, $cascade, $primary);
	$timeline++;
	record("first on timeline $timeline");
	follows($standby, $method, 'the cascading standby follows the promotion');

	$primary->commit_wal(3);
	$cascade->follow($standby);
	$cascade->start;
	follows($cascade, $method, 'so does the old primary, which lost nothing');
}

done_testing();
