import type { MemoryBudget } from "../transport/memory-budget.ts";
import type { MetricDefinition } from "./monitoring.ts";

export function defineBufferMetrics(role: "node" | "router", budget: MemoryBudget): MetricDefinition[] {
  return [
    {
      name: `${role}_buffer_bytes`,
      help: "Estimated memory that is buffered for clients.",
      collect: () => budget.usedBytes,
    },
    {
      name: `${role}_buffer_limit_bytes`,
      help: "The limit on that memory.",
      collect: () => budget.limitBytes,
    },
    {
      name: `${role}_slow_readers_disconnected_total`,
      help: "Connections that were closed to free their unread replies.",
      type: "counter",
      collect: () => budget.disconnectCount,
    },
    {
      name: `${role}_replies_discarded_total`,
      help: "Replies that were discarded because their client had too many unread ones.",
      type: "counter",
      collect: () => budget.discardedReplyCount,
    },
  ];
}
