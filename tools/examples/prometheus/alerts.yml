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
