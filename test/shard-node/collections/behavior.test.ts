import { describe, expect, test } from "vitest";
import { defineEntity, defineList, defineSortedMap } from "../../../entity/index.ts";
import type { Store } from "../../../store/store.ts";
import { createUnknownResult } from "../../../store/write-result.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { startFixedLatencyCluster, type StartOptions } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { captureRejection } from "../../support/outcomes.ts";

const PADDING = "x".repeat(100);
const NO_PAGE_FAULTS = { missingKeys: [], leakedKeys: [] };
/** Commands and queries run the script with the given index. */
const scripts: ((ctx: any) => unknown)[] = [];

const defineScripted = (overrides = {}): any =>
  defineEntity({
    name: "scripted",
    initial: () => ({ count: 0 }),
    collections: { map: defineSortedMap(), list: defineList() },
    commands: { command: (ctx, index: number) => scripts[index]!(ctx) },
    queries: { query: (ctx, index: number) => scripts[index]!(ctx) },
    ...overrides,
  });

async function startScripted(options: StartOptions = {}) {
  const cluster = await startFixedLatencyCluster({ entities: [defineScripted()], ...options });
  const start = (method: string, script: (ctx: any) => unknown, callOptions = {}): Promise<any> =>
    cluster.client.entity<any>("scripted", "s")[method](scripts.push(script) - 1, callOptions);
  const command = (script: (ctx: any) => unknown, callOptions = {}) =>
    cluster.runUntil(start("command", script, callOptions));
  const query = (script: (ctx: any) => unknown) => cluster.runUntil(start("query", script));
  const fillMap = (entryCount: number, value: unknown = PADDING, step = 1) =>
    command(({ collections }) => {
      for (let index = 0; index < entryCount; index += step) void collections.map.set(`key-${index}`, value);
    });
  return { cluster, start, command, query, fillMap };
}

test("writes that the handler does not await are committed, in call order", async () => {
  const { command, query } = await startScripted();
  await command(({ collections: { map, list } }) => {
    void map.set("a", 1);
    void map.delete("a");
    void map.set("a", 2);
    void ["b", "c"].map(async (key) => {
      await list.push(await map.get("a"));
      await map.set(key, 3);
    });
  });
  const readAll = async ({ collections: { map, list } }: any) => [
    map.size,
    await map.getRange(),
    await list.getRange(),
  ];
  // prettier-ignore
  expect(await query(readAll)).toEqual([3, [["a", 2], ["b", 3], ["c", 3]], [[0, 2], [1, 2]]]);
});

test("a write that starts just after the handler has returned is applied entirely or not at all", async () => {
  const { cluster, command, query } = await startScripted();
  const readCounts = async ({ collections: { map } }: any) => [map.size, (await map.getRange()).length];
  const startWrite = (key: string, microtaskCount: number, delay?: () => Promise<void>) =>
    command(async (ctx) => {
      const writeEntries = async () => {
        await delay?.();
        for (let count = 0; count < microtaskCount; count++) await Promise.resolve();
        await ctx.collections.map.set(key, 1);
      };
      writeEntries().catch(() => {});
    });
  for (let count = 0; count < 8; count++) await startWrite(`microtask-${count}`, count);
  expect(await query(readCounts)).toEqual([8, 8]);

  const { runtime } = cluster.getProcess("node-1");
  const waitForTick = () => new Promise<void>((resolve) => runtime.nextTick(resolve));
  for (let count = 0; count < 16; count++)
    await startWrite(`tick-${count}`, count % 8, () =>
      count < 8 ? waitForTick() : waitForTick().then(waitForTick),
    ).catch(() => {});
  const [size, entryCount] = await query(readCounts);
  expect(size).toBe(entryCount);
});

test.for([
  ["has", "a", 300],
  ["getRange", {}, 10],
] as const)(
  "a loop of %s that reads no page yields to the event loop",
  async ([method, input, callCount]) => {
    const { cluster, command } = await startScripted();
    const hasYielded = await command(async ({ collections: { map } }) => {
      let hasRun = false;
      cluster.getProcess("node-1").runtime.setImmediate(() => (hasRun = true));
      for (let count = 0; count < callCount; count++) await map[method](input);
      return hasRun;
    });
    expect(hasYielded).toBe(true);
  },
);

test("a prefix of a million code units does not block the node", async () => {
  const { query } = await startScripted();
  const prefix = `${"\uffff".repeat(1_000_000)}a`;
  expect(await query((ctx) => ctx.collections.map.getRange({ prefix }))).toEqual([]);
});

describe("a bad operation fails its call and changes nothing, even if the handler ignores it", () => {
  test.for<[string, (collections: any) => Promise<unknown>, string, string]>([
    [
      "a long key",
      ({ map }) => map.set("é".repeat(513), 1),
      "too_large",
      "has 1026 bytes; the limit is 1024",
    ],
    ["a numeric key", ({ map }) => map.get(1), "invalid_input", "map.get: key must be a string; got 1"],
    ["a large entry", ({ list }) => list.push("x".repeat(300_000)), "too_large", "the limit is 262144"],
    [
      "a class instance",
      ({ map }) => map.set("a", { url: new URL("a:b") }),
      "invalid_input",
      "map.set: value.url",
    ],
    [
      "a large command",
      ({ list }) => Promise.all(createArray(17, () => list.push("x".repeat(250_000)))),
      "too_large",
      "the limit is 4194304",
    ],
    [
      "a large range",
      ({ list }) => Promise.all([...createArray(10_001, () => list.push(1)), list.getRange()]),
      "too_large",
      "exceeds 10000 entries",
    ],
    [
      "a large limit",
      ({ map }) => map.getRange({ limit: 10_001 }),
      "invalid_input",
      "from 0 to 10000; got 10001",
    ],
    [
      "an unknown option",
      ({ list }) => list.getRange({ prefix: "a" }),
      "invalid_input",
      'no range option "prefix"',
    ],
    [
      "a fractional index",
      ({ list }) => list.trimBefore(0.5),
      "invalid_input",
      "index must be an integer; got 0.5",
    ],
  ])("%s", async ([, operate, code, message]) => {
    const { command, query } = await startScripted();
    const call = command((ctx) => {
      ctx.state.count++;
      void ctx.collections.map.set("other", 1);
      operate(ctx.collections).catch(() => {});
    });
    expect(await captureRejection(call)).toMatchObject({
      code,
      applied: "no",
      message: expect.stringContaining(message),
    });
    expect(await query((ctx) => [ctx.exists, ctx.collections.map.size, ctx.collections.list.length])).toEqual(
      [false, 0, 0],
    );
  });
});

test("a query cannot write", async () => {
  const { query } = await startScripted();
  await expect(query((ctx) => void ctx.collections.list.push(1))).rejects.toThrow(
    'a query cannot change collection "list"',
  );
});

test("a small collection has no page, and 50,000 entries fit in 1 command", async () => {
  const { cluster, query, fillMap } = await startScripted();
  await fillMap(10);
  expect(cluster.records.listKeys("child/")).toEqual([]);
  await fillMap(50_000, { price: 5000, status: "available" });
  await cluster.advance(100);
  expect(cluster.records.readRawEntity("scripted", "s")!.value.length).toBeLessThan(4096);
  await cluster.replaceNode();
  const readLast = async ({ collections: { map } }: any) => [map.size, await map.get("key-49999")];
  expect(await query(readLast)).toEqual([50_000, { price: 5000, status: "available" }]);
});

test("keys whose escaped form nearly fills a page still form a tree", async () => {
  const { cluster, command, query } = await startScripted();
  const keys = createArray(9, (index) => `${index}${"\x01".repeat(1023)}`);
  await command((ctx) => Promise.all(keys.map((key) => ctx.collections.map.set(key, 0))));
  await cluster.advance(100);
  expect(cluster.records.readEntity("scripted", "s").collections).toMatchObject([{ changes: [] }]);
  expect(await query((ctx) => ctx.collections.map.getRange())).toEqual(keys.map((key) => [key, 0]));
});

test("a slow query reads its snapshot while commands replace every page, and the old pages are removed afterwards", async () => {
  const { cluster, start, fillMap } = await startScripted({ maxMemoryBytes: 8 * 2 ** 20 });
  await fillMap(9000);
  await cluster.advance(100);
  const livePageCount = cluster.records.listKeys("child/").length;
  const distinctValues = start("query", async (ctx) => {
    await ctx.use(sleepResource)(5000);
    return [...new Set((await ctx.collections.map.getRange()).map(([, value]: unknown[]) => value))];
  });
  await cluster.advance(10);
  for (const letter of "abcdefgh") await fillMap(9000, letter.repeat(100), 8);
  await cluster.advance(100);
  expect(cluster.records.listKeys("child/").length).toBeGreaterThan(5 * livePageCount);
  expect(cluster.records.readEntity("scripted", "s").pageSet!.retiredPages.length).toBeLessThanOrEqual(512);
  expect(await cluster.runUntil(distinctValues)).toEqual([PADDING]);
  await cluster.advance(100);
  expect(cluster.records.listKeys("child/").length).toBeLessThan(2 * livePageCount);
  expect(await cluster.records.auditPages()).toEqual(NO_PAGE_FAULTS);
});

test("a live query follows a collection", async () => {
  const { cluster, command } = await startScripted();
  const script = scripts.push((ctx) => ctx.collections.list.length) - 1;
  const lengths = cluster.client
    .watch(defineScripted(), "s", "query" as never, { input: script })
    [Symbol.asyncIterator]();
  await command((ctx) => ctx.collections.list.push("a"));
  let { value } = await cluster.runUntil<any>(lengths.next());
  if (value === 0) ({ value } = await cluster.runUntil<any>(lengths.next()));
  await command((ctx) => ctx.collections.list.push("b"));
  expect([value, (await cluster.runUntil<any>(lengths.next())).value]).toEqual([1, 2]);
});

test("entries are migrated as they are read, from the version that wrote them", async () => {
  const { cluster, command, query } = await startScripted();
  const upgradeDefinition = (version: number) => {
    const migrate = (old: unknown, from: number) =>
      old === "bad" ? undefined : `${String(old)} from ${from}`;
    const overrides = {
      version,
      migrate: (old: unknown) => old,
      collections: { list: defineList({ migrate }) },
    };
    return cluster.replaceNode({ entities: [defineScripted(overrides)] });
  };
  await command((ctx) => Promise.all(["bad", "a"].map((value) => ctx.collections.list.push(value))));
  await upgradeDefinition(2);
  await command((ctx) => ctx.collections.list.push("b"));
  await upgradeDefinition(3);
  await command((ctx) => ctx.collections.list.push("c"));
  const entries = await query((ctx) => ctx.collections.list.getRange({ start: 1 }));
  expect(entries.map(([, value]: unknown[]) => value)).toEqual(["a from 1", "b from 2", "c"]);
  expect(await captureRejection(query((ctx) => ctx.collections.list.get(0)))).toMatchObject({
    code: "unreadable",
  });
});

test("a missing page is unreadable, also to a handler that catches the error, and that is not stored under a key", async () => {
  const { cluster, command, fillMap } = await startScripted();
  await fillMap(30);
  await cluster.advance(100);
  await cluster.replaceNode();
  const key = cluster.records.listKeys("child/")[0]!;
  const page = cluster.database.read(key)!;
  cluster.database.write(key, undefined, page.revision);
  const script = scripts.push((ctx) => ctx.collections.map.has("key-1").catch(() => "caught")) - 1;
  const callEntity = () =>
    cluster.runUntil(cluster.client.entity<any>("scripted", "s").command(script, { idempotencyKey: "k" }));
  expect(await captureRejection(callEntity())).toMatchObject({
    code: "unreadable",
    message: expect.stringContaining("missing"),
  });
  expect(await command((ctx) => ++ctx.state.count)).toBe(1);
  cluster.database.write(key, page.value, 0);
  expect(await callEntity()).toBe(true);
});

test("the pages of a deleted entity are removed although its node dies first", async () => {
  const { cluster, command, fillMap } = await startScripted({
    overrideEnvironment({ store }, host) {
      if (host === "node-1") store.remove = () => new Promise(() => {});
    },
  });
  await fillMap(5000);
  await cluster.advance(100);
  await command((ctx) => ctx.delete());
  cluster.killServer(cluster.servers.get("node-1")!);
  expect(cluster.records.listKeys("child/").length).toBeGreaterThan(50);
  await cluster.addNode({ name: "node-2" });
  await cluster.advance(20_000);
  expect(cluster.records.listKeys("child/")).toEqual([]);
});

test("a page removal that keeps failing is logged", async () => {
  const { cluster, command, fillMap } = await startScripted({
    overrideEnvironment({ store }) {
      store.remove = async () => createUnknownResult(new Error("injected failure"));
    },
  });
  await fillMap(100);
  await cluster.advance(100);
  await command((ctx) => ctx.delete({ purge: true }));
  await cluster.advance(30_000);
  expect(cluster.logEntries).toContainEqual(
    expect.objectContaining({ type: "scripted", message: expect.stringContaining("retired pages") }),
  );
});

test("a commit of which the store applies only a prefix is completed, and leaks nothing", async () => {
  let partialCommitCount = 0;
  const { cluster, query, fillMap } = await startScripted({
    overrideEnvironment({ store }) {
      const commit: Store["commit"] = store.commit.bind(store);
      store.commit = async (operations, options) => {
        if (partialCommitCount > 0 || !options?.toleratesPrefix) return commit(operations, options);
        partialCommitCount++;
        await commit(operations.slice(0, 2));
        return createUnknownResult(new Error("insufficient resources"));
      };
    },
  });
  await fillMap(500);
  await cluster.advance(1000);
  expect(cluster.records.readEntity("scripted", "s").collections).toMatchObject([{ changes: [] }]);
  await cluster.replaceNode();
  expect([
    partialCommitCount,
    await query(async (ctx) => (await ctx.collections.map.getRange()).length),
  ]).toEqual([1, 500]);
  expect(await cluster.records.auditPages()).toEqual(NO_PAGE_FAULTS);
});
