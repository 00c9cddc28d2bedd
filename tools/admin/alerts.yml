# Prometheus alert rules for Bulkhead. Name this file under rule_files in prometheus.yml.
groups:
  - name: bulkhead
    rules:
      - alert: BulkheadQueueNearlyFull
        expr: >-
          (bulkhead_pool_queued{kind!="io"} - bulkhead_pool_delayed)
          / (bulkhead_pool_capacity > 0) > 0.9
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The queue of pool {{ $labels.pool }} is over 90% full.

      - alert: BulkheadRejecting
        expr: >-
          rate(bulkhead_pool_ended_total{status="rejected"}[5m])
          / ignoring (status) rate(bulkhead_pool_submitted_total[5m]) > 0.01
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Pool {{ $labels.pool }} rejects over 1% of its work.

      - alert: BulkheadTimingOut
        expr: >-
          rate(bulkhead_pool_ended_total{status="timed_out"}[5m])
          / ignoring (status) rate(bulkhead_pool_submitted_total[5m]) > 0.05
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of the work of pool {{ $labels.pool }} times out.

      - alert: BulkheadJobsOverrunning
        expr: bulkhead_pool_overrunning > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Jobs of pool {{ $labels.pool }} run on past their deadlines.

      - alert: BulkheadPoolStuck
        expr: >-
          bulkhead_pool_queueing_seconds > 120
          and ignoring (status) increase(bulkhead_pool_ended_total{status="ok"}[2m]) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Pool {{ $labels.pool }} has work waiting and finishes none.

      - alert: BulkheadWorkersOffCpu
        expr: >-
          rate(bulkhead_pool_cpu_seconds_total{kind="cpu"}[5m])
          / (rate(bulkhead_pool_busy_seconds_total[5m]) > 0.5) < 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The workers of pool {{ $labels.pool }} are blocked or starved of CPU for half of their busy time.

      - alert: BulkheadRingTooShallow
        expr: bulkhead_ring_waiting > bulkhead_ring_depth
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: More operations wait for a ring of pool {{ $labels.pool }} than fit in it.
