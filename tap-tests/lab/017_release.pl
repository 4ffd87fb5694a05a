#!/usr/bin/perl
# Both libraries work with the last release, at either end and by both methods.  And a
# ring that it left on memory that is now refused can be drained.

use v5.36;

use JSON::PP qw(decode_json);
use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(METHODS method_settings reconnect carries_wal);
use Nvwal::Librpma qw(has_librpma);

plan skip_all => 'the last release needs librpma' if $ENV{LAB_LIBRARY} || !has_librpma();
plan skip_all => "this checkout's history lacks the last release" if !$ENV{NVWAL_RELEASE};

my ($alpha, $beta) = Nvwal::Lab::emulated_guests(qw(alpha beta));

# The functions of Nvwal::Lab::Rdma write settings that the release does not know.
sub new_pair ($name, $sender, $receiver)
{
	my $primary = $alpha->node(name => $name, install => $sender);

	$primary->unpack_new_cluster('--wal-segsize=1');
	$primary->offer_rdma;
	$primary->configure(shared_buffers => '16MB', wal_keep_size => '64MB', wal_retrieve_retry_interval => '200ms')->start;
	my @standbys = map { $beta->node(name => "${name}_$_", install => $receiver) } METHODS;
	while (my ($i, $standby) = each @standbys)
	{
		$standby->basebackup($primary, $standby->ring_options, qw(--nvwal-size=2MB --nvwal-transport=rdma));
		$standby->configure(method_settings((METHODS)[$i]))->start;
	}
	return $primary, @standbys;
}

for my $old ('sender', 'receiver')
{
	my ($primary, @standbys) = new_pair($old, map { $_ eq $old ? $ENV{NVWAL_RELEASE} : undef } 'sender', 'receiver');
	my @new = $old eq 'sender' ? @standbys : $primary;

	is(($old eq 'sender' ? $primary : $standbys[0])->sql("SELECT current_setting('nvwal_rdma_library', true)"),
		'', "the $old is the release");
	for my $library (qw(librpma verbs))
	{
		$_->configure(nvwal_rdma_library => $library)->reload for @new;
		$_->wait_until("current_setting('nvwal_rdma_library') = '$library'") for @new;
		reconnect($primary, @standbys);
		is_deeply([ map { $_->connection('receive')->{rdma_method} } @standbys ], [METHODS], 'both methods are in use');
		is($new[0]->sql('SELECT DISTINCT rdma_library FROM pg_stat_nvwal_connections'), $library, "through $library");
		ok(carries_wal($primary, @standbys), 'and carry WAL');
	}
	$_->stop('immediate') for @standbys, $primary;
}

$alpha->power_cut;
$alpha->disarm;
$alpha->boot;
my $old = $alpha->node(install => $ENV{NVWAL_RELEASE});
$old->unpack_new_cluster('--wal-segsize=1');
$old->configure(nvwal_path => $old->ring, nvwal_size => '8MB', shared_buffers => '16MB', max_worker_processes => 0)->start;
is($old->stat_nvwal('medium'), 'devdax', 'the release takes a module that is not armed');
$old->sql('CREATE TABLE t AS SELECT 1');
$alpha->power_cut;
$alpha->boot;
cmp_ok(decode_json($alpha->output([ qw(nvwalctl drain --json -D), $old->data_dir ]))->{bytes},
	'>', 0, 'what it left there can be drained');
$old->configure(nvwal_path => '')->start;
is($old->sql('SELECT count(*) FROM t'), 1, 'whole');

done_testing();
