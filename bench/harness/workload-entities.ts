/** The entity module of the benchmarks that need more than a counter. */
import { defineEntity } from "shardling";
import { creditedAccount, durableCounter } from "../entities.ts";

export { creditedAccount, durableCounter, volatileCounter } from "../entities.ts";

export const MODULE_PATH = import.meta.filename;

/** Passivated after 500 ms. Each of its messages adds 1 to the durable counter `counterId`. */
export const session = defineEntity({
  name: "session",
  idleMs: 500,
  initial: () => ({ visitCount: 0 }),
  commands: {
    recordVisit: (ctx) => ++ctx.state.visitCount,
    sendIncrement: (ctx, counterId: string) => ctx.send(durableCounter, counterId).add(1),
    scheduleIncrement(ctx, { counterId, afterMs }: { counterId: string; afterMs: number }) {
      ctx.schedule("increment", { method: "sendIncrement", input: counterId, afterMs });
    },
  },
});

export const sender = defineEntity({
  name: "sender",
  initial: () => null,
  commands: {
    sendMessages(ctx, { messageCount, receiverCount }: { messageCount: number; receiverCount: number }) {
      for (let index = 0; index < messageCount; index++)
        ctx.send(creditedAccount, String(index % receiverCount)).credit();
    },
  },
});
