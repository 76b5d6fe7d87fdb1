/** The evidence behind `status`, in virtual time. */
import { describe, expect, test } from "vitest";
import { addEntry, updateQuarantineEntries } from "../../../cluster/quarantine.ts";
import { sleep } from "../../../core/runtime.ts";
import type { Health } from "../../../hotspots/health.ts";
import type { ServerEnvironment } from "../../../server/environment.ts";
import { putIndividually } from "../../../store/put-group.ts";
import type { Store } from "../../../store/store.ts";
import { createUnknownResult } from "../../../store/write-result.ts";
import { MemoryDatabase, MemoryStore } from "../../../testing/memory-store.ts";
import { createQuarantineEntry } from "../../fixtures/quarantine-entry.ts";
import { defineCounter, getItem, incrementItem } from "../../harness/simulated/item-entity.ts";
import {
  type FixedLatencyCluster,
  type StartOptions,
  startFixedLatencyCluster,
} from "../../harness/simulated/start-cluster.ts";

const DETECTION_MS = 4000;
const HOUR_MS = 3_600_000;

const getHealth = async (cluster: FixedLatencyCluster): Promise<Health> =>
  (await cluster.runAdminOperation("status")).health;
const getFindingKinds = async (cluster: FixedLatencyCluster) =>
  (await getHealth(cluster)).findings.map(({ kind }) => kind);
const listHealthLog = (cluster: FixedLatencyCluster, host: string) =>
  cluster.logEntries.filter((entry) => entry.host === host && "finding" in entry);

async function startHealthyCluster(options?: StartOptions): Promise<FixedLatencyCluster> {
  const cluster = await startFixedLatencyCluster(options);
  await cluster.advance(10_000);
  expect(await getHealth(cluster)).toEqual({
    state: "healthy",
    headline: "Healthy",
    ready: true,
    findings: [],
  });
  return cluster;
}

function killAllNodes(cluster: FixedLatencyCluster): void {
  for (const node of cluster.listServers("node")) cluster.killServer(node);
}

/** Applies to every process. Requests that hang complete when the fault ends. */
class StoreFault {
  kind: "refuse" | "hang" | "full" | "full-for-entities" | undefined;

  wrapStore(store: Store, { runtime }: ServerEnvironment): Store {
    const waitForStore = async () => {
      while (this.kind === "hang") await sleep(runtime, 100);
      if (this.kind === "refuse") throw new Error("connect ECONNREFUSED");
    };
    const put: Store["put"] = async (key, value, expected) => {
      await waitForStore();
      if (this.kind === "full" || (this.kind === "full-for-entities" && key.startsWith("entity/")))
        throw new Error("No space left on device");
      return store.put(key, value, expected);
    };
    const overrides: Partial<Store> = {
      get: (key) => waitForStore().then(() => store.get(key)),
      peek: (key) => waitForStore().then(() => store.peek(key)),
      list: (prefix, limit, cursor) => waitForStore().then(() => store.list(prefix, limit, cursor)),
      put: (key, value, expected) => put(key, value, expected).catch(createUnknownResult),
      putGroup(group) {
        return putIndividually(this, group);
      },
      remove: (key, expected) => store.remove(key, expected),
      watch: (key, onChange) => store.watch(key, onChange),
    };
    return overrides as Store;
  }
}

function startWithFaultyStore(store: "cluster" | "state", fault: StoreFault, options?: StartOptions) {
  const stateDatabase = new MemoryDatabase();
  return startHealthyCluster({
    ...options,
    overrideEnvironment: (environment) =>
      store === "state"
        ? { stateStore: fault.wrapStore(new MemoryStore(environment.runtime, stateDatabase), environment) }
        : {
            store: fault.wrapStore(environment.store, environment),
            leaseStore: fault.wrapStore(environment.leaseStore, environment),
          },
  });
}

describe("nodes", () => {
  test.for([2000, HOUR_MS])("with leaseMs %i, killing every node is an outage", async (leaseMs) => {
    const cluster = await startHealthyCluster({ nodeCount: 2, leaseMs });
    cluster.load.startConstantRate(100, () => incrementItem(cluster.client, cluster.runtime.random()));
    await cluster.advance(3000);
    killAllNodes(cluster);
    await cluster.advance(DETECTION_MS);
    const status = await cluster.runAdminOperation("status");
    expect(status).toMatchObject({
      health: { state: "down", ready: false, findings: [{ kind: "no-live-node" }] },
      nodes: [],
      shards: { unowned: status.shards.total },
    });
    expect(await cluster.runAdminOperation("hotspots")).toMatchObject({
      callsPerSecond: 0,
      findings: [{ kind: "no-live-node" }],
    });
  });

  test("a dead node with a long lease is an outage before it is evicted", async () => {
    const cluster = await startHealthyCluster({ nodeCount: 2, leaseMs: 20_000 });
    cluster.killServer(cluster.servers.get("node-2")!);
    await cluster.advance(DETECTION_MS);
    expect(await getHealth(cluster)).toMatchObject({
      ready: false,
      findings: [{ kind: "node-down", node: "node-2" }],
    });
    await cluster.advance(20_000);
    expect((await getHealth(cluster)).state).toBe("healthy");
  });

  test("a new router never reports dead nodes as ready", async () => {
    const cluster = await startHealthyCluster();
    killAllNodes(cluster);
    await cluster.addRouter();
    const states = new Set<string>();
    for (let elapsedMs = 0; elapsedMs < DETECTION_MS; elapsedMs += 100) {
      const { state, ready } = await getHealth(cluster);
      states.add(`${state} ${ready}`);
      await cluster.advance(100);
    }
    expect([...states]).toEqual(["unknown false", "down false"]);
  });

  test("wall clock skew, a pause of the router, and a rolling restart are not findings", async () => {
    const cluster = await startHealthyCluster({ nodeCount: 2 });
    cluster.getProcess("node-1").wallClockSkewMs = -HOUR_MS;
    cluster.getProcess("router-1").wallClockSkewMs = HOUR_MS;
    const resumeRouter = cluster.getProcess("router-1").pause();
    await cluster.advance(4000);
    resumeRouter();
    expect((await getHealth(cluster)).state).toBe("healthy");
    await cluster.replaceNode();
    await cluster.advance(10_000);
    expect((await getHealth(cluster)).state).toBe("healthy");
    expect(cluster.logEntries.filter((entry) => "finding" in entry)).toEqual([]);
  });
});

describe("stores", () => {
  const CAUSES = { refuse: "ECONNREFUSED", hang: "no response within", full: "No space left" };
  const cases = (["cluster", "state"] as const).flatMap((store) =>
    (["refuse", "hang", "full"] as const).map((kind) => ({ store, kind })),
  );

  test.for(cases)("an idle cluster reports and logs: $store store, $kind", async ({ store, kind }) => {
    const fault = new StoreFault();
    const cluster = await startWithFaultyStore(store, fault);
    fault.kind = kind;
    await cluster.advance(DETECTION_MS);
    const startedAtMs = cluster.runtime.now();
    const cause = expect.stringContaining(CAUSES[kind]);
    expect(await getHealth(cluster)).toMatchObject({
      headline: "Store down",
      ready: false,
      findings: [{ kind: "store-down", store, cause }],
    });
    expect(cluster.runtime.now() - startedAtMs).toBeLessThan(100);

    await cluster.advance(30_000);
    const logEntry = { finding: "store-down", cause };
    for (const host of ["node-1", "router-1"]) expect(listHealthLog(cluster, host)).toMatchObject([logEntry]);
    fault.kind = undefined;
    await cluster.advance(DETECTION_MS);
    expect((await getHealth(cluster)).state).toBe("healthy");
  });

  test("a store that accepts the probe, but has no space for entities, is an outage", async () => {
    const fault = new StoreFault();
    const durableItem = defineCounter({ name: "item", durable: true });
    const cluster = await startWithFaultyStore("state", fault, { entities: [durableItem] });
    fault.kind = "full-for-entities";
    const call = incrementItem(cluster.client, "a");
    await cluster.advance(DETECTION_MS);
    expect(await getFindingKinds(cluster)).toEqual(["store-down"]);
    fault.kind = undefined;
    await cluster.runUntil(call);
    await cluster.advance(DETECTION_MS);
    expect(await getFindingKinds(cluster)).toEqual([]);
  });
});

describe("findings that leave the cluster ready", () => {
  test.for([false, true])("a rate limit that refuses most calls (direct: %s)", async (direct) => {
    const cluster = await startHealthyCluster({ limits: { cluster: 10 } });
    const client = await cluster.connectClient({ direct });
    const stopLoad = cluster.load.startConstantRate(100, () =>
      incrementItem(client, cluster.runtime.random()),
    );
    await cluster.advance(DETECTION_MS);
    expect(await getHealth(cluster)).toMatchObject({
      state: "degraded",
      ready: true,
      findings: [{ kind: "calls-rate-limited", cause: expect.stringContaining("limit of 10 calls") }],
    });
    stopLoad();
    await cluster.advance(25_000);
    expect(await getFindingKinds(cluster)).toEqual([]);
  });

  test("timeouts are a finding above 1% of the calls", async () => {
    const cluster = await startHealthyCluster();
    const startSlowCall = (id: number) => getItem(cluster.client, id).sleep(500, { timeoutMs: 100 });
    cluster.load.startConstantRate(100, () => incrementItem(cluster.client, cluster.runtime.random()));
    await cluster.advance(5000);
    await cluster.runUntil(Promise.allSettled([startSlowCall(0)]));
    await cluster.advance(2000);
    expect(await getFindingKinds(cluster)).toEqual([]);
    await cluster.runUntil(Promise.allSettled(Array.from({ length: 20 }, (_, id) => startSlowCall(id))));
    await cluster.advance(2000);
    expect((await getHealth(cluster)).findings[0]).toMatchObject({ kind: "calls-timing-out", count: 21 });
  });

  test("a quarantine names its entity", async () => {
    const cluster = await startHealthyCluster();
    const store = new MemoryStore(cluster.runtime, cluster.database);
    const entry = createQuarantineEntry("a", { type: "item", scope: "entity" });
    await cluster.runUntil(updateQuarantineEntries(store, addEntry(entry), cluster.runtime));
    expect(await getHealth(cluster)).toMatchObject({
      ready: true,
      findings: [{ kind: "quarantine", type: "item", id: "a", method: "add" }],
    });
  });
});
