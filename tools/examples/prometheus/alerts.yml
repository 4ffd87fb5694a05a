# Prometheus alerts on the metrics of queries.yml.  List this file under rule_files.
---
groups:
  - name: nvwal
    rules:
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

      - alert: NvwalEmulated
        expr: pg_nvwal_emulated == 1
        labels:
          severity: critical
        annotations:
          summary: The ring on {{ $labels.instance }} is emulated
          description: >-
            A power cut will lose commits and can corrupt the database.  Stop the server cleanly, move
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
