#!/usr/bin/perl
# A primary on a memory ring with a standby on an NVDIMM, and then the reverse.
# Only the node on the memory ring pings, so each direction is tried alone.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary new_standby method_settings MEMORY);
use Nvwal::Lab::Reboots qw(FORGETFUL);
use Nvwal::Wait qw(wait_until);

my ($alpha, $beta, $gamma) = Nvwal::Lab::emulated_guests(qw(alpha beta gamma));
my $memory = new_primary($alpha, MEMORY, FORGETFUL, nvwal_transport => 'rdma');
$memory->sql('CREATE TABLE small (n int)');
my $pmem = new_standby($beta, $memory, method_settings('direct_write'));
$pmem->start;
$memory->make_synchronous($pmem);
is_deeply([ map { $_->stat_nvwal('medium') } $memory, $pmem ], [qw(memory devdax)], 'the rings are of two kinds');

# Two seconds are three times the silence after which a peer is lost.  A guest that
# the host neglects may be as silent, hence the further tries.
sub stays_exposed_ok ($primary, $name)
{
	my $marker = sub { $alpha->output([ 'sh', '-c', 'stat -c %y "$0" && cat "$0"', $memory->marker ]) };
	my $stays = sub {
		$primary->sql('INSERT INTO small VALUES (0)');
		my $before = $marker->();
		sleep 2;
		return $before =~ /^EXPOSED: yes$/m && $marker->() eq $before;
	};
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok(wait_until($name, $stays), $name);
}

stays_exposed_ok($memory, 'an idle primary stays exposed, since its pings are answered');

my $receiver = $pmem->connection('receive')->{pid};
$pmem->signal(STOP => $receiver);
is($memory->start_sql("SET synchronous_commit = 'on'; INSERT INTO small VALUES (0)")->result->{status},
	0, 'the adapter of a standby on pmem confirms a commit at "on" by itself');
$pmem->signal(CONT => $receiver);

my $pair = Nvwal::Lab::Reboots->new(primary => $memory, standby => $pmem, clients => $gamma, method => 'direct_write');
$pair->pmem_standby_survives_both;

$pmem->make_synchronous($memory);
$pair->{method} = 'standby_persists';
stays_exposed_ok($pmem, 'an idle standby stays exposed, since its pings are answered');
$pair->pmem_primary_survives_both;

$memory->configure(method_settings('direct_write'))->restart;
$pair->{method} = 'direct_write';
$pair->standby_reboots;

done_testing();
