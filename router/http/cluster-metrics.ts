/** The metrics that every router reports for the whole cluster. They are derived from `status`, so they agree with it. */
import type { AdminContext, OperationResult } from "../../admin/operations.ts";
import { getStatus } from "../../admin/topology.ts";
import type { MetricDefinition } from "../../server/monitoring.ts";

type ClusterStatus = OperationResult<"status">;

export function createClusterMetrics(adminContext: AdminContext): MetricDefinition[] {
  let pendingStatus: Promise<ClusterStatus | undefined> | undefined;
  /** The metrics of 1 scrape share it. Undefined if the shard table is damaged, which must not fail the scrape. */
  const readStatus = () =>
    (pendingStatus ??= getStatus(adminContext)
      .catch(() => undefined)
      .finally(() => (pendingStatus = undefined)));
  const defineGauge = (
    name: string,
    help: string,
    getValue: (status: ClusterStatus) => number | undefined,
  ): MetricDefinition => ({
    name,
    help,
    async collect() {
      const status = await readStatus();
      const value = status && getValue(status);
      return value === undefined ? [] : [{ value }];
    },
  });
  return [
    defineGauge(
      "cluster_up",
      "1 if every shard can be served. Absent while that is unknown.",
      ({ health }) => (health.state === "unknown" ? undefined : Number(health.state !== "down")),
    ),
    defineGauge("nodes", "Live nodes.", ({ nodes }) => nodes.length),
    defineGauge(
      "desired_nodes",
      "Nodes that the measured cost needs. Absent during an outage.",
      ({ desiredNodes }) => desiredNodes ?? undefined,
    ),
    defineGauge("shards", "Shards in the shard table.", ({ shards }) => shards.total),
    defineGauge("shards_moving", "Shards being handed off to another node.", ({ shards }) => shards.moving),
    defineGauge("shards_unowned", "Shards with no live owner.", ({ shards }) => shards.unowned),
    {
      name: "findings",
      help: "Current findings of `shardling status`, by kind.",
      async collect() {
        const findingsByKind = Map.groupBy((await readStatus())?.health.findings ?? [], ({ kind }) => kind);
        return [...findingsByKind].map(([kind, findings]) => ({ labels: { kind }, value: findings.length }));
      },
    },
  ];
}
