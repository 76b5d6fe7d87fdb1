import { expect, test } from "vitest";
import { defineCache, defineEntity } from "../../../entity/index.ts";
import { createTestCluster } from "../../../testing/index.ts";

test("an entity reads a cache with ctx.call and invalidates it with ctx.send", async () => {
  let loadCount = 0;
  const price = defineCache({ name: "price", ttlMs: 60_000, load: (sku) => `${sku} ${++loadCount}` });
  const shop = defineEntity({
    name: "shop",
    initial: () => null,
    commands: { reprice: (ctx, sku) => ctx.send(price, sku).invalidate() },
    queries: { getPrice: (ctx, sku) => ctx.call(price, sku).get() },
  });
  await using cluster = await createTestCluster({ entities: [price, shop] });
  const entity = cluster.client.entity(shop, "main");

  expect([await entity.getPrice("tea"), await entity.getPrice("tea")]).toEqual(["tea 1", "tea 1"]);
  await entity.reprice("tea");
  await cluster.settle();
  expect(await entity.getPrice("tea")).toBe("tea 2");
});
