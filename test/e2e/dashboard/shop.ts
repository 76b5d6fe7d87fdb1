/** The application that the dashboard shows in `behind-proxy.test.ts`. */
import {
  defineEntity,
  defineList,
  defineSortedMap,
  defineTask,
  defineWorkflow,
} from "../../../entity/index.ts";

export const mailServer = { isDown: true };

export const mailbox = defineEntity({
  name: "mailbox",
  initial: () => [] as unknown[],
  commands: {
    deliverConfirmation(ctx, message: unknown) {
      if (mailServer.isDown) throw new Error("550 the recipient's mailbox is unavailable");
      ctx.state.push(message);
    },
  },
  queries: { listMessages: (ctx) => ctx.state },
});

export const chargeCard = defineTask({
  name: "chargeCard",
  retry: { initialDelayMs: 86_400_000 },
  run(_ctx, _card: string) {
    throw new Error("503 from the payment provider");
  },
});

const defineAccount = (name: string, durable: boolean) =>
  defineEntity({
    name,
    durable,
    initial: () => ({ cents: 0 }),
    collections: { seats: defineSortedMap<unknown>(), statements: defineList<unknown>() },
    commands: {
      deposit: (ctx, cents: number) => (ctx.state.cents += cents),
      scheduleInterest(ctx, name: string) {
        ctx.schedule(name, {
          method: "deposit",
          input: 42,
          cron: "0 9 1 1 *",
          timeZone: "America/Los_Angeles",
        });
      },
      sendConfirmation: (ctx, message: unknown) => ctx.send(mailbox, "bob").deliverConfirmation(message),
      enqueueCharge: (ctx, card: string) => ctx.enqueueTask(chargeCard, card),
      async addEntries(ctx, entries: [key: string, value: unknown][]) {
        for (const [key, value] of entries) {
          await ctx.collections.seats.set(key, value);
          await ctx.collections.statements.push(value);
        }
      },
    },
    queries: { getBalance: (ctx) => ctx.state.cents },
  });

export const account = defineAccount("account", true);
export const session = defineAccount("session", false);

/** Set it to change the code of `checkout` for the runs in flight. */
export const checkoutCode = { firstStepName: "quote" };

export const checkout = defineWorkflow({
  name: "checkout",
  async run(ctx, sku: string) {
    await ctx.runStep(checkoutCode.firstStepName, () => ({ sku }));
    await ctx.callEntity("reserve", account, ctx.id).deposit(5);
    ctx.addCompensation("reserve", () => ctx.callEntity("release", account, ctx.id).deposit(-5));
    return await ctx.waitForSignal("shipped", { timeoutMs: 86_400_000 });
  },
});
