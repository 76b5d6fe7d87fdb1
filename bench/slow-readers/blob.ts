import { defineEntity } from "shardling";

const createResult = (count: number, sizeBytes: number) => ({ count, padding: "x".repeat(sizeBytes) });

export const blob = defineEntity({
  name: "blob",
  durable: false,
  initial: () => ({ count: 0 }),
  commands: { increment: (ctx) => ++ctx.state.count },
  queries: { read: (ctx, sizeBytes: number) => createResult(ctx.state.count, sizeBytes) },
});
