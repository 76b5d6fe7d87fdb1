import { expect, test } from "vitest";
import { encodePageCursor } from "../../../core/codec/page-cursor.ts";
import { defineEntity, DuplicateKeyError } from "../../../entity/index.ts";
import { hashIndexKey } from "../../../rpc/index-protocol.ts";
import { encodeSortValue } from "../../../shard-node/indexes/row-codec.ts";
import { ALL_KEYS } from "../../../store/store.ts";
import { createTestCluster } from "../../../testing/index.ts";
import { defineMember } from "../../fixtures/member.ts";
import { startMemberCluster } from "../../harness/simulated/member-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { captureRejection } from "../../support/outcomes.ts";

/** Its checksum is valid for the key "red", whatever its position. */
const computeCursor = (position: string) =>
  encodePageCursor(hashIndexKey("member", "byTeam", "red"), position);

test("an index follows its key, sort value and selected value, and the entity's deletion", async () => {
  const { cluster, getMember, update, queryIndex, findIds } = await startMemberCluster({ nodeCount: 2 });
  await update("a", { team: "red", rank: 2, note: "first" });
  await update("b", { team: "red", rank: 1 });
  await update("c", { rank: 3 });
  expect(await findIds("byTeam", "red")).toEqual(["b", "a"]);
  await update("b", { rank: 10, note: "second" });
  await update("c", { team: 7 });
  expect(await findIds("byTeam", "7")).toEqual(["c"]);
  expect(await queryIndex("byTeam", { key: "red" })).toEqual({
    items: [
      { id: "a", value: "first" },
      { id: "b", value: "second" },
    ],
  });
  await update("a", { team: undefined });
  await cluster.runUntil(getMember("b").remove());
  expect(await findIds("byTeam", "red")).toEqual([]);
});

test("sort values keep their order, whatever id follows them", () => {
  const numbers = [-Infinity, -1e300, -2, -1.5, -5e-324, 0, 5e-324, 2, new Date(3), 10, Infinity];
  for (const values of [numbers, ["", "\0", "\0\0", "\0\x01", "\x01", "a", "a\0", "a:", "ab", "\uffff"]]) {
    const keys = values.map((value, index) => `${encodeSortValue(value)}:${99 - index}`);
    expect(keys.toSorted()).toEqual(keys);
  }
  expect(encodeSortValue(-0)).toBe(encodeSortValue(0));
});

test.for([false, true])(
  "pages have each item once, and end early at their size limit (reverse: %s)",
  async (reverse) => {
    const { cluster, getMember, queryIndex, findIds } = await startMemberCluster();
    const ids = createArray(130, (index) => `${"é".repeat(120 + index)}-${index}`);
    await cluster.runUntil(
      Promise.all(ids.map((id, rank) => getMember(id).update({ team: "red", rank, note: "x".repeat(4000) }))),
    );
    expect((await findIds("byTeam", "red")).length).toBeLessThan(ids.length);
    for (const limit of [13, 1000]) {
      const listedIds: string[] = [];
      let cursor: string | undefined;
      do {
        const page = await queryIndex("byTeam", { key: "red", reverse, limit, cursor });
        expect(page.items).not.toEqual([]);
        listedIds.push(...page.items.map(({ id }) => id));
        ({ cursor } = page);
      } while (cursor);
      expect(listedIds).toEqual(reverse ? ids.toReversed() : ids);
    }
  },
);

test("bad input fails its call alone, and changes nothing", async () => {
  const { cluster, getMember, update, queryIndex, findIds } = await startMemberCluster();
  for (const id of ["a", "b"]) await update(id, { team: "red" });
  await cluster.advance(200);
  const { cursor } = await queryIndex("byTeam", { key: "red", limit: 1 });
  const listEntities = (type: string, page = {}) => cluster.runUntil(cluster.client.listEntities(type, page));
  const listingCursor = (await listEntities("member", { limit: 1 })).cursor!;
  const cases: [() => Promise<unknown>, code: string, message: string][] = [
    [
      () => queryIndex("byTeam", { key: "blue", cursor }),
      "invalid_input",
      "is not from a query of this index and key",
    ],
    [() => queryIndex("byTeam", { key: "red", cursor: `${cursor}!` }), "invalid_input", "cursor"],
    [() => queryIndex("byTeam", { key: "red", cursor: computeCursor("") }), "invalid_input", "cursor"],
    [
      () => queryIndex("byTeam", { key: "red", reverse: true, cursor: computeCursor("~") }),
      "invalid_input",
      "cursor",
    ],
    [() => queryIndex("byTeam", { key: "red", limit: 1001 }), "invalid_input", "from 1 to 1000; got 1001"],
    [() => queryIndex("byTeam", { key: NaN }), "invalid_input", "key must be a string"],
    [() => queryIndex("byAge", { key: 1 }), "invalid_input", 'no index "byAge"; it has byTeam, byEmail'],
    [() => listEntities("member", { cursor }), "invalid_input", "is not from a listing of this type"],
    [() => queryIndex("byTeam", { key: "red", cursor: cursor!.slice(0, 64) }), "invalid_input", "cursor"],
    [() => listEntities("member", { cursor: listingCursor.slice(0, -4) }), "invalid_input", "cursor"],
    [() => listEntities("shardling.lock"), "unknown_type", "shardling.lock"],
    [() => update("a", { team: [] as never }), "invalid_input", "index byTeam: key must be"],
    [() => update("a", { rank: NaN }), "invalid_input", "index byTeam: sort must return"],
    [() => update("a", { rank: "x".repeat(257) }), "too_large", "has 257 bytes; the limit is 256"],
    [() => update("a", { note: "x".repeat(5000) }), "too_large", "the limit is 4096"],
  ];
  for (const [call, code, message] of cases)
    expect(await captureRejection(call())).toMatchObject({
      code,
      applied: "no",
      message: expect.stringContaining(message),
    });
  expect(await cluster.runUntil(getMember("a").get())).toEqual({ team: "red" });
  expect(await findIds("byTeam", "red")).toEqual(["a", "b"]);
});

test("a duplicate key rejects only its own command of a group commit, and a released key is free at once", async () => {
  const { cluster, getMember, update, queryIndex } = await startMemberCluster();
  await update("a", { email: "x", note: "owner" });
  const results = await cluster.runUntil(
    Promise.allSettled(
      [{ rank: 1 }, { email: "x", note: "lost" }, { team: "red" }].map((fields) =>
        getMember("b").update(fields),
      ),
    ),
  );
  expect(results).toMatchObject([
    { value: { rank: 1 } },
    {
      reason: {
        applied: "no",
        message: expect.stringContaining("unique index byEmail"),
        cause: { index: "byEmail" },
      },
    },
    { status: "fulfilled" },
  ]);
  expect(DuplicateKeyError.is((results[1] as PromiseRejectedResult).reason)).toBe(true);
  expect(await cluster.runUntil(getMember("b").get())).toEqual({ rank: 1, team: "red" });
  expect(await queryIndex("byEmail", { key: "x" })).toEqual({ items: [{ id: "a", value: "owner" }] });
  await update("a", { email: "y" });
  await update("b", { email: "x" });
  expect(await queryIndex("byEmail", { key: "x" })).toEqual({ items: [{ id: "b" }] });
});

test("of many entities that race for a key, exactly 1 gets it", async () => {
  const { cluster, getMember } = await startMemberCluster({ nodeCount: 2 });
  const calls = createArray(20, (index) => getMember(`m${index}`).update({ email: "x" }));
  const results = await cluster.runUntil(Promise.allSettled(calls));
  expect(
    results.filter((result) => result.status === "rejected" && DuplicateKeyError.is(result.reason)),
  ).toHaveLength(19);
});

test("the updates of a hot key are batched, and leave no dedup entry per entity", async () => {
  const { cluster, getMember, findIds } = await startMemberCluster();
  let writeCount = 0;
  cluster.database.onWrite((key) => {
    if (key.startsWith("entity/shardling.index/")) writeCount++;
  });
  await cluster.runUntil(
    Promise.all(createArray(500, (index) => getMember(`m${index}`).update({ team: "red" }))),
  );
  expect(await findIds("byTeam", "red")).toHaveLength(500);
  expect(writeCount).toBeLessThan(25);
  const partitions = [...cluster.records.readEntities("shardling.index").values()];
  expect(partitions.map(({ dedupEntries }) => dedupEntries.length)).toEqual([1]);
});

test("a purge leaves no id or value in an index, even if the node then crashes", async () => {
  const { cluster, getMember, update } = await startMemberCluster();
  const ids = createArray(300, (index) => `m${index}`);
  await cluster.runUntil(Promise.all(ids.map((id) => getMember(id).update({ team: "red", rank: id }))));
  await update("secret-id", {
    team: "red",
    rank: "a-secret-rank",
    email: "secret-email",
    note: "secret-note",
  });
  await cluster.advance(20_000);
  const findKeys = () =>
    cluster.database
      .list(ALL_KEYS, Infinity)
      .entries.filter(({ key, value }) => /secret/.test(key + value) && !key.startsWith("report/"))
      .map(({ key }) => key.split("/")[0]);
  expect(findKeys()).toEqual(expect.arrayContaining(["child", "unique"]));
  await cluster.runUntil(getMember("secret-id").purge());
  await cluster.advance(200);
  cluster.killServer(cluster.listServers("node")[0]!);
  await cluster.addNode();
  await cluster.advance(20_000);
  expect(findKeys()).toEqual([]);
});

test("a purge leaves no value in an index, even if the entity is created again with the same row key", async () => {
  const { cluster, getMember, update } = await startMemberCluster();
  await update("a", { team: "red", rank: 150.5, note: "secret-note" });
  await cluster.runUntil(
    Promise.all(createArray(300, (rank) => getMember(`m${rank}`).update({ team: "red", rank }))),
  );
  await cluster.advance(20_000);
  const hasSecret = () =>
    cluster.database.list("child/", Infinity).entries.some(({ value }) => value.includes("secret"));
  expect(hasSecret()).toBe(true);
  await cluster.runUntil(getMember("a").purge());
  await update("a", { team: "red", rank: 150.5, note: "new" });
  await cluster.advance(20_000);
  expect(hasSecret()).toBe(false);
});

test("middleware can refuse index queries and listings, and does not see the index's own work", async () => {
  const methods = new Set<string>();
  const { cluster, update, findIds, queryIndex } = await startMemberCluster({
    middleware: [
      (ctx, input, next) => {
        methods.add(ctx.method);
        if (ctx.method === "listEntities" || (input as { key?: string }).key === "blue")
          throw new Error("access denied");
        return next();
      },
    ],
  });
  await update("a", { team: "red" });
  expect(await findIds("byTeam", "red")).toEqual(["a"]);
  await expect(queryIndex("byTeam", { key: "blue" })).rejects.toThrow("access denied");
  await expect(cluster.runUntil(cluster.client.listEntities("member"))).rejects.toThrow("access denied");
  expect([...methods]).toEqual(["update", "queryIndex", "listEntities"]);
});

test("the test kit backfills seeded entities, and lists and finds composite ids", async () => {
  const line = defineEntity({
    name: "line",
    id: ["order", "number"],
    initial: () => ({ sku: "" }),
    indexes: { bySku: { key: (state) => state.sku } },
    commands: { set: (ctx, sku: string) => void (ctx.state.sku = sku), remove: (ctx) => ctx.delete() },
  });
  const [first, second, third] = createArray(3, (index) => ({ order: "o", number: String(index) }));
  const seed = [first!, third!].map((id) => ({ definition: line, id, state: { sku: "pen" } }));
  await using cluster = await createTestCluster({ entities: [line], seed });
  const { client } = cluster;
  expect((await client.queryIndex(line, "bySku", { key: "pen" })).items).toEqual([
    { id: first },
    { id: third },
  ]);
  await client.entity(line, second!).set("pen");
  await client.entity(line, third!).remove();
  await cluster.settle();
  expect((await client.queryIndex(line, "bySku", { key: "pen" })).items).toEqual([
    { id: first },
    { id: second },
  ]);
  const page = await client.listEntities(line, { limit: 1 });
  expect(page.items).toEqual([{ id: first }]);
  expect(await client.listEntities(line, { cursor: page.cursor })).toEqual({ items: [{ id: second }] });
});

test("a page has each id and selected value as it was, whether or not all are plain JSON", async () => {
  const item = defineEntity({
    name: "item",
    initial: () => ({ rank: 0, value: undefined as unknown }),
    indexes: { all: { key: () => "all", sort: (state) => state.rank, select: (state) => state.value } },
    commands: { set: (ctx, state: { rank: number; value: unknown }) => void (ctx.state = state) },
  });
  const values = ['~"},{\n', { id: ["a"] }, undefined, null, new Date(5), 2n ** 70n, -0];
  const items = values.map((value, rank) => ({ id: `"${rank}\\\t`, ...(value !== undefined && { value }) }));
  await using cluster = await createTestCluster({ entities: [item] });
  for (const [rank, { id, value }] of items.entries())
    await cluster.client.entity(item, id).set({ rank, value });
  await cluster.settle();
  const readPage = (limit: number, cursor?: string) =>
    cluster.client.queryIndex(item, "all", { key: "all", limit, cursor });
  for (const limit of [4, 5]) {
    const page = await readPage(limit);
    expect(page.items).toStrictEqual(items.slice(0, limit));
    expect(await readPage(limit, page.cursor)).toStrictEqual({ items: items.slice(limit) });
  }
});

test("an invalid index is refused at its definition", () => {
  const key = () => "";
  expect(() => defineMember({ indexes: { a: { key, sort: key, unique: true } } })).toThrow(
    "sort must be omitted",
  );
  expect(() => defineMember({ indexes: { a: key as never } })).toThrow('index "a": expected { key');
  expect(() => defineMember({ durable: false } as never)).toThrow("must be durable");
});
