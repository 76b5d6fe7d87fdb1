// Compiled, never run: see types.test.ts.
import { expectTypeOf } from "vitest";
import { z } from "zod";
import type { Client } from "../../../client/index.ts";
import { type CommandContext, defineEntity, isSendFailure } from "../../../entity/index.ts";

const payment = defineEntity({
  name: "payment",
  initial: () => 0,
  commands: { charge: (_ctx, cents: number) => ({ receipt: String(cents) }) },
  internalCommands: { refund: (ctx, cents: number) => (ctx.state -= cents) },
});

const setCents = (ctx: CommandContext<{ cents: number }>, cents: number) => (ctx.state.cents = cents);

const order = defineEntity({
  name: "order",
  initial: () => ({ cents: 0 }),
  commands: {
    remind: { input: z.string().transform(Number), run: (ctx, count) => (ctx.state.cents += count) },
    scheduleTimers(ctx) {
      ctx.schedule("t", { method: "remind", input: "1", afterMs: 1 });
      ctx.schedule("t", { method: "setCents", input: 1, afterMs: 1 });
      ctx.schedule("t", { method: "expire", afterMs: 1 });
      // @ts-expect-error a timer passes the schema's input, not its output
      ctx.schedule("t", { method: "remind", input: 1, afterMs: 1 });
      // @ts-expect-error the input is missing
      ctx.schedule("t", { method: "remind", afterMs: 1 });
      // @ts-expect-error the schema takes a number
      ctx.schedule("t", { method: "setCents", input: "1", afterMs: 1 });
      // @ts-expect-error no such command
      ctx.schedule("t", { method: "expir", afterMs: 1 });
    },
    // @ts-expect-error an expression body is checked too
    scheduleOnce: (ctx) => ctx.schedule("t", { method: "markPaid", input: 1, afterMs: 1 }),
    // Inference survives a result that depends on the entity itself.
    readOther: (ctx) => ctx.call(order, "b").getCents(),
    pay(ctx) {
      ctx.send(payment, "a").charge(1, { replyTo: "markPaid" });
      ctx.send(payment, "a").charge(1, { replyTo: "expire" });
      ctx.send(payment, "a").refund(1, { replyTo: "setCents" });
      // @ts-expect-error the reply is a number, not a receipt
      ctx.send(payment, "a").refund(1, { replyTo: "markPaid" });
      // @ts-expect-error the reply is a receipt, not a number
      ctx.send(payment, "a").charge(1, { replyTo: "setCents" });
      // @ts-expect-error wrong argument of an internal command
      ctx.send(payment, "a").refund("1");
    },
  },
  internalCommands: {
    markPaid: { input: z.object({ receipt: z.string() }), run: (_ctx, { receipt }) => receipt },
    setCents: { input: z.number(), run: (ctx, cents) => setCents(ctx, cents) },
    expire(ctx) {
      // @ts-expect-error internal commands are checked too
      ctx.schedule("t", { method: "setCents", input: "1", afterMs: 1 });
    },
  },
  queries: { getCents: (ctx) => ctx.state.cents },
  onSendFailed(ctx, failure) {
    // @ts-expect-error the input may be that of any send
    ctx.state.cents += failure.input;
    if (isSendFailure(failure, payment, "refund")) expectTypeOf(failure.input).toEqualTypeOf<number>();
    // @ts-expect-error no such command
    isSendFailure(failure, payment, "refnd");
  },
});

// @ts-expect-error the argument of onSendFailed is a SendFailure
defineEntity({ name: "bad", initial: () => 0, onSendFailed(_ctx, _failure: { input: number }) {} });

declare const client: Client;
expectTypeOf(client.entity(order, "a").remind("1")).toEqualTypeOf<Promise<number>>();
expectTypeOf(client.entity(order, "a").readOther()).toEqualTypeOf<Promise<number>>();
// @ts-expect-error a client has no internal commands
void client.entity(order, "a").expire();
