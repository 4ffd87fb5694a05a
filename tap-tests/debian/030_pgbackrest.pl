# pgBackRest backs up clusters that use a ring, and restores them.
# Packages: pgbackrest

use v5.36;

use Nvwal::Debian qw(as_postgres output);
use Nvwal::Restores qw(make_clusters use_rings back_up restore_beside restore_in_place data_of);
use Nvwal::Wait qw(wait_until);
use Test::More;

output([qw(tee /etc/pgbackrest.conf)], <<'CONF');
[global]
repo1-path=/var/lib/pgbackrest
repo1-bundle=y
repo1-retention-full=9
compress-type=lz4
start-fast=y
log-path=/var/log/postgresql
log-level-console=info

[main]
pg1-path=/var/lib/postgresql/18/main
CONF

sub pgbackrest (@words) { return output(as_postgres([ qw(pgbackrest --stanza=main), @words ])); }

my @FROM_STANDBY = ('--backup-standby', '--pg2-path=' . data_of('standby'), '--pg2-port=5433');

my $tool = {
	backup => sub ($from, $type) {
		like(pgbackrest('backup', "--type=$type", $from eq 'standby' ? @FROM_STANDBY : ()),
			$from eq 'standby' ? qr/replay on the standby reached.*$type backup size/s : qr/$type backup size/,
			"a backup from $from: $type");
	},
	store => sub ($segment) {
		wait_until("$segment is archived", sub { scalar(() = glob "/var/lib/pgbackrest/archive/main/*/*/$segment-*.lz4") });
	},
	restore => sub ($name, %how) {
		pgbackrest(
			'restore',
			'--pg1-path=' . data_of($name),
			$name eq 'copy' ? '--archive-mode=off' : (),
			$how{delta} ? '--delta' : (),
			$how{time} ? (qw(--type=time --target-action=promote), "--target=$how{time}") : ());
	},
};

make_clusters(archive_mode => 'on', archive_command => 'pgbackrest --stanza=main archive-push %p');
pgbackrest('stanza-create');

use_rings('memory');
back_up($tool, 'main');
restore_beside($tool, 'running', to_time => 1);
restore_beside($tool, 'crashed');
restore_in_place($tool, 'stopped');
restore_in_place($tool, 'crashed', delta => 1);

use_rings('emulated');
back_up($tool, 'standby');
restore_beside($tool, 'stopped');
restore_in_place($tool, 'stopped', delta => 1);
restore_in_place($tool, 'crashed');

use_rings('inner');
back_up($tool, 'main');
restore_beside($tool, 'running');
restore_in_place($tool, 'crashed', delta => 1, to_time => 1);

done_testing();
