// Compiled, never run: see types.test.ts.
import { expectTypeOf } from "vitest";
import { z } from "zod";
import type { Client } from "../../../client/index.ts";
import { defineEntity } from "../../../entity/index.ts";

const account = defineEntity({
  name: "account",
  initial: (id) => ({ owner: id, balance: 0, history: [] as number[] }),
  commands: {
    deposit(ctx, amount: number) {
      expectTypeOf(ctx.id).toEqualTypeOf<string>();
      expectTypeOf(ctx.state).toEqualTypeOf<{ owner: string; balance: number; history: number[] }>();
      return (ctx.state.balance += amount);
    },
    withdraw: {
      input: z.object({ amount: z.string().transform(Number) }),
      async run(ctx, input) {
        expectTypeOf(input).toEqualTypeOf<{ amount: number }>();
        return { balance: (ctx.state.balance -= input.amount) };
      },
    },
    rename: { run: (ctx, owner: string) => void (ctx.state.owner = owner) },
    close: (ctx) => ctx.delete(),
    echo: (_ctx, text?: string) => text,
  },
  queries: {
    balance: (ctx) => ctx.state.balance,
    isAbove: { input: z.number(), run: (ctx, threshold) => ctx.state.balance > threshold },
    mutateState(ctx) {
      // @ts-expect-error a query's state is read-only
      ctx.state.balance = 1;
      // @ts-expect-error nested values are read-only too
      ctx.state.history.push(1);
      // @ts-expect-error only commands delete
      ctx.delete();
    },
  },
});

const line = defineEntity({
  name: "line",
  id: ["orderId", "line"],
  shardKey: ["orderId"],
  root: account,
  initial: (id) => ({ order: id.orderId }),
  queries: { id: (ctx) => ctx.id },
});

// @ts-expect-error shardKey must be a subset of id
defineEntity({ name: "bad", id: ["a"], shardKey: ["b"], initial: () => 0 });

declare const client: Client;
const alice = client.entity(account, "alice");

expectTypeOf(alice.deposit(1)).toEqualTypeOf<Promise<number>>();
expectTypeOf(alice.withdraw({ amount: "1" })).toEqualTypeOf<Promise<{ balance: number }>>();
expectTypeOf(alice.rename("a")).toEqualTypeOf<Promise<undefined>>();
expectTypeOf(alice.close()).toEqualTypeOf<Promise<void>>();
expectTypeOf(alice.echo()).toEqualTypeOf<Promise<string | undefined>>();
expectTypeOf(alice.isAbove(3)).toEqualTypeOf<Promise<boolean>>();
expectTypeOf(alice.balance(undefined, { timeoutMs: 5 })).toEqualTypeOf<Promise<number>>();
expectTypeOf(client.entity<typeof account>("account", "alice")).toEqualTypeOf<typeof alice>();
expectTypeOf(client.entity(line, { orderId: "o", line: 1 }).id()).toEqualTypeOf<
  Promise<{ readonly orderId: string; readonly line: string }>
>();

// @ts-expect-error wrong argument type
void alice.deposit("1");
// @ts-expect-error missing argument
void alice.deposit();
// @ts-expect-error callers pass the schema's input, not its output
void alice.withdraw({ amount: 1 });
// @ts-expect-error options are always second
void alice.balance({ timeoutMs: 5 });
// @ts-expect-error no such method
void alice.depost(1);
// @ts-expect-error a string id for a composite type
client.entity(line, "o");
// @ts-expect-error an attribute is missing
client.entity(line, { orderId: "o" });
// @ts-expect-error a composite id for a string type
client.entity(account, { name: "alice" });
// @ts-expect-error the name belongs to another type
client.entity<typeof account>("line", "alice");
