import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { box } from "../../fixtures/box.ts";
import { counter } from "../../fixtures/counter.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { captureRejection } from "../../support/outcomes.ts";
import { runConcurrently } from "../../support/sequence.ts";

const wallet = defineEntity({
  name: "wallet",
  initial: () => 0,
  commands: {
    fund: (ctx) => ++ctx.state,
    spend(ctx) {
      if (ctx.state === 0) throw Object.assign(new Error("empty"), { balance: 0 });
      return --ctx.state;
    },
  },
});

const cluster = useSharedCluster({ entities: [counter, box, wallet], routerCount: 2 });
const KEY_OPTIONS = { idempotencyKey: "pay-81" };

test("concurrent calls with the same idempotency key are applied once, and all get the first reply", async () => {
  const clients = await runConcurrently(4, (ordinal) => cluster.connect({ direct: ordinal % 2 === 0 }));
  const replies = await runConcurrently(40, (ordinal) =>
    clients[ordinal % 4].entity(counter, "race").add(5, KEY_OPTIONS),
  );
  expect(new Set(replies)).toEqual(new Set([5]));
  const entity = cluster.client.entity(counter, "race");
  expect([await entity.add(1), await entity.add(5, KEY_OPTIONS), await entity.count()]).toEqual([6, 5, 6]);
});

test("an idempotency key is scoped to 1 entity", async () => {
  expect(
    await runConcurrently(2, (ordinal) =>
      cluster.client.entity(counter, `own-${ordinal}`).add(ordinal, KEY_OPTIONS),
    ),
  ).toEqual([1, 2]);
});

test("reusing a key with another input or method is rejected, and the original call still gets its reply", async () => {
  const entity = cluster.client.entity(counter, "reuse");
  await entity.add(5, KEY_OPTIONS);
  for (const reuseKey of [() => entity.add(6, KEY_OPTIONS), () => entity.remove(5 as never, KEY_OPTIONS)]) {
    expect(await captureRejection(reuseKey())).toMatchObject({
      code: "invalid_input",
      applied: "no",
      message: expect.stringContaining('"pay-81" was used on counter "reuse" with another method or input'),
    });
  }
  expect([await entity.add(5, KEY_OPTIONS), await entity.count()]).toEqual([5, 5]);
});

test.for([
  { kind: "plain", amount: 1 },
  { kind: "rich", amount: 1n },
])("the property order of a $kind input does not affect deduplication", async ({ kind, amount }) => {
  const entity = cluster.client.entity(box, kind);
  await entity.put({ amount, to: "bob" }, KEY_OPTIONS);
  expect(await entity.put({ to: "bob", amount }, KEY_OPTIONS)).toEqual({ amount, to: "bob" });
});

test("a rejection is replayed too, even after the command would succeed", async () => {
  const entity = cluster.client.entity(wallet, "a");
  const firstError = await captureRejection(entity.spend(undefined, KEY_OPTIONS));
  await entity.fund();
  expect(await captureRejection(entity.spend(undefined, KEY_OPTIONS))).toMatchObject({
    code: "rejected",
    cause: firstError.cause,
  });
  expect(await entity.spend()).toBe(0);
});

test("an idempotency key persists after delete()", async () => {
  const entity = cluster.client.entity(counter, "deleted");
  await entity.add(5, KEY_OPTIONS);
  await entity.remove();
  expect([await entity.add(5, KEY_OPTIONS), await entity.exists()]).toEqual([5, false]);
});
