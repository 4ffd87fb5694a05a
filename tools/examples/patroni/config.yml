# One of three Patroni nodes with rings.  Copy this to /etc/patroni/config.yml,
# and change the name and the addresses on each host.
#
# Passwords come from the environment, which Debian's unit reads from
# /etc/patroni_env.conf: PATRONI_SUPERUSER_PASSWORD, PATRONI_REPLICATION_PASSWORD
# and PATRONI_RESTAPI_PASSWORD.
---
scope: main
name: alpha

restapi:
  listen: 192.0.2.1:8008
  connect_address: 192.0.2.1:8008
  authentication:
    username: patroni

etcd3:
  hosts: 192.0.2.1:2379,192.0.2.2:2379,192.0.2.3:2379

bootstrap:
  initdb:
    - encoding: UTF8
    - data-checksums
  dcs:
    ttl: 20
    loop_wait: 2
    retry_timeout: 9
    # A commit waits for both replicas while both are up, and always for one.
    synchronous_mode: true
    synchronous_mode_strict: true
    synchronous_node_count: 2
    # Those replicas have every commit even while they lag behind a bulk load, which
    # with the default of 1 MB would prevent a failover.
    maximum_lag_on_failover: 1073741824
    postgresql:
      use_pg_rewind: true
      parameters:
        # A node that is away for longer than ttl loses its slot.  This must then hold
        # all the WAL that is written until it is back.
        wal_keep_size: 4GB

postgresql:
  listen: 192.0.2.1:5432
  connect_address: 192.0.2.1:5432
  bin_dir: /usr/lib/nvwal/bin
  data_dir: /var/lib/nvwal/main
  custom_conf: /etc/nvwal/nvwal.conf
  pre_promote: /usr/lib/nvwal/bin/nvwalctl may-lead -D /var/lib/nvwal/main
  authentication:
    superuser:
      username: postgres
    replication:
      username: replicator
  pg_hba:
    - local all all peer
    - host all all samenet scram-sha-256
    - host replication replicator samenet scram-sha-256

  create_replica_methods:
    - nvwal
  nvwal:
    # "patronictl reinit" kills the server, so the ring that it leaves is not clean.
    command: nvwal-basebackup --checkpoint=fast --nvwal-replace-own
    nvwal-settings: /etc/nvwal/nvwal.conf
