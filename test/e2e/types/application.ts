// Compiled, never run: see types.test.ts.
import { expectTypeOf } from "vitest";
import type { Client } from "../../../client/index.ts";
import { defineEntity, defineResource, isSendFailure } from "../../../entity/index.ts";

const rates = defineResource({ open: async () => ({ euro: 1.1 }), close: (resource) => resource.euro });

const wallet = defineEntity({
  name: "wallet",
  version: 2,
  migrate: (oldState: { dollars: number }) => ({ cents: oldState.dollars * 100 }),
  initial: () => ({ cents: 0 }),
  commands: {
    credit: (ctx, cents: number) => (ctx.state.cents += cents),
    async pay(ctx, to: string) {
      ctx.send(wallet, to).credit(1, { replyTo: "credit" });
      ctx.schedule("later", { method: "credit", input: 1, afterMs: 5 });
      expectTypeOf(await ctx.use(rates)).toEqualTypeOf<{ euro: number }>();
      expectTypeOf(await ctx.call(wallet, to).cents()).toEqualTypeOf<number>();
      // @ts-expect-error a typo in the timer's method
      ctx.schedule("later", { method: "credt", afterMs: 5 });
      // @ts-expect-error a timer needs a schedule
      ctx.schedule("later", { method: "credit" });
      // @ts-expect-error a typo in replyTo
      ctx.send(wallet, to).credit(1, { replyTo: "credt" });
      // @ts-expect-error wrong argument type
      ctx.send(wallet, to).credit("1");
      // @ts-expect-error only commands are sent
      ctx.send(wallet, to).cents();
      // @ts-expect-error only queries are called
      await ctx.call(wallet, to).credit(1);
      return to;
    },
  },
  queries: {
    cents: (ctx) => ctx.state.cents,
    isAbove: (ctx, threshold: number) => ctx.state.cents > threshold,
  },
  onSendFailed(ctx, failure) {
    if (isSendFailure(failure, wallet, "credit")) ctx.state.cents += failure.input;
  },
});

declare const client: Client;
expectTypeOf(client.entity(wallet, "a").pay("b")).toEqualTypeOf<Promise<string>>();
expectTypeOf(client.watch(wallet, "a", "isAbove", { input: 1 })).toEqualTypeOf<
  AsyncIterableIterator<boolean>
>();
// @ts-expect-error only queries are watched
client.watch(wallet, "a", "credit");
