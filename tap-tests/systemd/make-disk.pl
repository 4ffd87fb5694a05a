# Makes build/systemd.disk, from which a Nvwal::Lab::SystemdGuest boots: this
# system, with the lab's agent and three clusters.  initdb is too slow on an emulated
# CPU.  This is run by tap-tests/debian/run-one, so the system itself does not change.

use v5.36;

use Nvwal::Debian qw(output);
use Nvwal::Manual qw(code_blocks);

# Each would cost an emulated CPU seconds of every boot.  None touches a ring, and
# nor do systemd's own generators.
my @MASKED = qw(getty.target timers.target ldconfig.service systemd-hwdb-update.service
  systemd-journal-catalog-update.service systemd-sysusers.service systemd-firstboot.service
  systemd-random-seed.service systemd-pstore.service systemd-binfmt.service systemd-modules-load.service
  systemd-update-done.service systemd-journal-flush.service systemd-logind.service
  systemd-logind-varlink.socket systemd-user-sessions.service dbus.service dbus.socket
  kmod-static-nodes.service modprobe@.service dev-hugepages.mount dev-mqueue.mount sys-kernel-debug.mount
  sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount);

# Two thirds of the system, which only building and other tests need
my @LEFT_OUT = qw(./var/cache/* ./var/lib/apt ./usr/include ./usr/libexec/gcc ./usr/lib/gcc ./usr/lib/python3*
  ./usr/share/locale ./usr/share/man *.a */bitcode */llvm* */libLLVM* */libclang* */libgdal* */libz3*);

my $left_out = join ' ', map { "--exclude='$_'" } @LEFT_OUT;
my ($make_folder, $make_cluster) = code_blocks('install.md', 'On a memory ring');

output(<<"END");
umount /var/log/postgresql
pg_createcluster 18 main -- --no-sync
pg_createcluster 18 memory -- --no-sync
$make_folder
$make_cluster
echo port = 5434 >>/var/lib/nvwal/main/postgresql.conf
rm /etc/tmpfiles.d/nvwal-tmpfiles.conf

echo guest >/etc/hostname
echo 127.0.0.1 localhost guest >/etc/hosts
mkdir -p /opt/tap-tests
cp -R /nvwal/tap-tests/{lab,lib} /opt/tap-tests
cp /nvwal/tap-tests/systemd/lab-agent.service /etc/systemd/system
rm -rf /etc/systemd/system/*.wants
systemctl add-wants multi-user.target postgresql.service lab-agent.service
systemctl mask @MASKED
rm /usr/lib/systemd/system-generators/systemd-*

rm -f /nvwal/build/systemd.disk
tar -cC / --one-file-system $left_out . | mkfs.ext4 -q -E lazy_itable_init=0 -d - /nvwal/build/systemd.disk 2G
END
