# Barman backs up clusters that use a ring, streams their WAL, and restores them.
# Packages: barman rsync

use v5.36;

use IPC::Run;
use Nvwal::Debian qw(as_postgres output sql);
use Nvwal::Restores qw(make_clusters use_rings back_up restore_beside restore_in_place data_of);
use Nvwal::Wait qw(wait_until);
use Test::More;

my $HOME = '/var/lib/postgresql/barman';
my $PRIMARY = 'port=5432 dbname=postgres';
my ($method, $receiver);

sub barman (@words) { return output(as_postgres([ 'barman', @words ])); }

# The local rsync method needs Barman to run as the server's user.
sub configure ($new_method, $from)
{
	my $source = $from eq 'standby' ? 'port=5433 dbname=postgres' : $PRIMARY;

	$method = $new_method;
	return output([qw(tee /etc/barman.conf)], <<"CONF" . ($from eq 'standby' ? "primary_conninfo = $PRIMARY\n" : ''));
[barman]
barman_user = postgres
barman_home = $HOME
log_file = /var/log/postgresql/barman.log
path_prefix = /usr/lib/postgresql/18/bin

[main]
backup_method = $method
immediate_checkpoint = true
staging_path = /tmp
conninfo = $source
streaming_conninfo = $source
wal_conninfo = $PRIMARY
wal_streaming_conninfo = $PRIMARY
streaming_archiver = on
slot_name = barman
create_slot = auto
CONF
}

# The receiver ends with its server.
sub stop_streaming () { return $receiver && $receiver->finish; }

# As "barman cron" would within a minute
sub stream ()
{
	my $streams = sub { sql('18/main', "SELECT count(*) FROM pg_replication_slots WHERE slot_name = 'barman' AND active") };

	return if $streams->();
	stop_streaming();
	$receiver = IPC::Run::start(as_postgres([qw(barman receive-wal main)]), '&>' => '/var/log/postgresql/receive-wal.log');
	return wait_until('Barman streams', $streams);
}

# Barman leaves a segment to the receiver until the next has begun.
sub write_wal () { return sql('18/main', "SELECT pg_logical_emit_message(true, '', '')"); }

my $tool = {
	backup => sub ($from, $type) {
		my @incremental = $method eq 'postgres' ? qw(--incremental latest) : '--reuse-backup=link';
		my $log = '/var/log/postgresql/backup.log';
		my $backup = IPC::Run::start(as_postgres([ qw(barman backup --wait main), $type eq 'incr' ? @incremental : () ]),
			'&>' => $log);

		wait_until('the backup ends', sub { write_wal(); $backup->reap_nb; !$backup->pumpable });
		ok($backup->finish, "a backup from $from by method $method: $type") or diag output([ 'cat', $log ]);
	},
	store => sub ($segment) {
		stream();
		write_wal();
		wait_until("$segment is streamed", sub { grep { m{([^/.]+)\.partial$} && $1 gt $segment } glob "$HOME/main/streaming/*" });
		barman(qw(archive-wal main));
	},
	restore => sub ($name, %how) {
		stop_streaming() if $name eq 'main';
		barman(
			'restore',
			$name eq 'main' ? '--partial-wal' : (),
			$how{time} ? ('--target-action=promote', "--target-time=$how{time}") : (),
			qw(main latest), data_of($name));

		# A standby's backup is restored as a standby.
		unlink data_of($name) . '/standby.signal';
	},
};

output(as_postgres([ 'mkdir', $HOME ]));
make_clusters(summarize_wal => 'on');

use_rings('memory');
configure('postgres', 'main');
stream();
back_up($tool, 'main');
restore_beside($tool, 'running', to_time => 1);
restore_in_place($tool, 'stopped');

use_rings('emulated');
configure('postgres', 'standby');
stream();
back_up($tool, 'standby');
restore_beside($tool, 'crashed');
restore_in_place($tool, 'crashed');

use_rings('inner');
configure('local-rsync', 'main');
stream();
back_up($tool, 'main');
restore_beside($tool, 'stopped');

done_testing();
