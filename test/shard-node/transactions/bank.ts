/** Accounts, and a transaction that runs a script of calls on them, for the tests of this directory. */
import { z } from "zod";
import {
  defineEntity,
  defineError,
  defineList,
  defineTransaction,
  RetryableError,
  type SendFailure,
} from "../../../entity/index.ts";

export const InsufficientFunds = defineError("InsufficientFunds", z.object({ missing: z.number() }));

export const account = defineEntity({
  name: "account",
  initial: () => ({ cents: 100, seat: undefined as string | undefined, notes: [] as unknown[] }),
  collections: { history: defineList<string>() },
  indexes: {
    bySeat: { key: (state) => state.seat, unique: true },
    byCents: { key: (state) => state.cents },
  },
  commands: {
    deposit: (ctx, cents: number) => (ctx.state.cents += cents),
    withdraw(ctx, cents: number) {
      if ((ctx.state.cents -= cents) < 0) throw new InsufficientFunds({ missing: -ctx.state.cents });
    },
    setSeat: (ctx, seat: string | undefined) => void (ctx.state.seat = seat),
    note: (ctx, note: unknown) => void ctx.state.notes.push(note),
    record: (ctx, line: string) => ctx.collections.history.push(line),
    startEffects(ctx, targetId: string): void {
      ctx.schedule("timer", { method: "note", input: "timer", afterMs: 1000 });
      ctx.send(account, targetId).note("send");
      ctx.emit("event");
    },
    close: (ctx, purge: boolean) => ctx.delete({ purge }),
    failTransiently() {
      throw new RetryableError("the service is down");
    },
    async readOther(ctx, id: string): Promise<void> {
      try {
        await ctx.call(account, id).getCents();
      } catch {
        ctx.state.cents = 0;
      }
    },
    sendTransfers(ctx, transfers: { from: string; to: string; cents: number }[]): void {
      for (const input of transfers) ctx.sendTransaction(transfer, input, { replyTo: "note" });
    },
  },
  internalCommands: {
    describeCall: ({ caller, metadata, transaction }) => ({ caller, metadata, transaction }),
  },
  onSendFailed: (ctx, { method, error }: SendFailure) =>
    ctx.state.notes.push(`${method}: ${error.cause.name}`),
  queries: {
    getCents: (ctx) => ctx.state.cents,
    getState: (ctx) => ({ ...ctx.state, exists: ctx.exists }),
    countIntactLines: async (ctx, line: string) =>
      (await ctx.collections.history.getRange({})).filter(([, other]) => other === line).length,
    getHistory: async (ctx) => (await ctx.collections.history.getRange({})).map(([, line]) => line),
  },
});

export const transfer = defineTransaction({
  name: "transfer",
  input: z.object({ from: z.string(), to: z.string(), cents: z.int().positive() }),
  entities: ({ from, to }, entity) => ({ from: entity(account, from), to: entity(account, to) }),
  async run({ from, to }, { cents }): Promise<number> {
    const balance = await to.deposit(cents);
    await from.withdraw(cents);
    return balance;
  },
});

export type Step = [id: string, method: string, input?: unknown];

export const script = defineTransaction({
  name: "script",
  entities: (steps: Step[], entity) => ({ accounts: steps.map(([id]) => entity(account, id)) }),
  async run({ accounts }, steps) {
    const replies: unknown[] = [];
    for (const [index, [, method, input]] of steps.entries())
      replies.push(await (accounts[index] as any)[method](input));
    return replies;
  },
});
