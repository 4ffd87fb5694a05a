# tap-tests/patroni/memory.pl, with this system's Patroni and the package.
#
# Packages: patroni python3-etcd etcd-server

use v5.36;

exec '/nvwal/tap-tests/patroni/with-package', 'memory.pl' or die "could not run the test: $!";
