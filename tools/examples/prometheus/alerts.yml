# Prometheus alerts on the metrics of queries.yml.  List this file under rule_files.
---
groups:
  - name: nvwal
    rules:
      - alert: NvwalDrainFailing
        expr: pg_nvwal_drain_failing == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The ring on {{ $labels.instance }} cannot be drained into pg_wal
          description: >-
            pg_stat_nvwal.last_drain_error says why.  If the disk is full, commits will wait once the ring
            is full too.  Make room there, but delete no WAL; the server then goes on by itself.

      - alert: NvwalDrainLag
        expr: pg_nvwal_undrained_bytes / pg_nvwal_size_bytes > 0.5
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the ring on {{ $labels.instance }} is undrained"
          description: >-
            Commits will wait once the ring is full.  Check the room and the latency of pg_wal's disk,
            and that the drainer is running.

      - alert: NvwalWindowOld
        expr: pg_nvwal_window_age_seconds > pg_nvwal_window_limit_seconds + 0.1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Acknowledged WAL on {{ $labels.instance }} stays only in memory for too long
          description: >-
            That is longer than nvwal_drain_interval, so commits wait for pg_wal.  Check the room and the
            latency of its disk, and do not reboot this server meanwhile.

      - alert: NvwalMustNotLead
        expr: pg_nvwal_server_may_lead == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Standby {{ $labels.instance }} cannot be promoted
          description: >-
            A reboot took its memory ring, and it has not caught up with a primary since.  See that it
            streams from one.  If there is none, "nvwalctl status" has the ways on.

      - alert: NvwalForgotten
        expr: pg_nvwal_server_forgotten == 1 and pg_nvwal_server_may_lead == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Standby {{ $labels.instance }} may lack WAL that it has acknowledged
          description: >-
            It has gone on without its ring, and has not caught up since.  Nothing keeps it from being
            promoted.  See that it streams.

      - alert: NvwalRingFull
        expr: increase(pg_nvwal_ring_full_waits_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Writers on {{ $labels.instance }} keep waiting for room in the ring
          description: Raise nvwal_size to absorb bursts, or put pg_wal on a faster disk.

      - alert: NvwalRingMissing
        expr: pg_nvwal_ring_missing == 1
        labels:
          severity: critical
        annotations:
          summary: The ring on {{ $labels.instance }} has been deleted or replaced
          description: >-
            Commits now wait for pg_wal.  Find what removed the file, then restart the server cleanly to
            make a new ring.

      - alert: NvwalRingFailed
        expr: pg_nvwal_ring_failed == 1
        labels:
          severity: critical
        annotations:
          summary: The ring on {{ $labels.instance }} would no longer survive a power cut
          description: >-
            pg_stat_nvwal.persistence_reason says why.  Commits now wait for pg_wal.  Stop the server
            cleanly, and repair the module or move nvwal_path.

      - alert: NvwalNoRing
        expr: pg_nvwal_ring_configured == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The server on {{ $labels.instance }} runs without a ring
          description: Commits wait for pg_wal, as in stock PostgreSQL.  Set nvwal_path and restart.

      - alert: NvwalOrdinaryFile
        expr: pg_nvwal_ordinary_file == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The ring on {{ $labels.instance }} is an ordinary file
          description: >-
            Each commit waits for that file's disk.  Check that its file system is mounted, and with the
            dax option; "nvwalctl check" says what a path is.  Stop the server cleanly before changing either.

      - alert: NvwalEmulated
        expr: pg_nvwal_emulated == 1
        labels:
          severity: critical
        annotations:
          summary: The ring on {{ $labels.instance }} is emulated
          description: >-
            A power cut will lose the newest commits.  Stop the server cleanly, move
            nvwal_path to persistent memory, and turn nvwal_emulate off.

      - alert: NvwalTransportFallback
        expr: pg_nvwal_transport_fallback == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Standby {{ $labels.instance }} prefers RDMA but receives over TCP
          description: >-
            pg_stat_nvwal_connections.fallback_reason says why.  The standby tries RDMA again when it
            next reconnects.
