#!/usr/bin/perl
# nvwal-receivewal takes WAL over RDMA into a DAX device, follows a timeline
# switch, and has every acknowledged byte after its machine loses power.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Lab::Rdma qw(new_primary);
use Nvwal::Wait qw(wait_until);

my ($alpha, $beta) = Nvwal::Lab::guests(qw(alpha beta));
my $primary = new_primary($alpha, wal_keep_size => '256MB');
my $folder = $beta->disk . '/wal';
$beta->output("mkdir $folder && sync");

# Promoting it again makes a timeline switch without a second server.
$primary->append_conf('standby.signal', '');
$primary->restart;

my $replica = $beta->node(name => 'replica');
my $receiver = $beta->start(
	[
		'nvwal-receivewal',
		-d => $primary->connstr . ' application_name=' . $replica->name,
		-D => $folder,
		'--nvwal-path=' . $beta->devdax,
		qw(--nvwal-size=2MB --transport=rdma --status-interval=0 --no-loop)
	]);
$primary->wait_until("state = 'streaming' FROM pg_stat_replication");
$primary->promote;
$primary->make_synchronous($replica);

# More than the ring holds, so the sender must wait for grants.
my $packets = $beta->rdma_packets_received;
$primary->sql("SELECT pg_logical_emit_message(true, 'a', repeat(md5('b'), 5 * 32768))");

# Once the drainer has finished a segment, it sleeps until the next MB is full.
my $switched = $primary->sql('SELECT pg_walfile_name(pg_switch_wal() - 1)');
wait_until("$switched is finished",
	sub { $beta->run([ 'test', '-e', "$folder/$switched" ])->{status} == 0 });
$primary->sql("SELECT pg_logical_emit_message(true, 'a', 'last words')");
is($primary->connection('send')->{transport}, 'rdma', 'the second timeline streams over RDMA');
cmp_ok($beta->rdma_packets_received - $packets, '>', 1000, 'as the kernel confirms');
ok($receiver->is_running, 'on the first connection');

my $end = $primary->row('SELECT f.* FROM pg_stat_replication, pg_walfile_name_offset(flush_lsn) f');
$beta->power_cut;
$beta->boot;
$primary->stop;

my $checksum = "cat 00000002.history \$(ls 00000002????????????????* | sed '/$end->{file_name}/Q')"
  . " | md5sum; head -c $end->{file_offset} $end->{file_name}* | md5sum";
my $acknowledged = $alpha->output('cd ' . $primary->data_dir . "/pg_wal; $checksum");
isnt($beta->output("cd $folder; $checksum"),
	$acknowledged, 'after a power cut, the folder lacks the newest WAL');
like(
	$beta->run([ 'nvwal-receivewal', '--drain', -D => $folder ])->{stderr},
	qr/recovered [1-9]\d* bytes of WAL/,
	'the ring has it');
is($beta->output("cd $folder; $checksum"),
	$acknowledged, "the folder then has the primary's WAL, up to the last acknowledged byte");

done_testing();
