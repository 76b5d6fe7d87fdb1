/** The benchmark also runs a copy of this file on another release, so it must import only `defineEntity`. */
import { defineEntity } from "shardling";

/** About 100 bytes as JSON, with its key. */
export const createValue = (amount: number) => ({
  owner: `customer-${amount % 100_000}`,
  amount: amount % 1_000_000,
  note: "aisle seat, near the west entrance",
});

export const plainTable = defineEntity({
  name: "plain-table",
  initial: () => ({}) as Record<string, ReturnType<typeof createValue>>,
  commands: {
    fill(ctx, entryCount: number) {
      for (let index = 0; index < entryCount; index++) ctx.state[`key-${index}`] = createValue(index);
    },
    set: (ctx, index: number) => void (ctx.state[`key-${index}`] = createValue(ctx.now)),
  },
});
