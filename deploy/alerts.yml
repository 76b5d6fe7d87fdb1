# Example Prometheus alerting rules. docs/monitoring.md describes the metrics.
groups:
  - name: shardling
    rules:
      - alert: NoRouter
        # No other rule can fire when every process is down, because there are no samples to evaluate.
        expr: absent(shardling_cluster_up)
        for: 30s
        labels: { severity: page }
        annotations:
          summary: No router reports the cluster's health. Every router is down, or Prometheus cannot scrape them.
      - alert: StoreDown
        expr: max(shardling_findings{kind="store-down"}) > 0 or min(shardling_node_store_up) == 0
        for: 30s
        labels: { severity: page }
        annotations:
          summary: A store is down or full. `shardling status` shows the cause.
      - alert: ClusterDown
        expr: min(shardling_cluster_up) == 0
        for: 30s
        labels: { severity: page }
        annotations:
          summary: Some or all shards cannot be served. `shardling status` shows the cause.
      - alert: ShardsWithoutNode
        expr: max(shardling_shards_unowned) > 0 or max(shardling_nodes) == 0
        for: 30s
        labels: { severity: page }
        annotations:
          summary: Some shards have no live owner. Check `shardling status`.
      - alert: LeaseLapsed
        expr: shardling_node_lease_valid == 0
        for: 30s
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the store, and withholds replies until it renews its lease."
      - alert: CallsRefused
        expr: sum(rate(shardling_router_calls_total{outcome=~"refused|lost"}[5m])) / sum(rate(shardling_router_calls_total[5m])) > 0.01
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Over 1% of calls are refused or lost. Check `shardling hotspots`.
      - alert: SlowCalls
        expr: histogram_quantile(0.99, sum by (type, method, le) (rate(shardling_node_call_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "The p99 of {{ $labels.type }}.{{ $labels.method }} exceeds 1 s."
      - alert: NodeEvicted
        expr: increase(shardling_node_evictions_total[15m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} did not renew its lease in time. Look for pauses or a blocking handler."
      - alert: WorkerRestarted
        # The supervisor of --workers stays up, so no container restart shows this.
        expr: increase(shardling_worker_restarts_total[15m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "Worker {{ $labels.worker }} of {{ $labels.instance }} exited. The supervisor's log has its exit status."
      - alert: CallsFailing
        expr: max by (kind) (shardling_findings{kind=~"calls-timing-out|calls-unavailable|calls-overloaded|calls-rate-limited"}) > 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "A {{ $labels.kind }} finding persists. `shardling status` shows an example error."
      - alert: WorkStuck
        expr: max by (kind) (shardling_findings{kind=~"quarantine|missing-method|overdue-timers|stuck-outbox|stuck-tasks|stuck-workflows|paused-workflows|dead-letters"}) > 0
        for: 1m
        labels: { severity: ticket }
        annotations:
          summary: "A {{ $labels.kind }} finding persists. `shardling status` shows the type and method."
      - alert: HotSpot
        expr: max by (kind) (shardling_findings{kind=~"hot-entity|slow-entity|contended-entity|skewed-shard-key|hot-shard|overloaded-node|saturated-router|herd|timer-storm"}) > 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "A {{ $labels.kind }} finding persists. `shardling hotspots` shows its cause and remedy."
