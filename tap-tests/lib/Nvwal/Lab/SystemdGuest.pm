# A guest that boots a Debian system from its own disk, with systemd as process 1.
# tap-tests/systemd/make-disk.pl makes the disk, and NVWAL_LAB_DISK names it.
#
# Its database user is "postgres".  Nothing is set up for it: the NVDIMM is raw,
# and only the loopback interface is up.

package Nvwal::Lab::SystemdGuest;

use v5.36;

use parent 'Nvwal::Lab::Guest';

use Carp;
use Nvwal::Wait qw(time_limit);

# The file that is its disk.
sub disk_image ($self) { return "$self->{directory}/$self->{name}.disk"; }

# Runs "systemctl reboot", and returns when the machine resets, which ends QEMU.
# It stays off until boot() is called.
sub shut_down ($self)
{
	$self->start('systemctl reboot', root => 1);
	$self->_give_up if !$self->_has_news || sysread($self->{channel}, my $byte, 1);
	return $self->_disconnect;
}

sub _make_disk ($self)
{
	my $disk = $ENV{NVWAL_LAB_DISK} // croak 'there is no disk to boot; run "make check-systemd"';
	system('cp', $disk, $self->disk_image) == 0 or croak 'could not copy the disk';
	return;
}

# The console is a log file, which answers no questions about a terminal.
#
# Each boot has its own range of process IDs.  Otherwise the postmaster.pid that a power cut
# leaves may name a process of another cluster, and pg_ctlcluster then starts no server, ring or not.
sub _boot_options ($self)
{
	return 'systemd.default_device_timeout_sec=' . time_limit(),
	  'sysctl.kernel.ns_last_pid=' . 5000 * $self->{boots},
	  qw(systemd.journald.forward_to_console=1 systemd.tty.term.console=dumb TERM=dumb -- --from-disk);
}

# The boot is over when systemd has no job left.  Tests judge what has failed.
sub _set_up ($self) { return $self->start('systemctl is-system-running --wait || true', root => 1); }

sub _path { return '/usr/sbin:/usr/bin'; }

1;
