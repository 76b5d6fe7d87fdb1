import { defineEntity } from "shardling";

/** Every job has the same key, so 1 partition takes all updates. Each change removes 1 row and adds another. */
export const job = defineEntity({
  name: "job",
  initial: () => ({ status: "pending", priority: 0 }),
  indexes: {
    byStatus: {
      key: (state) => state.status,
      sort: (state) => state.priority,
      select: (state) => state.priority,
    },
  },
  commands: { setPriority: (ctx, priority: number) => void (ctx.state.priority = priority) },
});
