import { expect, onTestFinished, test, vi } from "vitest";
import { DuplicateKeyError } from "../../../entity/index.ts";
import { BACKFILL_INDEXES } from "../../../rpc/system-methods.ts";
import { PeerClient } from "../../../shard-node/node/peer-client.ts";
import { ALL_KEYS } from "../../../store/store.ts";
import type { MemoryDatabase } from "../../../testing/memory-store.ts";
import { seedStore } from "../../../testing/seed-store.ts";
import { defineMember, type Member, MEMBER_INDEXES, type MemberOptions } from "../../fixtures/member.ts";
import { startMemberCluster } from "../../harness/simulated/member-cluster.ts";
import { createArray } from "../../support/create-array.ts";

const { byTeam } = MEMBER_INDEXES;
const createNodeOptions = (options?: MemberOptions) => ({ entities: [defineMember(options)] });
const startWithoutIndexes = () => startMemberCluster(createNodeOptions({ indexes: {} }));

/** As on NATS, each write then moves its key to the end of every listing. */
function orderListingsByRevision(database: MemoryDatabase): void {
  const listByKey = database.list.bind(database);
  database.list = (prefix, limit, cursor = "0") => {
    const remaining = listByKey(prefix, Infinity)
      .entries.filter(({ revision }) => revision > Number(cursor))
      .sort((left, right) => left.revision - right.revision);
    const entries = remaining.slice(0, limit);
    return remaining.length > limit ? { entries, cursor: String(entries.at(-1)!.revision) } : { entries };
  };
}

test.each([
  { email: undefined, status: "ready" },
  { email: "duplicate", status: "blocked" },
])("a backfill becomes $status although its writes reorder the listing", async ({ email, status }) => {
  const { cluster, findIds } = await startWithoutIndexes();
  orderListingsByRevision(cluster.database);
  const definition = defineMember();
  seedStore(
    cluster.database,
    createArray(520, (index) => ({ definition, id: `m${index}`, state: { team: index % 2, email } })),
  );
  await cluster.replaceNode(createNodeOptions());
  await cluster.advance(1500);
  expect((await cluster.runAdminOperation("indexes")).types[0].indexes).toEqual([
    { name: "byTeam", status: "ready" },
    { name: "byEmail", status },
  ]);
  expect(await findIds("byTeam", 1)).toHaveLength(260);
});

test("a backfill has at most 32 unanswered visits, so a slow store slows it", async () => {
  const { cluster } = await startWithoutIndexes();
  const definition = defineMember();
  seedStore(
    cluster.database,
    createArray(100, (index) => ({ definition, id: `m${index}`, state: { team: "red" } })),
  );
  const spy = vi.spyOn(PeerClient.prototype, "send").mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  await cluster.replaceNode(createNodeOptions());
  await cluster.advance(1000);
  const visits = spy.mock.calls.filter(([{ call }]) => call.method === BACKFILL_INDEXES);
  expect(new Set(visits.map(([{ call }]) => call.id)).size).toBe(32);
});

test("a backfill completes once more duplicates than it lists have been repaired", async () => {
  const { cluster, getMember, findIds } = await startWithoutIndexes();
  const ids = createArray(110, (index) => `m${index}`);
  const definition = defineMember();
  seedStore(
    cluster.database,
    ids.map((id) => ({ definition, id, state: { email: "x" } })),
  );
  await cluster.replaceNode(createNodeOptions());
  await cluster.advance(500);
  await cluster.runUntil(Promise.all(ids.map((id) => getMember(id).update({ email: id }))));
  await cluster.advance(3000);
  expect(await findIds("byEmail", "m109")).toEqual(["m109"]);
});

test("a backfill does not store the id of a duplicate that was purged before its retry", async () => {
  const { cluster, update, getMember, findIds } = await startWithoutIndexes();
  for (const id of ["person-1", "person-2"]) await update(id, { team: "red", email: "x" });
  await cluster.replaceNode(createNodeOptions());
  await cluster.advance(1000);
  const [{ id }] = (await cluster.runAdminOperation("indexes")).types[0].backfill.failures;
  await cluster.runUntil(getMember(id).purge());
  await cluster.advance(30_000);
  expect(await findIds("byEmail", "x")).toHaveLength(1);
  const { entries } = cluster.database.list(ALL_KEYS, Infinity);
  // Load reports name busy entities for a limited time.
  const keys = entries.filter(({ key, value }) => (key + value).includes(id)).map(({ key }) => key);
  expect(keys.filter((key) => !key.startsWith("report/"))).toEqual([]);
});

test("a node that predates a new index refuses its queries as unavailable", async () => {
  const { cluster, queryIndex } = await startWithoutIndexes();
  await cluster.addNode(createNodeOptions());
  for (let key = 0; key < 8; key++)
    await expect(queryIndex("byTeam", { key })).rejects.toMatchObject({ code: "unavailable" });
});

test("a backfill is rate-limited, shows its progress, and resumes after a crash", async () => {
  const { cluster, queryIndex, findIds } = await startWithoutIndexes();
  const definition = defineMember();
  const seed = createArray(1600, (index) => ({
    definition,
    id: `m${index}`,
    state: { team: index < 1590 ? undefined : "red" },
  }));
  seedStore(cluster.database, seed);
  await cluster.addNode(createNodeOptions());
  expect((await cluster.runAdminOperation("indexes")).types[0].indexes[0]).toEqual({
    name: "byTeam",
    status: "waiting",
  });

  const writeTimes: number[] = [];
  cluster.database.onWrite((key) => {
    if (key.startsWith("entity/member/")) writeTimes.push(cluster.runtime.now());
  });
  await cluster.stopNode();
  while (writeTimes.length < 1100) await cluster.advance(10);
  expect(writeTimes[1050]! - writeTimes[0]!).toBeGreaterThan(450);
  cluster.killServer(cluster.listServers("node")[0]!);
  expect((await cluster.runAdminOperation("indexes")).types).toMatchObject([
    { indexes: [{ status: "backfilling" }, { status: "backfilling" }], backfill: { entityCount: 1000 } },
  ]);
  const { revision } = cluster.records.readRawEntity("member", "m0")!;
  await cluster.addNode(createNodeOptions());
  await cluster.advance(4000);
  expect(await findIds("byTeam", "red")).toHaveLength(10);
  expect(cluster.records.readRawEntity("member", "m0")!.revision).toBe(revision);
  expect(cluster.records.listKeys("backfill/")).toEqual([]);
  expect(await queryIndex("byTeam", { key: "blue" })).toEqual({ items: [] });
});

test("a rolling upgrade suspends only the index that it changes", async () => {
  const { cluster, update, queryIndex, findIds } = await startMemberCluster();
  await update("a", { team: "Red", email: "x" });
  const indexes = { ...MEMBER_INDEXES, byTeam: { key: (state: Member) => String(state.team).toLowerCase() } };
  await cluster.addNode(createNodeOptions({ indexes }));
  await update("b", { team: "RED", email: "y" });
  await expect(queryIndex("byTeam", { key: "Red" })).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringContaining("once every node has the same definition"),
  });
  expect(await findIds("byEmail", "y")).toEqual(["b"]);
  await cluster.stopNode();
  expect(await findIds("byTeam", "red")).toEqual(["a", "b"]);
  expect(await findIds("byTeam", "Red")).toEqual([]);
});

test("an index with a version is not rebuilt when only its source text changes", async () => {
  const createVersion = (key: typeof byTeam.key) =>
    createNodeOptions({ indexes: { byTeam: { key, version: 1 } } });
  const { cluster, update, findIds } = await startMemberCluster(createVersion((state) => state.team));
  await update("a", { team: "red" });
  await cluster.addNode(createVersion(({ team }) => team));
  expect(await findIds("byTeam", "red")).toEqual(["a"]);
});

test("a rollback removes an index's rows and claims, and a later upgrade rebuilds it", async () => {
  const { cluster, update, findIds } = await startMemberCluster();
  await update("a", { team: "red", email: "x" });
  await cluster.replaceNode(createNodeOptions({ indexes: {} }));
  await cluster.advance(20_000);
  expect(cluster.records.readEntity("member", "a").indexRows).toBeUndefined();
  expect([...cluster.records.listKeys("unique/"), ...cluster.records.listKeys("child/")]).toEqual([]);
  expect(await cluster.runAdminOperation("indexes")).toEqual({ types: [] });
  await update("b", { team: "red" });
  await cluster.replaceNode();
  expect(await findIds("byTeam", "red")).toEqual(["a", "b"]);
});

test("an index follows a migration of entities that no call activates", async () => {
  const { cluster, update, findIds } = await startMemberCluster();
  await update("a", { team: "red", email: "X" });
  const migrate = (old: Member) => ({ team: `${old.team}-team`, email: old.email!.toLowerCase() });
  await cluster.replaceNode(createNodeOptions({ version: 2, migrate }));
  await cluster.advance(1000);
  expect(await findIds("byTeam", "red-team")).toEqual(["a"]);
  expect(await findIds("byEmail", "x")).toEqual(["a"]);
  expect(await findIds("byEmail", "X")).toEqual([]);
});

test("existing duplicates block only their unique index, are named, and can be repaired", async () => {
  const { cluster, update, queryIndex, findIds } = await startWithoutIndexes();
  for (const id of ["a", "b"]) await update(id, { team: "red", email: "x" });
  await cluster.replaceNode(createNodeOptions());
  expect(await findIds("byTeam", "red")).toEqual(["a", "b"]);
  await expect(queryIndex("byEmail", { key: "x" })).rejects.toThrow(
    "has visited 2 entities, and is retrying 1",
  );
  const [{ indexes, backfill }] = (await cluster.runAdminOperation("indexes")).types;
  expect(indexes).toEqual([
    { name: "byTeam", status: "ready" },
    { name: "byEmail", status: "blocked" },
  ]);
  const [{ id, error }] = backfill.failures;
  expect(error).toMatch(/^member "[ab]" and member "[ab]" have the same key in the unique index byEmail$/);
  await cluster.advance(70_000);
  expect(JSON.stringify(await cluster.runAdminOperation("status"))).toContain(
    "same key in the unique index byEmail",
  );

  await update(id, { note: "still usable" });
  await expect(update("c", { email: "x" })).rejects.toThrow(DuplicateKeyError);
  await update(id, { email: "y" });
  await cluster.advance(10_000);
  expect(await findIds("byEmail", "y")).toEqual([id]);
});

test("an entity whose key function throws is named, and blocks the index until it is repaired", async () => {
  const { cluster, update, queryIndex, findIds } = await startWithoutIndexes();
  await update("a", {});
  await cluster.replaceNode(
    createNodeOptions({ indexes: { byNote: { key: (state) => state.note!.trim() } } }),
  );
  await expect(queryIndex("byNote", { key: "" })).rejects.toMatchObject({ code: "unavailable" });
  expect((await cluster.runAdminOperation("indexes")).types[0].backfill.failures).toEqual([
    { id: "a", error: expect.stringContaining("trim") },
  ]);
  await update("a", { note: " x " });
  await cluster.advance(10_000);
  expect(await findIds("byNote", "x")).toEqual(["a"]);
});
