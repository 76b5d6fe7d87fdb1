// Compiled, never run: see types.test.ts.
import type { Client, ListEntry } from "../../../client/index.ts";
import { defineEntity, defineList, defineSortedMap, type EntityReference } from "../../../entity/index.ts";

export const concert = defineEntity({
  name: "concert",
  initial: () => ({ revenue: 0 }),
  collections: {
    seats: defineSortedMap<{ price: number }>(),
    sales: defineList<string>({ subscribable: true }),
    notes: defineList<string>(),
  },
  commands: {
    async sell(ctx, seat: string) {
      // @ts-expect-error -- the value has the wrong type.
      await ctx.collections.seats.set(seat, { price: "1" });
      // @ts-expect-error -- there is no such collection.
      await ctx.collections.tickets.get(seat);
      return ctx.collections.sales.push(seat);
    },
  },
  queries: {
    async getPrice(ctx, seat: string) {
      // @ts-expect-error -- a query cannot write.
      await ctx.collections.sales.push(seat);
      return (await ctx.collections.seats.get(seat))?.price;
    },
  },
});

declare const reference: EntityReference<typeof concert>;
export const saleIndex: Promise<number> = reference.sell("a");
// @ts-expect-error -- the seat may not exist.
export const price: Promise<number> = reference.getPrice("a");

declare const client: Client;
export const sales: AsyncIterable<ListEntry<string>> = client.subscribe(concert, "a", "sales");
// @ts-expect-error -- the values are strings.
export const numbers: AsyncIterable<ListEntry<number>> = client.subscribe(concert, "a", "sales");
// @ts-expect-error -- the list is not subscribable.
client.subscribe(concert, "a", "notes");
// @ts-expect-error -- it is a sorted map.
client.subscribe(concert, "a", "seats");
