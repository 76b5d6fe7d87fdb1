import { defineEntity, defineList, defineSortedMap } from "shardling";
import { createValue } from "./plain-state.ts";

/** Keys sort in a different order from their indexes, as real ids do. */
const getHash = (index: number) => Math.imul(index, 0x9e3779b1) >>> 0;
const formatKey = (index: number) => getHash(index).toString(16).padStart(8, "0");

export const table = defineEntity({
  name: "table",
  initial: () => null,
  collections: { rows: defineSortedMap<ReturnType<typeof createValue>>(), log: defineList() },
  commands: {
    async fillMap(ctx, indexes: number[]) {
      for (const index of indexes) await ctx.collections.rows.set(formatKey(index), createValue(index));
    },
    async fillList(ctx, entryCount: number) {
      for (let index = 0; index < entryCount; index++) await ctx.collections.log.push(createValue(index));
    },
    set: (ctx, index: number) => ctx.collections.rows.set(formatKey(index), createValue(ctx.now)),
    push: (ctx) => ctx.collections.log.push(createValue(ctx.now)),
  },
  queries: {
    get: (ctx, index: number) => ctx.collections.rows.get(formatKey(index)),
    /** Returns the number of entries that it read. */
    async scan(ctx) {
      let entryCount = 0;
      for (let start = ""; ;) {
        const entries = await ctx.collections.rows.getRange({ start, limit: 1000 });
        if (entries.length === 0) return entryCount;
        entryCount += entries.length;
        start = `${entries.at(-1)![0]}\0`;
      }
    },
  },
});

/** Returns the indexes below `entryCount` in key order, so that a bulk load appends to the tree. */
export function sortIndexesByKey(entryCount: number): number[] {
  return Array.from({ length: entryCount }, (_, index) => index).sort((a, b) => getHash(a) - getHash(b));
}
