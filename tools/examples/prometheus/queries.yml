# For prometheus-postgres-exporter --extend.query-path=THIS-FILE.  Its role needs
# no privileges for these.
---
pg_nvwal:
  master: true
  query: |
    SELECT size AS size_bytes,
           coalesce(durable - drained, 0) AS undrained_bytes,
           ring_full_waits AS ring_full_waits_total,
           (medium = 'emulated')::int AS emulated,
           (medium = 'file')::int AS ordinary_file
    FROM pg_stat_nvwal
  metrics:
    - size_bytes:
        usage: GAUGE
        description: Capacity of the ring
    - undrained_bytes:
        usage: GAUGE
        description: WAL that is in the ring and not yet in pg_wal
    - ring_full_waits_total:
        usage: COUNTER
        description: Times that a writer has waited for room in the ring
    - emulated:
        usage: GAUGE
        description: 1 if the ring is not on persistent memory but is treated as if it were
    - ordinary_file:
        usage: GAUGE
        description: 1 if the ring is an ordinary file, so that each commit waits for its disk

# The view has no row on a server without a ring, but this query has.
pg_nvwal_ring:
  master: true
  query: |
    SELECT count(*) AS configured,
           count(*) FILTER (WHERE missing) AS missing,
           count(*) FILTER (WHERE persistence = 'failed') AS failed
    FROM pg_stat_nvwal
  metrics:
    - configured:
        usage: GAUGE
        description: 1 if the server was started with a ring
    - missing:
        usage: GAUGE
        description: 1 if the ring's file has been deleted or replaced since
    - failed:
        usage: GAUGE
        description: 1 if the ring's memory would no longer survive a power cut

pg_nvwal_drain:
  master: true
  query: |
    SELECT drain_failing::int AS failing,
           coalesce(date_part('epoch', last_drain_time), 0) AS last_success_timestamp_seconds,
           coalesce(date_part('epoch', last_drain_error_time), 0) AS last_error_timestamp_seconds
    FROM pg_stat_nvwal
  metrics:
    - failing:
        usage: GAUGE
        description: 1 if the last attempt to drain the ring failed
    - last_success_timestamp_seconds:
        usage: GAUGE
        description: When WAL was last drained, or 0
    - last_error_timestamp_seconds:
        usage: GAUGE
        description: When a drain last failed, or 0

pg_nvwal_transport:
  master: true
  query: |
    SELECT count(*) FILTER (WHERE transport = 'rdma') AS rdma_streams,
           count(*) FILTER (WHERE transport = 'tcp') AS tcp_streams,
           count(*) FILTER (WHERE transport = 'tcp' AND direction = 'receive'
                            AND current_setting('nvwal_transport') = 'prefer_rdma') AS fallback
    FROM pg_stat_nvwal_connections
  metrics:
    - rdma_streams:
        usage: GAUGE
        description: Physical replication streams over RDMA, in and out
    - tcp_streams:
        usage: GAUGE
        description: Physical replication streams over TCP, in and out
    - fallback:
        usage: GAUGE
        description: 1 if this standby prefers RDMA but receives over TCP

# Only a memory ring has a window.
pg_nvwal_window:
  master: true
  query: |
    SELECT at_risk_bytes AS bytes,
           coalesce(date_part('epoch', clock_timestamp() - at_risk_since), 0) AS age_seconds,
           date_part('epoch', current_setting('nvwal_drain_interval')::interval) AS limit_seconds,
           exposed::int AS exposed
    FROM pg_stat_nvwal
    WHERE medium = 'memory'
  metrics:
    - bytes:
        usage: GAUGE
        description: Acknowledged WAL that is on no disk of this server yet
    - age_seconds:
        usage: GAUGE
        description: For how long the oldest of that WAL has been so, or 0
    - limit_seconds:
        usage: GAUGE
        description: nvwal_drain_interval
    - exposed:
        usage: GAUGE
        description: 1 if a reboot now would make the server forget

pg_nvwal_server:
  master: true
  query: |
    SELECT forgotten::int AS forgotten,
           may_lead::int AS may_lead
    FROM pg_stat_nvwal
  metrics:
    - forgotten:
        usage: GAUGE
        description: 1 if the server has gone on without a ring, and has not caught up since
    - may_lead:
        usage: GAUGE
        description: 0 if this standby cannot be promoted, because a reboot has made it forget
