#!/usr/bin/perl
# librpma and plain verbs work together, and the second steps in where the first cannot serve.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Network;
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings reconnect carries_wal);
use Nvwal::Librpma qw(has_librpma);
use Nvwal::Wait qw(wait_until);

plan skip_all => 'LAB_LIBRARY=verbs hides librpma' if $ENV{LAB_LIBRARY};

my ($alpha, $beta) = Nvwal::Lab::emulated_guests(qw(alpha beta));
my $primary = new_primary($alpha, wal_retrieve_retry_interval => '200ms');
my $direct = new_standby($beta, $primary, method_settings('direct_write'))->start;
my $persisting = new_standby($beta, $primary, name => 'other')->start;
my @standbys = ($direct, $persisting);

sub libraries (@nodes)
{
	return join ' ',
	  map { $_->sql("SELECT string_agg(DISTINCT rdma_library, ',') FROM pg_stat_nvwal_connections") } @nodes;
}

sub choose ($name, $value, @nodes)
{
	$_->configure($name => $value)->reload for @nodes;
	$_->wait_until("current_setting('$name') = '$value'") for @nodes;
	return;
}

sub insisting_on_librpma_says ($reason)
{
	choose(nvwal_rdma_library => 'librpma', $direct);
	$primary->sql('SELECT pg_terminate_backend(pid) FROM pg_stat_replication');
	ok(wait_until('the standby says why', sub { $direct->log_content =~ /could not use librpma: .*$reason/ }),
		'to insist on librpma gives the reason');
	return choose(nvwal_rdma_library => 'auto', $direct);
}

my $first = has_librpma() ? 'librpma' : 'verbs';
my @pairs = has_librpma() ? ([qw(verbs librpma)], [qw(verbs verbs)], [qw(librpma verbs)]) : [qw(verbs verbs)];

reconnect($primary, @standbys);
is(libraries($primary, @standbys), "$first $first $first", "$first is the first choice");

for my $ends (@pairs)
{
	my ($sending, $receiving) = @$ends;

	choose(nvwal_rdma_library => $sending, $primary);
	choose(nvwal_rdma_library => $receiving, @standbys);
	reconnect($primary, @standbys);
	is(libraries($primary, @standbys), "$sending $receiving $receiving", "$sending sends to $receiving");
	ok(carries_wal($primary, @standbys), 'by both methods');
}
$persisting->stop;

choose(nvwal_rdma_library => 'auto', $primary, $direct);
SKIP:
{
	skip 'only RoCE has packets that can be told by their class', 3 if !Nvwal::Lab::Network::is_in_software($alpha);
	my @ways = map { Nvwal::Lab::Network->new(from => $_->[0], to => $_->[1]) } [ $alpha, $beta ], [ $beta, $alpha ];

	$_->watch('class_104') for @ways;
	carries_wal($primary, $direct);
	is($ways[0]->passed + $ways[1]->passed, 0, 'packets have no class by default');
	choose(nvwal_rdma_traffic_class => 104, $direct);
	reconnect($primary, $direct);
	is(libraries($primary, $direct), "$first verbs", 'a traffic class takes plain verbs');
	carries_wal($primary, $direct);
	is(scalar(grep { $_->passed > 20 } @ways), 2, "and the standby's marks the packets of both ends");
	choose(nvwal_rdma_traffic_class => 0, $direct);
}

if (!has_librpma())
{
	insisting_on_librpma_says(qr/nvwal was built without it/);
	done_testing();
	exit;
}

# The dynamic linker finds these before the real library.  The second stands in for
# version 1.3 on an adapter without extended queue pairs: its call for one fails.
my %stand_ins = (
	'cannot be loaded' => 'rm -f librpma.so.0; touch librpma.so.0',
	'can make no queue pair' =>
	  q{perl -0777 -pe 's/rdma_create_qp_ex\0/rdma_disconnect\0\0\0/ or die' /usr/lib/*/librpma.so.0 >librpma.so.0});
my %reasons = ('cannot be loaded' => qr/file too short/, 'can make no queue pair' => qr/rdma_create_qp/);
for my $fault (sort keys %stand_ins)
{
	for my $node ($direct, $primary)
	{
		my $folder = $node->host->disk;

		$node->host->output("cd $folder; $stand_ins{$fault}");
		$node->stop;
		$node->start('env', "LD_LIBRARY_PATH=$folder");
	}
	reconnect($primary, $direct);
	is(libraries($primary, $direct), 'verbs verbs', "where librpma $fault, verbs are used");
	insisting_on_librpma_says($reasons{$fault});
}

done_testing();
