import { describe, expect, test } from "vitest";
import { Lease } from "../../cluster/membership/lease.ts";
import { getMemberKey, listMembers, MAX_LEASE_VALIDITY_MS } from "../../cluster/membership/member-records.ts";
import { decodeTable, TABLE_KEY } from "../../cluster/shard-table-record.ts";
import { RateLimiter } from "../../cluster/rate-limits/rate-limiter.ts";
import { silentLog } from "../../core/runtime.ts";
import type { SimulatedCluster } from "../harness/simulated-cluster.ts";
import { incrementItem, itemEntity } from "../harness/simulated/item-entity.ts";
import {
  countLogLines,
  createUnreadableMatcher,
  DAMAGE_KINDS,
  damageRecord,
  startChecksummedCluster,
  truncateRecord,
  writeRawRecord,
} from "./record-damage.ts";

const LIMITS_KEY = "cluster/limits";

async function getIncarnationsByName(cluster: SimulatedCluster): Promise<Record<string, string>> {
  const { nodes } = await cluster.runAdminOperation("status");
  return Object.fromEntries(nodes.map(({ name, incarnation }) => [name, incarnation]));
}

async function countRateLimited(cluster: SimulatedCluster): Promise<number> {
  const results = await cluster.runUntil(
    Promise.allSettled(
      Array.from({ length: 20 }, () =>
        cluster.client.entity(itemEntity, "x").add(undefined, { timeoutMs: 50 }),
      ),
    ),
  );
  return results.filter((result) => result.status === "rejected" && result.reason.code === "rate_limited")
    .length;
}

describe.each(DAMAGE_KINDS)("an invalid %s", (kind) => {
  test("in a report is skipped, then overwritten by its owner or removed if it has none", async () => {
    const cluster = await startChecksummedCluster(1);
    cluster.load.startConstantRate(10, () => incrementItem(cluster.client, "x"));
    await cluster.advance(3000);
    const key = `report/recent/${(await getIncarnationsByName(cluster))["node-1"]}`;
    damageRecord(cluster, key, kind);
    damageRecord(cluster, "report/recent/orphan", kind);
    expect((await cluster.runAdminOperation("status")).nodes[0].callsPerSecond).toBe(0);
    await cluster.advance(25_000);
    expect((await cluster.runAdminOperation("status")).nodes[0].callsPerSecond).toBeGreaterThan(0);
    expect(cluster.records.listKeys("report/")).not.toContain("report/recent/orphan");
  });

  test("in a demand record is skipped, then removed", async () => {
    const cluster = await startChecksummedCluster(1, { cluster: 100 });
    damageRecord(cluster, "demand/other", kind);
    cluster.load.startConstantRate(50, () => incrementItem(cluster.client, "x"));
    await cluster.advance(1500);
    expect(cluster.records.listKeys("demand/")).toHaveLength(2);
    await cluster.advance(5000);
    expect(cluster.records.listKeys("demand/")).not.toContain("demand/other");
  });

  test("in the burst log is skipped, then overwritten by the next burst", async () => {
    const cluster = await startChecksummedCluster(1);
    damageRecord(cluster, "cluster/bursts", kind);
    expect((await cluster.runAdminOperation("hotspots")).findings).toEqual([]);
    await cluster.advance(10_000);
    await cluster.runUntil(
      Promise.all(Array.from({ length: 300 }, (_, index) => incrementItem(cluster.client, index))),
    );
    await cluster.advance(20_000);
    expect(JSON.parse((await cluster.store.get("cluster/bursts"))!.value).log).toMatchObject([
      { method: "add" },
    ]);
  });

  test("in a history entry is skipped, then overwritten when its slot is used", async () => {
    const cluster = await startChecksummedCluster(1);
    const nextVersion = (await cluster.runAdminOperation("status")).tableVersion + 1;
    const { entries } = await cluster.runAdminOperation("history");
    damageRecord(cluster, `history/${nextVersion}`, kind);
    expect(await cluster.runAdminOperation("history")).toEqual({ entries });
    await cluster.runAdminOperation("pause");
    expect((await cluster.runAdminOperation("history")).entries.at(-1).tableVersion).toBe(nextVersion);
  });

  test("in a running node's member record is repaired, and the node keeps its shards", async () => {
    const cluster = await startChecksummedCluster(2);
    const incarnations = await getIncarnationsByName(cluster);
    const table = cluster.database.read(TABLE_KEY);
    for (const incarnation of Object.values(incarnations)) {
      for (let count = 0; count < 5; count++) {
        damageRecord(cluster, getMemberKey(incarnation), kind);
        expect(await getIncarnationsByName(cluster)).toEqual(incarnations);
        await cluster.advance(450);
        expect(await listMembers(cluster.store)).toContainEqual(
          expect.objectContaining({ incarnation, role: "node" }),
        );
      }
    }
    expect(cluster.database.read(TABLE_KEY)).toBe(table);
  });

  test("in a dead node's member record delays its eviction by one lease at most", async () => {
    const cluster = await startChecksummedCluster(2);
    const incarnations = await getIncarnationsByName(cluster);
    cluster.getProcess("node-1").pause();
    damageRecord(cluster, getMemberKey(incarnations["node-1"]), kind);
    await cluster.advance(1900);
    expect(await getIncarnationsByName(cluster)).toEqual({
      "node-1": incarnations["node-1"],
      "node-2": incarnations["node-2"],
    });
    await cluster.advance(1000);
    expect(await getIncarnationsByName(cluster)).toEqual({ "node-2": incarnations["node-2"] });
    expect((await cluster.runAdminOperation("status")).shards.unowned).toBe(0);
  });

  test("in the shard table leaves running processes serving, and stops new ones from starting", async () => {
    const cluster = await startChecksummedCluster(2);
    damageRecord(cluster, TABLE_KEY, kind);
    const damagedTable = cluster.database.read(TABLE_KEY);
    await cluster.advance(70_000);
    expect(await cluster.runUntil(incrementItem(cluster.client, "x"))).toBe(1);
    for (const host of ["node-1", "node-2", "router-1"])
      expect(countLogLines(cluster, host, TABLE_KEY)).toBe(2);

    const startedAtMs = cluster.runtime.now();
    await expect(cluster.addNode()).rejects.toMatchObject(createUnreadableMatcher(TABLE_KEY));
    await expect(cluster.addRouter()).rejects.toMatchObject(createUnreadableMatcher(TABLE_KEY));
    expect(cluster.runtime.now() - startedAtMs).toBeLessThan(100);
    expect(cluster.database.read(TABLE_KEY)).toBe(damagedTable);
  });

  test("in the live limits leaves the last limits in effect until an operator sets one", async () => {
    const cluster = await startChecksummedCluster(1);
    await cluster.runAdminOperation("setLimits", { entity: 1 });
    await cluster.advance(2000);
    damageRecord(cluster, LIMITS_KEY, kind);
    await cluster.advance(30_000);
    expect(await countRateLimited(cluster)).toBe(19);
    expect(countLogLines(cluster, "router-1", LIMITS_KEY)).toBe(1);

    await cluster.addRouter();
    await expect(cluster.runAdminOperation("limits")).rejects.toMatchObject(
      createUnreadableMatcher(LIMITS_KEY),
    );
    expect((await cluster.runAdminOperation("setLimits", { ip: 1000 })).live).toEqual({ ip: 1000 });
    await cluster.advance(2000);
    expect(await countRateLimited(cluster)).toBe(0);
  });
});

test("a shard table that is damaged at the revision of a process's copy is restored, and failover works", async () => {
  const cluster = await startChecksummedCluster(2);
  const readTable = async () => decodeTable((await cluster.store.get(TABLE_KEY))!.value);
  const table = await readTable();
  truncateRecord(cluster, TABLE_KEY);
  await cluster.advance(1000);
  expect(await readTable()).toEqual({ ...table, version: table.version + 1 });
  cluster.getProcess("node-1").pause();
  await cluster.advance(4000);
  expect((await readTable()).nodes).toMatchObject([{ name: "node-2" }]);
});

test("the error for an invalid payload names the key and the field", () => {
  expect(() => decodeTable('{"cluster":"c","version":"secret"}')).toThrow(
    'stored record "cluster/table" is damaged and was not modified: field version must be a finite number',
  );
});

test("a member whose leaseMs was never readable is evicted only after the longest possible lease has expired", async () => {
  const cluster = await startChecksummedCluster(0);
  const { runtime, store } = cluster.startProcess("suspended").environment;
  const lease = await cluster.runUntil(Lease.create(runtime, store, silentLog, 10 * MAX_LEASE_VALIDITY_MS));
  await cluster.runUntil(
    new Promise<void>((onRenewed) =>
      lease.startRenewing({ getMemberDetails: () => ({ role: "joining" }), onRenewed, onEvicted() {} }),
    ),
  );
  cluster.getProcess("suspended").pause();
  const key = getMemberKey(lease.incarnation);
  truncateRecord(cluster, key);
  await cluster.addNode();
  expect(lease.isValid()).toBe(true);
  await cluster.advance(MAX_LEASE_VALIDITY_MS - 2000);
  expect(lease.isValid()).toBe(false);
  expect(cluster.records.listKeys("member/")).toContain(key);
  await cluster.advance(4000);
  expect(cluster.records.listKeys("member/")).not.toContain(key);
});

test("an evicted member that finds a damaged record under its key does not resume its lease", async () => {
  const cluster = await startChecksummedCluster(1);
  const { runtime, store } = cluster.startProcess("suspended").environment;
  const lease = await cluster.runUntil(Lease.create(runtime, store, silentLog, 2000));
  let evictionCount = 0;
  lease.startRenewing({ getMemberDetails: () => ({ role: "joining" }), onEvicted: () => evictionCount++ });
  await cluster.advance(1000);
  const resumeProcess = cluster.getProcess("suspended").pause();
  await cluster.advance(4000);
  const key = getMemberKey(lease.incarnation);
  expect(cluster.database.read(key)).toBeUndefined();

  damageRecord(cluster, key);
  resumeProcess();
  lease.renewNow();
  await cluster.advance(100);
  expect([lease.isValid(), evictionCount, cluster.database.read(key)]).toEqual([false, 1, undefined]);
});

test("a node keeps enforcing a router's limits while that router's member record is damaged", async () => {
  const cluster = await startChecksummedCluster(0, { cluster: 1 });
  const limiter = new RateLimiter(cluster.startProcess("node").environment);
  await limiter.refreshLimits();
  truncateRecord(cluster, cluster.records.listKeys("member/")[0]);
  await limiter.refreshLimits();
  const isRateLimited = () =>
    limiter.admitCall({ type: "item", id: "x", user: "" } as never, undefined, cluster.runtime.now()) !==
    undefined;
  expect([isRateLimited(), isRateLimited()]).toEqual([false, true]);
});

test("a node of release 0.1 is assigned no shards, and is evicted after its own leaseMs without a renewal", async () => {
  const cluster = await startChecksummedCluster(1);
  writeRawRecord(
    cluster,
    "member/old",
    '{"format":1,"role":"node","name":"old","address":"old:1","weight":1,"state":"active","versions":{},"volatile":[],"released":0,"leaseMs":5000}',
  );
  await cluster.advance(4500);
  expect(await listMembers(cluster.store)).toContainEqual({
    incarnation: "old",
    revision: expect.any(Number),
    role: "joining",
    leaseMs: 5000,
    isFormat1: true,
  });
  expect(Object.keys(await getIncarnationsByName(cluster))).toEqual(["node-1"]);
  await cluster.advance(1000);
  expect(cluster.records.listKeys("member/")).not.toContain("member/old");
});
