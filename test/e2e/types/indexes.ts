// Compiled, never run: see types.test.ts.
import type { Client } from "../../../client/index.ts";
import { defineEntity } from "../../../entity/index.ts";

const order = defineEntity({
  name: "order",
  id: ["shop", "number"],
  initial: () => ({ customer: "", total: 0 }),
  indexes: {
    byCustomer: {
      key: (state) => state.customer || undefined,
      sort: (state) => state.total,
      select: (state) => ({ total: state.total }),
    },
    byTotal: { key: (state) => state.total, unique: true },
  },
  commands: { add: (ctx, cents: number) => (ctx.state.total += cents) },
});

export const invalid = defineEntity({
  name: "invalid",
  initial: () => ({ tags: [""] }),
  // @ts-expect-error -- an array is not a key.
  indexes: { byTags: { key: (state) => state.tags } },
});

declare const client: Client;
const { items } = await client.queryIndex(order, "byCustomer", { key: "alice" });
export const item: { id: { shop: string; number: string }; value: { total: number } } | undefined = items[0];
export const total: Promise<number> = client.entity(order, items[0]!.id).add(1);
// @ts-expect-error -- the selected value has no such field.
export const customer = items[0]!.value.customer;
// @ts-expect-error -- there is no such index.
await client.queryIndex(order, "byShop", { key: "a" });
// @ts-expect-error -- the key is a number.
await client.queryIndex(order, "byTotal", { key: "a" });
export const shop: string = (await client.listEntities(order)).items[0]!.id.shop;
