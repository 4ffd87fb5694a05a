#!/usr/bin/perl
# What is particular to a DAX device in docs/upgrading.md: it cannot be removed, is not
# zeros once discarded, and has a lock in its header, which the last release does not know.

use v5.36;

use Test::More;

use Nvwal::Lab;
use Nvwal::Manual qw(code_blocks);

plan skip_all => "this checkout's history lacks the last release" if !$ENV{NVWAL_RELEASE};

my ($guest) = Nvwal::Lab::emulated_guests('alpha');
my ($old, $new) = map { $guest->node(name => $_) } qw(main new);
my ($hand_over, $take_away) = map { code_blocks('upgrading.md', $_) } 'Handing the device over', 'If the upgrade fails';
my %ring = (nvwal_path => $guest->devdax, nvwal_size => '8MB');

sub type ($script)
{
	return $guest->output($script =~ s{/var/lib/nvwal}{$guest->disk}ger =~ s{/dev/nvwal/main}{$guest->devdax}ger =~ s/1GB/16MB/r =~ s/logfile/$new->logfile/er);
}

sub crash_after ($node, $row)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql("INSERT INTO t VALUES ($row)");
	is($node->stat_nvwal('medium, durable > drained'), 'devdax|t', "row $row is only on the device");
	return $node->stop('immediate');
}

for my $node ($old, $new)
{
	$node->unpack_new_cluster('--wal-segsize=1');
	$node->configure(shared_buffers => '16MB', max_worker_processes => 0)->start;
	$node->sql('CREATE TABLE t (n int)');
	$node->stop;
}
my $release = $guest->node(name => 'main', install => $ENV{NVWAL_RELEASE});

crash_after($release->configure(%ring)->start, 1);
is($old->start->sql('TABLE t'), 1, 'this release recovers what the last one left there');
$old->stop;

type('nvwalctl disable -D /var/lib/nvwal/main');
like(type($hand_over), qr/holds 0 bytes/, 'the device is handed over');
crash_after($new, 2);
is($new->start->sql('TABLE t'), 2, 'and serves the new cluster, with a larger ring');

crash_after($new, 3);
type($take_away =~ s/\Apg_ctl .* stop\n//r);
crash_after($release->configure(%ring)->start, 4);
is($release->start->sql('SELECT sum(n) FROM t'), 5, 'the old cluster has it back, under the last release');
is($new->start->sql('SELECT sum(n) FROM t'), 5, 'and the new one keeps its rows');

done_testing();
