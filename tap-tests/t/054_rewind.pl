# A plain pg_basebackup copy and pg_rewind, with the ring inside or outside the directory.

use v5.36;
use warnings FATAL => 'all';

use Nvwal::Test::Node;
use PostgreSQL::Test::Utils;
use Test::More;

sub notes ($node)
{
	return $node->sql("SELECT string_agg(note, ' ' ORDER BY note) FROM t");
}

# A copy and a rewind both bring the source's settings along.
sub own_settings ($node, $place)
{
	return $node->configure(
		port => $node->port,
		nvwal_path => $place eq 'inside' ? 'nvwal.ring' : $node->ring);
}

# Kill pg_rewind once it has begun to copy its source's marker and any ring: it
# goes by name.  Later it removes WAL, and no second run can work, ring or not.
sub kill_half_way ($rewind, $target, $place)
{
	run_log(
		[
			'strace',
			'--trace-path' => $target->data_dir . '/postgresql.conf',
			'--inject=openat:signal=KILL', @$rewind
		]);
	ok(-e $target->marker && !-e $target->data_dir . '/backup_label',
		"$place: a killed rewind leaves a marker, and no label to explain it");
	return;
}

for my $place (qw(inside outside))
{
	# With archive_mode on, promotion renames the old timeline's last segment.
	# Otherwise pg_rewind, ring or no ring, overwrites WAL that a second run needs.
	my $old = Nvwal::Test::Node->primary(
		"old_$place",
		wal_keep_size => '64MB',
		archive_mode => 'on',
		archive_command => 'true',
		Nvwal::Test::Node::no_drainer());
	own_settings($old, $place)->start;
	$old->sql("CREATE TABLE t AS SELECT 'copied' AS note");

	my $new = Nvwal::Test::Node->standby("new_$place", $old);
	ok(!-e $new->data_dir . '/nvwal.ring' && !-e $new->marker,
		"$place: a copy has no ring or marker");
	own_settings($new, $place)->start;
	is(notes($new), 'copied', "$place: and has the commit that was only in the ring");

	$old->sql('CHECKPOINT');
	$old->wait_for_replay_catchup($new);
	$new->promote;

	# The startup process asks for a checkpoint as it goes, which would drain the ring.
	$new->wait_until("count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'startup'");
	$old->sql("INSERT INTO t VALUES ('diverged')");
	$new->sql("CHECKPOINT; INSERT INTO t VALUES ('promoted')");
	is($_->stat_nvwal('durable > drained'), 't', $_->name . ' has a commit only in its ring')
	  for $old, $new;
	$old->crash;

	my @rewind = (
		'pg_rewind', '--no-sync',
		'--target-pgdata' => $old->data_dir,
		'--source-server' => $new->connstr('postgres'));
	kill_half_way(\@rewind, $old, $place);
	command_ok(\@rewind, "$place: pg_rewind works when run again");

	own_settings($old, $place)->enable_streaming($new);
	$old->start;
	$new->sql("INSERT INTO t VALUES ('rewound')");
	$new->wait_for_replay_catchup($old);
	is(notes($old), 'copied promoted rewound', "$place: the old primary follows the new one");

	# Its marker is its own by now, though the rewind's label was there at the start.
	$old->crash;
	$new->stop('immediate');
	$old->start;
	$old->promote;
	is(notes($old), 'copied promoted rewound', "$place: and keeps what it received across a crash");
	$old->stop;
}

done_testing();
