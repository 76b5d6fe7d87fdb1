# Scales the nodes of kubernetes.yaml by shardling_desired_nodes. See docs/hot-spots.md#autoscaling.
#
# It needs Prometheus to scrape the routers, and an adapter that serves the gauge as an external metric. Every router
# reports the same value, so the adapter must take the maximum and not the sum. The rule for prometheus-adapter is:
#
#   externalRules:
#     - seriesQuery: shardling_desired_nodes
#       resources: { overrides: { namespace: { resource: namespace } } }
#       metricsQuery: max(avg_over_time(<<.Series>>{<<.LabelMatchers>>}[1m]))
#
# Remove `replicas` from the Deployment shardling-node, or each `kubectl apply` resets it.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shardling-node
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: shardling-node }
  # The gauge ignores memory and redundancy. This many nodes must hold the entities, also after 1 has failed.
  minReplicas: 3
  maxReplicas: 30
  metrics:
    - type: External
      external:
        metric: { name: shardling_desired_nodes }
        # The nodes per pod, which is --workers. The pod count is the gauge divided by this, rounded up.
        target: { type: AverageValue, averageValue: "1" }
  behavior:
    scaleUp:
      policies: [{ type: Percent, value: 100, periodSeconds: 60 }]
    # Each pod that stops moves its shards, so they stop 1 at a time, and only after the load has stayed low.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{ type: Pods, value: 1, periodSeconds: 120 }]
