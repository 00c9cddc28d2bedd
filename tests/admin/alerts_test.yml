# For `promtool test rules`. Each rule fires for the pool "bad" and not for "good".
rule_files: [../../tools/admin/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'bulkhead_pool_capacity{pool="bad",kind="cpu"}', values: 100+0x15}
      - {series: 'bulkhead_pool_queued{pool="bad",kind="cpu"}', values: 95+0x15}
      - {series: 'bulkhead_pool_delayed{pool="bad",kind="cpu"}', values: 0+0x15}
      - {series: 'bulkhead_pool_submitted_total{pool="bad",kind="cpu"}', values: 0+1000x15}
      - {series: 'bulkhead_pool_ended_total{pool="bad",kind="cpu",status="ok"}', values: 7+0x15}
      - {series: 'bulkhead_pool_ended_total{pool="bad",kind="cpu",status="rejected"}', values: 0+20x15}
      - {series: 'bulkhead_pool_ended_total{pool="bad",kind="cpu",status="timed_out"}', values: 0+60x15}
      - {series: 'bulkhead_pool_overrunning{pool="bad",kind="cpu"}', values: 2+0x15}
      - {series: 'bulkhead_pool_queueing_seconds{pool="bad",kind="cpu"}', values: 0+60x15}
      - {series: 'bulkhead_pool_busy_seconds_total{pool="bad",kind="cpu"}', values: 0+120x15}
      - {series: 'bulkhead_pool_cpu_seconds_total{pool="bad",kind="cpu"}', values: 0+10x15}
      - {series: 'bulkhead_ring_depth{pool="bad",node="0",ring="0"}', values: 8+0x15}
      - {series: 'bulkhead_ring_waiting{pool="bad",node="0",ring="0"}', values: 30+0x15}

      - {series: 'bulkhead_pool_capacity{pool="good",kind="cpu"}', values: 100+0x15}
      - {series: 'bulkhead_pool_queued{pool="good",kind="cpu"}', values: 585+0x15}
      - {series: 'bulkhead_pool_delayed{pool="good",kind="cpu"}', values: 500+0x15}
      - {series: 'bulkhead_pool_submitted_total{pool="good",kind="cpu"}', values: 0+1000x15}
      - {series: 'bulkhead_pool_ended_total{pool="good",kind="cpu",status="ok"}', values: 0+955x15}
      - {series: 'bulkhead_pool_ended_total{pool="good",kind="cpu",status="rejected"}', values: 0+5x15}
      - {series: 'bulkhead_pool_ended_total{pool="good",kind="cpu",status="timed_out"}', values: 0+40x15}
      - {series: 'bulkhead_pool_overrunning{pool="good",kind="cpu"}', values: 0+0x14 1}
      - {series: 'bulkhead_pool_queueing_seconds{pool="good",kind="cpu"}', values: 0+60x15}
      - {series: 'bulkhead_pool_busy_seconds_total{pool="good",kind="cpu"}', values: 0+120x15}
      - {series: 'bulkhead_pool_cpu_seconds_total{pool="good",kind="cpu"}', values: 0+110x15}
      - {series: 'bulkhead_ring_depth{pool="good",node="0",ring="0"}', values: 8+0x15}
      - {series: 'bulkhead_ring_waiting{pool="good",node="0",ring="0"}', values: 3+0x15}

      # A blocking pool is meant to be off the CPU, and this one has no queue to fill.
      - {series: 'bulkhead_pool_capacity{pool="db",kind="blocking"}', values: 0+0x15}
      - {series: 'bulkhead_pool_queued{pool="db",kind="blocking"}', values: 1+0x15}
      - {series: 'bulkhead_pool_delayed{pool="db",kind="blocking"}', values: 0+0x15}
      - {series: 'bulkhead_pool_busy_seconds_total{pool="db",kind="blocking"}', values: 0+120x15}
      - {series: 'bulkhead_pool_cpu_seconds_total{pool="db",kind="blocking"}', values: 0+1x15}
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="BulkheadQueueNearlyFull",pool="bad"}', value: 1}
          - {labels: '{alertname="BulkheadRejecting",pool="bad"}', value: 1}
          - {labels: '{alertname="BulkheadTimingOut",pool="bad"}', value: 1}
          - {labels: '{alertname="BulkheadJobsOverrunning",pool="bad"}', value: 1}
          - {labels: '{alertname="BulkheadPoolStuck",pool="bad"}', value: 1}
          - {labels: '{alertname="BulkheadWorkersOffCpu",pool="bad"}', value: 1}
          - {labels: '{alertname="BulkheadRingTooShallow",pool="bad"}', value: 1}
    alert_rule_test:
      - alertname: BulkheadRejecting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {pool: bad, kind: cpu, severity: critical}
            exp_annotations: {summary: Pool bad rejects over 1% of its work.}
