#!/usr/bin/perl
# Only whoever has this offer's secret gets an RDMA connection or a memory key,
# and nobody else keeps them from it.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby);
use Nvwal::Wait qw(wait_until);

my ($alpha) = Nvwal::Lab::guests('alpha');
my $primary = new_primary($alpha, log_replication_commands => 'on', log_min_messages => 'debug2');
my $connstr = $primary->connstr . ' replication=true';
my $visitor = $alpha->program("$ENV{NVWAL_TEST_PROGRAMS}/visitor");
my @secrets;

sub replication_commands (@commands)
{
	return $alpha->start([ qw(psql -XAtq -d), $connstr, map { (-c => $_) } @commands ]);
}

# Each step is a name, and what it must print unless that is of no interest.
sub visit ($name, @steps)
{
	my @printed = split /\n/,
	  $alpha->output([ $visitor, $connstr, map { s/:.*//r } @steps ]);
	push @secrets, map { /^offer: (.*)/ } @printed;
	return is_deeply([ map { s/^(offer|accept): .*/$1/r } @printed ], \@steps, $name);
}

sub listeners
{
	return scalar(() = $alpha->output('rdma resource show cm_id') =~ /LISTEN/g);
}

# These take longer than an offer lasts, beside the others.
replication_commands('NVWAL_RDMA_OFFER 2', '\! sleep 600');
my $late = replication_commands('NVWAL_RDMA_OFFER 2', '\! sleep 31', 'NVWAL_RDMA_ACCEPT');
wait_until('both offers hold a port', sub { listeners() == 2 });

visit('a connection without the secret is rejected, and the standby gets in',
	'offer', 'accept', 'no_secret: rejected', 'standby: connected', 'result: accepted');
like(
	$primary->log_content,
	qr/dropped 1 RDMA connection that did not prove the secret/,
	'the log says so');

visit(
	'a secret is good once, and for one offer', 'offer',
	'accept', 'standby: connected',
	'result: accepted', 'standby: rejected',
	'offer', 'accept',
	'earlier_secret: rejected', 'standby: connected',
	'result: accepted');

visit(
	'a copied request that stays silent is dropped, and gets no second turn',
	'offer', 'accept',
	'silent_copy: dropped', 'silent_copy: rejected',
	'standby: connected', 'result: accepted');

visit(
	'the standby gets in while a silent copy is connected', 'offer',
	'accept', 'lingering_copy: connected',
	'standby: connected', 'result: accepted');

visit(
	'a copied request cannot have WAL sent to memory of its own', 'offer',
	'accept', 'copy_with_key: dropped',
	'standby: connected', 'result: accepted');

visit('a status update over TCP ends an RDMA stream',
	'offer', 'accept', 'standby: connected', 'result: accepted',
	'status_over_tcp: received a status update over TCP on a stream that uses RDMA');

visit('a sender without the secret gets no memory key',
	'offer', 'false_sender: RDMA peer does not know the secret');

my $old = replication_commands('NVWAL_RDMA_OFFER 1', 'NVWAL_RDMA_ACCEPT direct_write')->result;
like($old->{stdout}, qr/^1\|/, 'a standby of version 1 is offered version 1');
like($old->{stderr}, qr/no option "direct_write" in version 1/, 'which has no direct write');
$old = replication_commands('NVWAL_RDMA_OFFER 2', 'NVWAL_RDMA_ACCEPT direct_write memory')->result;
like($old->{stdout}, qr/^2\|/, 'one of version 2 is offered version 2');
like($old->{stderr}, qr/no option "direct_write memory" in version 2/, 'which knows no memory ring');
like(replication_commands('NVWAL_RDMA_OFFER 99')->output,
	qr/^3\|/, 'a later one is offered version 3');

my $standby = new_standby($alpha, $primary, name => 'standby');
$standby->start;
$standby->wait_until("transport = 'rdma' FROM pg_stat_nvwal_connections");
$standby->stop;

like($late->result->{stderr}, qr/RDMA offer has expired/, 'an offer expires');
$primary->wait_until('count(*) = 0 FROM pg_stat_replication');
ok( wait_until('the ports are free', sub { listeners() == 0 }),
	'and a standby that falls silent after one does not keep its port');

my %distinct = map { $_ => 1 } grep { /^[0-9a-f]{64}$/ } @secrets;
is(scalar keys %distinct, 8, 'each offer has its own 32-byte secret');
my $log = $primary->log_content;
like($log, qr/replication command: NVWAL_RDMA_OFFER/, 'the log has the commands');
is_deeply([ grep { $log =~ /$_/i } @secrets ], [], 'and none of the secrets');

unlike($_->log_content, qr/[0-9a-f]{64}/i, "nor has ${\$_->name}'s log a real standby's secret")
  for $primary, $standby;

done_testing();
