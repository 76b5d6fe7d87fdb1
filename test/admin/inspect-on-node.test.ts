/** Tests the admin operations that read an entity through its node. */
import { describe, expect, test } from "vitest";
import { defineEntity, defineList, defineSortedMap } from "../../entity/index.ts";
import { type FixedLatencyCluster, startFixedLatencyCluster } from "../harness/simulated/start-cluster.ts";
import { createArray } from "../support/create-array.ts";

const defineShelf = (durable: boolean) =>
  defineEntity({
    name: "shelf",
    durable,
    initial: () => ({ createdAt: new Date(0) }),
    collections: { books: defineSortedMap<unknown>(), loans: defineList<unknown>() },
    commands: {
      async addEntries(ctx, { keys, valueLength }: { keys: string[]; valueLength: number }) {
        for (const key of keys) {
          await ctx.collections.books.set(key, key.padEnd(valueLength));
          await ctx.collections.loans.push(new Set([key]));
        }
      },
      trimLoans: (ctx, index: number) => ctx.collections.loans.trimBefore(index),
      scheduleTimers(ctx) {
        ctx.schedule("audit", { method: "trimLoans", input: 3, cron: "0 9 1 1 *", timeZone: "Asia/Tokyo" });
        ctx.schedule("skipped", { method: "trimLoans", input: 5, afterMs: 60_000 });
      },
    },
  });

async function startShelfCluster(durable: boolean, keys: string[], valueLength = 100) {
  const shelf = defineShelf(durable);
  const cluster = await startFixedLatencyCluster({ entities: [shelf] });
  const entity = cluster.client.entity(shelf, "s");
  await cluster.runUntil(entity.addEntries({ keys, valueLength }));
  return { cluster, entity };
}

const readPage = (cluster: FixedLatencyCluster, input: object) =>
  cluster.runAdminOperation("readCollection", { type: "shelf", id: "s", ...input });

/** Returns the keys of each page. */
async function readAllPages(cluster: FixedLatencyCluster, input: object) {
  const pages: unknown[][] = [];
  let position = {};
  for (;;) {
    const { entries, nextStart } = await readPage(cluster, { ...input, ...position });
    pages.push(entries.map(({ key }) => key));
    if (nextStart === null) return pages;
    position = { start: nextStart };
  }
}

test("inspect returns the state, collections and pending work of a volatile entity, and does not create one", async () => {
  const { cluster, entity } = await startShelfCluster(false, ["a", "b"]);
  await cluster.runUntil(entity.scheduleTimers());
  await cluster.runAdminOperation("resolvePendingItem", {
    type: "shelf",
    id: "s",
    action: "skip",
    sequence: 2,
  });
  expect(await cluster.runAdminOperation("inspect", { type: "shelf", id: "s" })).toMatchObject({
    durable: false,
    exists: true,
    state: { createdAt: "1970-01-01T00:00:00.000Z" },
    recordBytes: 0,
    collections: [
      { name: "books", entryCount: 2 },
      { name: "loans", entryCount: 2 },
    ],
    timers: [{ sequence: 1, name: "audit", input: 3, timeZone: "Asia/Tokyo" }],
    deadLetters: [{ kind: "timer", subject: "skipped", method: "trimLoans", input: 5 }],
  });
  for (let count = 0; count < 2; count++)
    expect(await cluster.runAdminOperation("inspect", { type: "shelf", id: "other" })).toMatchObject({
      exists: false,
      timers: [],
    });
  expect(await cluster.runAdminOperation("entities", { type: "shelf" })).toMatchObject({
    durable: false,
    cursor: null,
  });
});

describe.for([true, false])("readCollection with durable: %s", (durable) => {
  test("returns each entry once, in both directions", async () => {
    const keys = ["", "\0", "\0\0", "\uffff", ...createArray(116, (index) => `key ${index}`)];
    const { cluster, entity } = await startShelfCluster(durable, keys);
    await cluster.runUntil(entity.trimLoans(20));
    const keysByName = { books: keys.toSorted(), loans: createArray(100, (index) => 20 + index) };
    for (const [name, expectedKeys] of Object.entries(keysByName))
      for (const limit of [1, 60]) {
        const pages = await readAllPages(cluster, { name, limit });
        expect(pages).toHaveLength(Math.ceil(expectedKeys.length / limit));
        expect(pages.flat()).toEqual(expectedKeys);
        const reversePages = await readAllPages(cluster, { name, limit, reverse: true });
        expect(reversePages.flat()).toEqual(expectedKeys.toReversed());
      }
    expect(await readPage(cluster, { name: "loans", start: 119 })).toEqual({
      entries: [{ key: 119, value: ["key 115"] }],
      nextStart: null,
    });
    expect(await readPage(cluster, { name: "books", id: "other" })).toEqual({ entries: [], nextStart: null });
  });
});

test("readCollection shortens a page of large entries", async () => {
  const { cluster } = await startShelfCluster(true, ["a", "b", "c", "d"], 250_000);
  expect(await readAllPages(cluster, { name: "books" })).toEqual([["a", "b", "c"], ["d"]]);
});

test("readCollection names the invalid parameter", async () => {
  const { cluster } = await startShelfCluster(true, []);
  const cases = [
    [{ name: "constructor" }, 'shelf has no collection "constructor"; it has books, loans'],
    [{ name: "loans", start: "1" }, 'start must be an integer for the list loans; got "1"'],
    [{ name: "books", start: 1 }, "start must be a string for the sortedMap books; got 1"],
    [{ name: "books", limit: 1001 }, "limit must be an integer from 1 to 1000; got 1001"],
    [{ name: "books", reverse: "yes" }, "reverse must be true or false"],
    [{}, "name must be a non-empty string"],
  ] as const;
  for (const [input, message] of cases) await expect(readPage(cluster, input)).rejects.toThrow(message);
});
