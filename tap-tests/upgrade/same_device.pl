# "A new cluster on the same device" in docs/upgrading.md, as it is printed: by
# pg_upgrade and from a dump, with the way back from each stage.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Manual qw(code_blocks);
use Nvwal::Test::Operator;
use PostgreSQL::Test::Utils;
use Test::More;

my ($by_pg_upgrade, $from_dump, $hand_over, $take_away, $give_back) = map { code_blocks('upgrading.md', $_) }
  'Filling it with pg_upgrade', 'Filling it from a dump', 'Handing the device over', 'If the upgrade fails';
my $old = Nvwal::Test::Operator->new('host');
my $new = $old->beside('new');

sub rows_of ($node) { return $node->sql("SELECT string_agg(note, ', ' ORDER BY n) FROM t"); }

# Commits a row that is only in the ring, and crashes.
sub crash_after ($node, $note)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql("INSERT INTO t (note) VALUES ('$note')");
	is($node->stat_nvwal('path, durable > drained'), $node->ring . '|t', "\"$note\" is only on the device");
	return $node->crash;
}

sub is_refused ($script, $pattern, $name)
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $result = $old->try_typing($script);

	return like($result->{status} ? $result->{stdout} . $result->{stderr} : 'it went on', $pattern, $name);
}

my $initdb_on_device = 'initdb -D /var/lib/nvwal/new --nvwal-path=/dev/nvwal/main --nvwal-size=4MB --nvwal-emulate';

$old->create->start;
$old->sql('CREATE TABLE t (n serial, note text)');

note 'The device is not to be had before the old cluster has given it up';
is_refused($initdb_on_device, qr/is in use/, 'while that runs');
crash_after($old, 'old');
is_refused($initdb_on_device, qr/was not shut down cleanly/, 'after it has crashed');
$old->start->stop;
is_refused($initdb_on_device, qr/belongs to another cluster/, 'after it has stopped');
$old->start;

note 'pg_upgrade fails late, as it copies the files';
my $file = $old->data_dir . '/' . $old->sql("SELECT pg_relation_filepath('t')");
is_refused($by_pg_upgrade =~ s/^(?=nvwalctl disable)/chmod 0 $file\n/mr, qr/error while copying relation/, 'it does');
chmod 0600, $file or die "could not change the mode of $file: $!";
$old->type($give_back);
is(rows_of($old), 'old', 'the old cluster is back');
crash_after($old, 'after the failure');
$old->start;

note 'pg_upgrade succeeds';
$old->type("rm -r /var/lib/nvwal/new\n$by_pg_upgrade");
like($old->type($hand_over), qr/holds 0 bytes of undrained WAL/, 'the ring that is discarded is empty');
crash_after($new, 'new');
is($old->start->stat_nvwal('count(*)'), 0, 'the old cluster, started by accident, leaves the device alone');
$old->stop;
is(rows_of($new->start), 'old, after the failure, new', 'the new cluster has all rows');

note 'It crashes, and is given up';
crash_after($new, 'last');
$old->type($take_away =~ s/\Apg_ctl .* stop\n//r . $give_back);
crash_after($old, 'back');
is(rows_of($new->start), 'old, after the failure, new, last', 'it keeps what was committed there');
$new->stop;
is(rows_of($old->start), 'old, after the failure, back', 'the old cluster has the device, and its own rows');

note 'From a dump';
my $restore = $old->try_typing("rm -r /var/lib/nvwal/new\n$from_dump");
is_deeply([ $restore->{status}, $restore->{stderr} =~ /ERROR: +(.*)/g ],
	[ 0, 'role "postgres" already exists' ], 'it restores, with the one error');
$old->type($hand_over);
$new->stop;
$old->type('mv /var/lib/nvwal/main /var/lib/nvwal/old && mv /var/lib/nvwal/new /var/lib/nvwal/main');

my $renamed = $old->beside('main')->start;
crash_after($renamed, 'renamed');
is(rows_of($renamed->start), 'old, after the failure, back, renamed', 'the new cluster goes on under the old name');

done_testing();
