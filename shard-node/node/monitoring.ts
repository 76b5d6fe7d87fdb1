import { sumBy } from "../../core/collections/sum.ts";
import { BACKFILL_METHOD, type PendingWorkRow } from "../../hotspots/pending-work-report.ts";
import { defineBufferMetrics } from "../../server/buffer-metrics.ts";
import type { ServerEnvironment } from "../../server/environment.ts";
import { type MetricDefinition, serveHttp } from "../../server/monitoring.ts";
import type { Listener } from "../../transport/network.ts";
import type { ShardNode } from "./shard-node.ts";

/** There is no `method` label, because stored work can name any number of methods that no longer exist. */
function definePendingWorkMetrics(node: ShardNode): MetricDefinition[] {
  const defineGauge = (name: string, help: string, getValue: (rows: PendingWorkRow[]) => number) => ({
    name,
    help,
    collect() {
      const rows = node.health.listPendingWork();
      return (["timer", "send", "event", "index", "task"] as const).map((kind) => ({
        labels: { kind },
        value: getValue(rows.filter((row) => row.kind === kind)),
      }));
    },
  });
  return [
    defineGauge(
      "node_pending_work",
      "Due timers, and undelivered sends, events and index updates, and unfinished tasks.",
      (rows) => sumBy(rows, (row) => row.count),
    ),
    defineGauge(
      "node_pending_work_oldest_seconds",
      "The age of the oldest pending work.",
      (rows) => Math.max(0, ...rows.map((row) => row.oldestAgeMs)) / 1000,
    ),
    defineGauge("node_missing_method_work", "Pending work for a method that does not exist.", (rows) =>
      sumBy(rows, (row) => (row.isMethodMissing ? row.count : 0)),
    ),
    {
      name: "node_index_lag_seconds",
      help: "The age of the oldest change that an index does not have yet.",
      collect: () =>
        node.health
          .listPendingWork()
          .filter(({ kind, method }) => kind === "index" && method !== BACKFILL_METHOD)
          .map(({ type, method, oldestAgeMs }) => ({
            labels: { type, index: method },
            value: oldestAgeMs / 1000,
          })),
    },
    defineGauge("node_dead_letters", "Dead letters.", (rows) => sumBy(rows, (row) => row.deadLetterCount)),
  ];
}

function defineTaskMetrics(node: ShardNode): MetricDefinition[] {
  const listTasks = () => [...(node.incarnation?.taskRunner.tasksByName ?? [])];
  return [
    {
      name: "node_tasks_running",
      help: "Running attempts of tasks.",
      collect: () =>
        listTasks().map(([task, { queue }]) => ({ labels: { task }, value: queue.runningCount })),
    },
    {
      name: "node_task_attempts_total",
      help: "Attempts of tasks that have ended.",
      type: "counter",
      collect: () =>
        listTasks().flatMap(([task, { attemptCounts }]) =>
          Object.entries(attemptCounts).map(([outcome, value]) => ({ labels: { task, outcome }, value })),
        ),
    },
  ];
}

/** Serves the node's probes and metrics. */
export function serveNodeHttp(
  environment: ServerEnvironment,
  address: string,
  node: ShardNode,
): Promise<Listener> {
  const hasValidLease = () => node.incarnation?.lease.isValid() === true;
  const metrics: MetricDefinition[] = [
    ...defineBufferMetrics("node", node.streamBudget),
    {
      name: "node_lease_valid",
      help: "1 while the node's lease is valid.",
      collect: () => Number(hasValidLease()),
    },
    {
      name: "node_store_up",
      help: "1 while the node can write to the store.",
      collect: () => [
        { labels: { store: "cluster" }, value: Number(node.health.clusterStoreFailure === undefined) },
        { labels: { store: "state" }, value: Number(node.health.stateStore.failure === undefined) },
      ],
    },
    {
      name: "node_evictions_total",
      help: "Evictions of this node.",
      type: "counter",
      collect: () => node.evictionCount,
    },
    {
      name: "node_entities",
      help: "Activated entities.",
      collect: () => node.incarnation?.activations.count ?? 0,
    },
    {
      name: "node_entity_bytes",
      help: "Estimated memory of the activated entities.",
      collect: () => node.incarnation?.activations.sizeBytes ?? 0,
    },
    {
      name: "node_memory_bytes",
      help: "Estimated memory that maxMemoryMb limits: activations, queued calls, deliveries and wakeups.",
      collect: () => node.incarnation?.memoryBudget.usedBytes ?? 0,
    },
    ...definePendingWorkMetrics(node),
    ...node.workflowMetrics.defineMetrics(),
    ...defineTaskMetrics(node),
  ];
  const isReady = () => node.state === "active" && hasValidLease();
  return serveHttp(environment, address, { role: "node", isReady, callMetrics: node.callMetrics!, metrics });
}
