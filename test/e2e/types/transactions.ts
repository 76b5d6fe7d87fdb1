// Compiled, never run: see types.test.ts.
import { expectTypeOf } from "vitest";
import { z } from "zod";
import type { Client } from "../../../client/index.ts";
import { defineEntity, defineTransaction } from "../../../entity/index.ts";

const account = defineEntity({
  name: "account",
  initial: () => ({ cents: 0 }),
  commands: { deposit: (ctx, cents: number) => (ctx.state.cents += cents) },
  internalCommands: { reset: (ctx) => void (ctx.state.cents = 0) },
  queries: { getCents: (ctx) => ctx.state.cents },
});

const seat = defineEntity({
  name: "seat",
  id: ["row", "number"],
  initial: () => "",
  commands: { assign: (ctx, owner: string) => (ctx.state = owner) },
});

const purchase = defineTransaction({
  name: "purchase",
  input: z.object({ buyer: z.string(), sellers: z.array(z.string()), cents: z.string().transform(Number) }),
  entities: ({ buyer, sellers }, entity) => ({
    buyer: entity(account, buyer),
    sellers: sellers.map((id) => entity(account, id)),
    seat: entity(seat, { row: 1, number: 2 }),
  }),
  async run(participants, { cents }, ctx) {
    const { buyer, sellers } = participants;
    expectTypeOf(cents).toEqualTypeOf<number>();
    expectTypeOf(ctx.now).toEqualTypeOf<number>();
    expectTypeOf(await participants.seat.assign("a")).toEqualTypeOf<string>();
    expectTypeOf(await sellers[0]!.deposit(cents)).toEqualTypeOf<number>();
    await buyer.reset();
    // @ts-expect-error the argument is a number
    await buyer.deposit("1");
    // @ts-expect-error a participant takes no call options
    await buyer.deposit(1, { timeoutMs: 1 });
    // @ts-expect-error it is not declared
    await participants.bank.deposit(1);
    return { balance: await buyer.getCents() };
  },
});

const annotated = defineTransaction({
  name: "annotated",
  entities: (id: string, entity) => ({ target: entity(account, id) }),
  run: ({ target }, id) => (expectTypeOf(id).toEqualTypeOf<string>(), target.getCents()),
});

const withoutInput = defineTransaction({
  name: "withoutInput",
  // @ts-expect-error a seat has a composite id
  entities: (_input, entity) => ({ target: entity(seat, "1A") }),
  run: () => true,
});

defineEntity({
  name: "order",
  initial: () => 0,
  commands: {
    pay(ctx) {
      ctx.sendTransaction(annotated, "a", { replyTo: "setCents" });
      // @ts-expect-error the input is a string
      ctx.sendTransaction(annotated, 1);
      // @ts-expect-error the result is a boolean
      ctx.sendTransaction(withoutInput, undefined, { replyTo: "setCents" });
    },
    setCents: { input: z.number(), run: (ctx, cents) => (ctx.state = cents) },
  },
});

export async function useTransactions(client: Client): Promise<void> {
  const input = { buyer: "a", sellers: ["b"], cents: "1" };
  expectTypeOf(await client.runTransaction(purchase, input, { idempotencyKey: "k" })).toEqualTypeOf<{
    balance: number;
  }>();
  expectTypeOf(await client.runTransaction<typeof annotated>("annotated", "a")).toEqualTypeOf<number>();
  expectTypeOf(await client.runTransaction(withoutInput)).toEqualTypeOf<boolean>();
  // @ts-expect-error a caller passes the schema's input, not its output
  await client.runTransaction(purchase, { ...input, cents: 1 });
  // @ts-expect-error the input is missing
  await client.runTransaction(annotated);
  // @ts-expect-error an entity is no transaction
  await client.runTransaction(account);
}
