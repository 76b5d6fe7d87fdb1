/** `compare` runs a copy of this file against other releases, so it must import only "shardling". */
import { type CommandContext, defineEntity } from "shardling";

interface CounterState {
  count: number;
  items?: ReturnType<typeof createItems>;
}

/** Returns small objects whose JSON has about `byteCount` bytes. */
export const createItems = (byteCount: number) =>
  Array.from({ length: Math.ceil(byteCount / 64) }, (_, index) => ({
    sku: `sku-${100_000 + index}`,
    quantity: index % 10,
    note: "gift-wrap, no card",
  }));

const counterSpec = {
  initial: (): CounterState => ({ count: 0 }),
  commands: {
    add: (ctx: CommandContext<CounterState>, amount: number) => (ctx.state.count += amount),
    echo: (_ctx: CommandContext<CounterState>, value: unknown) => value,
    fillState(ctx: CommandContext<CounterState>, byteCount: number) {
      ctx.state.items = createItems(byteCount);
    },
    changeItem(ctx: CommandContext<CounterState>, index: number) {
      const items = ctx.state.items!;
      return ++items[index % items.length]!.quantity;
    },
  },
};

export const durableCounter = defineEntity({
  ...counterSpec,
  name: "durable",
  queries: {
    getCount: (ctx) => ctx.state.count,
    getCachedCount: { cache: { ttlMs: 60_000 }, run: (ctx) => ctx.state.count },
  },
});

export const volatileCounter = defineEntity({ ...counterSpec, name: "volatile", durable: false });

export type CounterDefinition = typeof durableCounter | typeof volatileCounter;

/** Per process, so that 1 call covers every account on a node. */
let nodeCreditCount = 0;

export const creditedAccount = defineEntity({
  name: "credited",
  initial: () => ({ balance: 0 }),
  commands: {
    credit(ctx) {
      ctx.state.balance++;
      nodeCreditCount++;
    },
    /** It writes, so that its reply waits for a commit, as the credits before it do. */
    storeNodeCreditCount: (ctx) => (ctx.state.balance = nodeCreditCount),
    scheduleCredits(ctx, timerCount: number) {
      for (let index = 0; index < timerCount; index++)
        ctx.schedule(`t${index}`, { method: "credit", afterMs: 1 });
    },
  },
  queries: { getBalance: (ctx) => ctx.state.balance, getNodeCreditCount: () => nodeCreditCount },
});

export const debitedAccount = defineEntity({
  name: "debited",
  initial: () => ({ balance: 0 }),
  commands: {
    transfer(ctx, targetId: string) {
      ctx.state.balance--;
      ctx.send(creditedAccount, targetId).credit();
    },
  },
});
