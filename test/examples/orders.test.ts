import type { DomainEvent } from "shardling";
import { createTestCluster } from "shardling/testing";
import { expect, onTestFinished, test } from "vitest";
import { order, orderLine } from "../../examples/orders/entities.ts";

const MINUTE_MS = 60_000;
const TEA = { product: "tea", cents: 250, quantity: 2 };

async function setUpShop() {
  const events: DomainEvent[] = [];
  const cluster = await createTestCluster({
    entities: [order, orderLine],
    onEvent: (event) => events.push(event),
  });
  onTestFinished(cluster.close);
  const firstLine = cluster.client.entity(orderLine, { orderId: "o1", line: 1 });
  return { ...cluster, events, firstLine, cart: cluster.client.entity(order, "o1") };
}

test("a placed order totals its lines, emits 1 event and no longer expires", async () => {
  const { cart, settle, advance, events } = await setUpShop();
  await expect(cart.place()).rejects.toThrow("not ready");
  await expect(cart.add({ ...TEA, quantity: NaN })).rejects.toThrow("an item needs");
  await Promise.all([cart.add(TEA), cart.add({ product: "jam", cents: 300, quantity: 1 })]);
  await settle();
  expect(await cart.place()).toBe(800);
  await expect(cart.add(TEA)).rejects.toThrow("has been placed");
  await advance(60 * MINUTE_MS);
  expect(await cart.summary()).toEqual({ status: "placed", lines: 2, confirmedLines: 2 });
  expect(events).toMatchObject([{ entity: { id: "o1" }, event: { type: "OrderPlaced", cents: 800 } }]);
});

test("a cart and its lines expire 30 minutes after its last change", async () => {
  const { cart, firstLine, advance } = await setUpShop();
  await cart.add(TEA);
  await advance(29 * MINUTE_MS);
  await cart.add(TEA);
  await advance(29 * MINUTE_MS);
  expect(await firstLine.total()).toBe(500);
  await advance(MINUTE_MS);
  expect([await cart.summary(), await firstLine.total()]).toEqual([undefined, 0]);
});
