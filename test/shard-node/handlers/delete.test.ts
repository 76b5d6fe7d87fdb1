import { expect, test } from "vitest";
import { defineEntity, defineSortedMap } from "../../../entity/index.ts";
import { counter } from "../../fixtures/counter.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";

const order = defineEntity({
  name: "order",
  initial: () => ({ total: 0 }),
  collections: { items: defineSortedMap<number>() },
  commands: {
    deleteAndAddItem(ctx) {
      ctx.delete();
      return ctx.collections.items.set("tea", 1);
    },
    setTotal: (ctx, total: number) => void (ctx.state.total = total),
    deleteAndAssign(ctx) {
      ctx.delete();
      ctx.state = { total: 2 };
    },
    deleteAndMutate(ctx, readsFirst: boolean) {
      if (readsFirst) ctx.state.total++;
      ctx.delete();
      return ++ctx.state.total;
    },
    deleteAndRead(ctx) {
      ctx.delete();
      return ctx.state.total;
    },
    deleteWithOptions: (ctx, options: any) => ctx.delete(options),
    sendAndDelete(ctx): void {
      ctx.send(counter, "a").add(5, { replyTo: "setTotal" });
      ctx.delete();
    },
  },
  queries: { getTotal: (ctx) => (ctx.exists ? ctx.state.total : null) },
});

async function startOrder() {
  const cluster = await startFastForwardCluster({ entities: [order, counter] });
  const entity = cluster.client.entity(order, "a");
  await entity.setTotal(1);
  return { cluster, entity };
}

test("a change to the state after ctx.delete fails the command, and a read does not", async () => {
  const { entity } = await startOrder();
  const error = {
    code: "invalid_input",
    message: expect.stringContaining("the state after ctx.delete()"),
  };
  await expect(entity.deleteAndAssign()).rejects.toMatchObject(error);
  for (const readsFirst of [false, true])
    await expect(entity.deleteAndMutate(readsFirst)).rejects.toMatchObject(error);
  await expect(entity.deleteAndAddItem()).rejects.toThrow('change collection "items" after ctx.delete()');
  expect([await entity.deleteAndRead(), await entity.getTotal()]).toEqual([1, null]);
});

test("ctx.delete refuses invalid options", async () => {
  const { entity } = await startOrder();
  for (const options of [true, null, { purge: "yes" }, { prune: true }])
    await expect(entity.deleteWithOptions(options)).rejects.toMatchObject({ code: "invalid_input" });
  expect(await entity.getTotal()).toBe(1);
});

test("a replyTo that arrives at a deleted entity is a dead letter, which an operator can replay", async () => {
  const { cluster, entity } = await startOrder();
  await entity.sendAndDelete();
  await cluster.advance(1000);
  expect(await entity.getTotal()).toBeNull();
  expect(await cluster.listDeadLetters()).toMatchObject([
    {
      method: "setTotal",
      input: 5,
      error: 'the result of a send or task arrived after order "a" was deleted',
    },
  ]);
  await cluster.runAdminOperation("resolveDeadLetters", { type: "order", id: "a", action: "replay" });
  await cluster.advance(1000);
  expect(await entity.getTotal()).toBe(5);
});
