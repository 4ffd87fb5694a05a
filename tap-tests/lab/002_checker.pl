#!/usr/bin/perl
# The comparison of acknowledged commits, which the demos and the other tests
# rely on, finds exactly what is missing.  It needs no guests.

use v5.36;

use Test::More;

use Nvwal::Lab::Local;

my $clients = Nvwal::Lab::Local->new('clients');
my $node = Nvwal::Lab::Local->new('server')->node;
$node->initdb;
$node->start;

my $load = $node->start_load(from => $clients);
$node->wait_until('count(*) = 4 FROM commits_1 WHERE number = 10');
$node->host->power_cut;
is($clients->run([ 'pg_isready', '-d', $node->connstr ])->{status},
	2, "a local host's power cut ends its server");
$node->host->boot;
$node->start;
is_deeply([ $load->lost_by($node) ], [], 'nothing is lost in a crash');

my ($newest) = reverse $load->acknowledged;
$node->sql(<<"END");
DELETE FROM commits_1 WHERE client || '|' || number IN ('0|1', '$newest');
UPDATE commits_1 SET payload = reverse(payload) WHERE client = 1 AND number = 5;
END
is_deeply(
	[ sort { $a cmp $b } $load->lost_by($node) ],
	[ sort { $a cmp $b } '0|1', '1|5', $newest ],
	'the first commit, the last and a damaged one are each missed');

$load = $node->start_load(from => $clients, mixed => 1);
$node->wait_until('count(*) = 4 FROM commits_2 WHERE number = 11');
$node->restart;
is($load->faults($node), '', 'a mixed load has no faults of its own');
$node->sql(<<'END');
DELETE FROM commits_2 WHERE client = 0 AND number = 1;
UPDATE commits_2 SET payload = reverse(payload) WHERE client = 1 AND number = 2;
INSERT INTO commits_2 VALUES (2, 5, 0, ''), (3, 999999999, 0, '');
END
is($load->faults($node), <<'END', 'and each kind of fault in it is found');
1 aborted transactions are there
1 acknowledged commits are lost
1 rows are damaged
1 rows were never sent
3 transactions are there in part
END

$load = $node->start_load(from => $clients, clients => 1);
$node->configure(synchronous_standby_names => 'absent');
$node->reload;
my $waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
$node->wait_until("true $waiting");
my $cancelled =
  $node->row("SELECT query_start, pg_cancel_backend(pid) $waiting");
$node->wait_until("query_start > '$cancelled->{query_start}' $waiting");
$node->host->power_cut;
ok(!eval { $load->acknowledged }, 'a cancelled wait is no acknowledgement');
like($@, qr/wait for the standby was cancelled/, 'and the error says so');

done_testing();
