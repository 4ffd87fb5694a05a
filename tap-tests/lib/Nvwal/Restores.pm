# What every backup tool is put through, on Debian's clusters.  The rule under test: a
# restored copy starts by itself, or with the one command that its message names, and
# never touches its source's ring.
#
# A tool is a hash of functions:
#
#   backup($cluster, $type)   take a 'full' or an 'incr' backup from that cluster
#   store($segment)           return once the tool has stored that finished segment
#   restore($cluster, %how)   restore the newest backup there, to the end of the WAL or to {time}

package Nvwal::Restores;

use v5.36;

use Carp;
use Digest::SHA;
use Exporter 'import';
use Nvwal::Debian qw($DEBIAN_BIN $NVWAL_BIN as_postgres output run sql);
use Nvwal::Wait qw(wait_until);
use Test::More;

our @EXPORT_OK = qw(make_clusters use_rings back_up restore_beside restore_in_place data_of);

my %RINGS = (
	memory => { path => '/run/postgresql/%s.ring', nvwal_memory => 'on' },
	emulated => { path => '/var/lib/postgresql/%s.ring', nvwal_emulate => 'on' },
	inner => { path => '/var/lib/postgresql/18/%s/ring', nvwal_emulate => 'on' });

my $ROWS = "SELECT string_agg(what, ' ' ORDER BY n) FROM t";

# The ring of "main", and the point in time to restore to, with the rows that it had
my ($ring, $then, $rows_then);

sub data_of ($name) { return "/var/lib/postgresql/18/$name"; }

sub stop ($name) { return output([ 'pg_ctlcluster', 18, $name, 'stop' ]); }

# As pg_ctlcluster does, but without the two seconds for which that watches a new server.
sub start ($name)
{
	return output(as_postgres([
		"$DEBIAN_BIN/pg_ctl", 'start', -D => data_of($name), -p => "$NVWAL_BIN/postgres",
		-l => "/var/log/postgresql/postgresql-18-$name.log", -o => "-c config_file=/etc/postgresql/18/$name/postgresql.conf" ]));
}

sub wait_on ($name, $condition)
{
	return wait_until("$name: $condition", sub { sql("18/$name", "SELECT $condition") eq 't' });
}

sub add_row ($what) { return sql('18/main', "INSERT INTO t (what) VALUES ('$what'); $ROWS"); }

# "main" runs, with these settings.  "standby" and "copy" have only their configuration.
sub make_clusters (%settings)
{
	my %small = (ssl => 'off', autovacuum => 'off', shared_buffers => '16MB', wal_keep_size => '64MB');

	output([qw(tee /etc/postgresql-common/createcluster.d/small.conf)], "initdb_options = '--wal-segsize=1'\n");
	for my $name (qw(main standby copy))
	{
		my %own = (%small, %settings, $name eq 'copy' ? (archive_mode => 'off') : ());
		output([ 'pg_createcluster', (map { ('-o', "$_=$own{$_}") } keys %own), 18, $name, qw(-- --no-sync) ]);
		output([ 'pg_conftool', 18, $name, qw(pg_ctl.conf set -- pg_ctl_options), "-p $NVWAL_BIN/postgres" ]);
	}
	start('main');
	return sql('18/main', 'CREATE TABLE t (n serial, what text)');
}

# "copy" gets the settings of "main", as when /etc is restored too.
sub use_rings ($kind)
{
	my %settings = ($RINGS{$kind}->%*, nvwal_size => '4MB');
	my $path = delete $settings{path};

	stop('main');
	for my $name (qw(main standby copy))
	{
		$settings{nvwal_path} = sprintf $path, $name eq 'copy' ? 'main' : $name;
		output([ 'tee', "/etc/postgresql/18/$name/conf.d/nvwal.conf" ],
			join '', map { "$_ = '$settings{$_}'\n" } sort keys %settings);
	}
	$ring = sprintf $path, 'main';
	note "With the ring $ring";
	return start('main');
}

sub archive ($tool)
{
	add_row('switch');
	return $tool->{store}->(sql('18/main', 'SELECT pg_walfile_name(pg_switch_wal())'));
}

sub wipe ($name) { return output([ 'find', data_of($name), qw(-mindepth 1 -delete) ]); }

sub make_standby ()
{
	wipe('standby');
	output(as_postgres([ qw(pg_basebackup --cluster=18/main -R --checkpoint=fast --no-sync -D), data_of('standby') ]));
	return start('standby');
}

# A row goes into each of the backups, and two more only into the archive.
sub back_up ($tool, $from)
{
	archive($tool);
	make_standby() if $from eq 'standby';
	for my $type (qw(full incr))
	{
		add_row($type);
		my $end = sql('18/main', 'CHECKPOINT; SELECT pg_current_wal_flush_lsn()');
		wait_on('standby', "pg_last_wal_replay_lsn() >= '$end'") if $from eq 'standby';
		is(sql("18/$from", 'SELECT count(*) FROM pg_stat_nvwal WHERE size > 0'), 1, "$from uses a ring");
		$tool->{backup}->($from, $type);
	}
	stop('standby') if $from eq 'standby';

	# Both tools compare a target with the end of the backup in whole seconds.
	my $next_second = sql('18/main', "SELECT date_trunc('second', now()) + '1 s'");
	wait_on('main', "now() > '$next_second'");
	$rows_then = add_row('early');
	$then = sql('18/main', 'SELECT now()');
	return add_row('late');
}

# Start it, after the command that a refusal names.  Returns what that printed, or undef.
sub start_restored ($name)
{
	my $start = run([ 'pg_ctlcluster', 18, $name, 'start' ]);
	my $said;

	if ($start->{status})
	{
		my @commands = $start->{stderr} =~ /HINT: .*run this as the server's user: (.*)$/mg;
		croak "the refusal does not name one command: $start->{stderr}" if @commands != 1;
		$said = output(as_postgres($commands[0]));
		note "$commands[0]\n$said";
		start($name);
	}
	wait_on($name, 'NOT pg_is_in_recovery()');
	return $said;
}

sub processes_of_main ()
{
	my ($postmaster) = split /\n/, output([ 'cat', data_of('main') . '/postmaster.pid' ]);
	return ($postmaster, split ' ', output([ 'cat', "/proc/$postmaster/task/$postmaster/children" ]));
}

sub crash ()
{
	my @processes = processes_of_main();

	kill STOP => @processes;
	kill KILL => @processes;
	return wait_until('main has ended', sub { !kill 0 => @processes });
}

# How "main" comes into each state, and out of it.  One that runs is held still, so that
# any change to its ring is the copy's doing.
my %STATES = (
	running => [ sub { kill STOP => processes_of_main() }, sub { kill CONT => processes_of_main() } ],
	stopped => [ sub { stop('main') }, sub { start('main') } ],
	crashed => [ \&crash, sub { start('main') } ]);

sub ring_contents () { return (stat $ring)[1] . ' ' . Digest::SHA->new->addfile($ring)->hexdigest; }

sub restore_beside ($tool, $state, %how)
{
	$how{time} = $then if delete $how{to_time};
	my $name = "beside a $state source" . ($how{time} ? ', to a point in time' : '');
	my ($enter, $leave) = $STATES{$state}->@*;

	archive($tool);
	my $rows = $how{time} ? $rows_then : sql('18/main', $ROWS);
	wipe('copy');
	$tool->{restore}->('copy', %how);

	# A clean stop would archive this row, and so give it to the copy.
	my $own_rows = $state eq 'stopped' ? sql('18/main', $ROWS) : add_row($state);
	$enter->();
	my $before = ring_contents();
	ok(start_restored('copy'), "$name: the copy starts with the command that it names");
	is(sql('18/copy', $ROWS), $rows, "$name: it has the right rows");
	like(sql('18/copy', "INSERT INTO t (what) VALUES ('copy'); SELECT path FROM pg_stat_nvwal"),
		qr{\.ring\.copy-|/copy/ring$}, "$name: it commits into a ring of its own");
	stop('copy');
	is(ring_contents(), $before, "$name: the source's ring is untouched");

	$leave->();
	return is(sql('18/main', $ROWS), $own_rows, "$name: the source has every commit");
}

# The last row is in no finished segment, unless a clean stop archives that.
sub restore_in_place ($tool, $state, %how)
{
	my $name = "in place of a $state server" . join '', map { ", $_" } sort keys %how;

	archive($tool);
	my $rows = add_row($state);
	($how{time}, $rows) = ($then, $rows_then) if delete $how{to_time};
	wait_on('main', 'NOT EXISTS (SELECT FROM pg_stat_replication WHERE sent_lsn < pg_current_wal_flush_lsn())');
	$STATES{$state}[0]->();

	# pgBackRest takes a crashed server's postmaster.pid for a running one's.
	$how{delta} ? unlink data_of('main') . '/postmaster.pid' : wipe('main');
	$tool->{restore}->('main', %how);

	my $said = start_restored('main');
	if ($state eq 'stopped') { is($said, undef, "$name: it starts by itself") }
	else { like($said, qr/Its WAL, up to .* goes into/, "$name: the command that it names saves the ring's WAL") }
	is(sql('18/main', $ROWS), $rows, "$name: it has the right rows");
	return is(sql('18/main', 'SELECT path FROM pg_stat_nvwal'), $ring, "$name: it keeps its ring");
}

1;
