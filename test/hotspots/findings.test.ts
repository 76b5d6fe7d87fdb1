import { describe, expect, test } from "vitest";
import type { Runtime } from "../../core/runtime.ts";
import { hashShardKey } from "../../placement/ring.ts";
import {
  documentEntity,
  findItemIdsOnNode,
  getItem,
  incrementItem,
} from "../harness/simulated/item-entity.ts";
import {
  type FixedLatencyCluster,
  startFixedLatencyCluster,
  type StartOptions,
} from "../harness/simulated/start-cluster.ts";
import { createArray, createRange } from "../support/create-array.ts";

async function startWithoutRebalancing(clusterOptions: StartOptions): Promise<FixedLatencyCluster> {
  const cluster = await startFixedLatencyCluster(clusterOptions);
  await cluster.runAdminOperation("pause");
  return cluster;
}

/** Increments the item that `pickId` returns for each call. */
function startItemLoad(cluster: FixedLatencyCluster, callsPerSecond: number, pickId: () => string | number) {
  cluster.load.startConstantRate(callsPerSecond, () => incrementItem(cluster.client, pickId()));
}

function startUniformLoad(cluster: FixedLatencyCluster, callsPerSecond: number, itemCount: number) {
  startItemLoad(cluster, callsPerSecond, () => cluster.random.nextInteger(itemCount));
}

/** Increments one of the 500 documents of the tenant that `pickTenant` returns for each call. */
function startDocumentLoad(
  { load, client, random }: FixedLatencyCluster,
  callsPerSecond: number,
  pickTenant: () => string,
) {
  load.startConstantRate(callsPerSecond, () => {
    const id = { tenant: pickTenant(), n: random.nextInteger(500) };
    return (client.entity(documentEntity, id as never) as any).add();
  });
}

async function getHotspotsAfter(cluster: FixedLatencyCluster, durationMs: number) {
  await cluster.advance(durationMs);
  return cluster.runAdminOperation("hotspots");
}

async function getFindingsAfter(cluster: FixedLatencyCluster, durationMs: number) {
  return (await getHotspotsAfter(cluster, durationMs)).findings;
}

describe("a healthy cluster never has a finding", () => {
  test.each<[string, (cluster: FixedLatencyCluster) => unknown]>([
    ["without load", () => {}],
    ["with uniform load on 5,000 entities", (cluster) => startUniformLoad(cluster, 1500, 5000)],
    ["with uniform load on 12 entities", (cluster) => startUniformLoad(cluster, 1500, 12)],
    [
      "with uniform load on 200 tenants",
      (cluster) => startDocumentLoad(cluster, 1500, () => `t${cluster.random.nextInteger(200)}`),
    ],
    [
      "with 1 sequential client that sends 90% of its calls to one entity",
      async ({ client }) => {
        for (let index = 0; ; index++) await incrementItem(client, index % 10 === 0 ? index % 3 : "main");
      },
    ],
    [
      "with 1 sequential client that calls a slow handler",
      async ({ client }) => {
        for (;;) await getItem(client, "report").sleep(700);
      },
    ],
  ])("%s", async (_title, startLoad) => {
    const cluster = await startFixedLatencyCluster({ nodeCount: 3 });
    startLoad(cluster);
    for (let index = 0; index < 20; index++) expect(await getFindingsAfter(cluster, 350)).toEqual([]);
  });
});

test("an entity with 5% of the calls to 100,000 entities ranks first within 2 s", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 3 });
  startUniformLoad(cluster, 1900, 100_000);
  await cluster.advance(3000);
  startItemLoad(cluster, 100, () => "hot");
  expect((await getHotspotsAfter(cluster, 2000)).entities[0]).toMatchObject({ type: "item", id: "hot" });
  const { entities, routers, callsPerSecond } = await getHotspotsAfter(cluster, 4000);
  expect(entities[0].share).toBeCloseTo(0.05, 2);
  for (const rate of [callsPerSecond, routers[0].callsPerSecond]) expect(rate / 2000).toBeCloseTo(1, 1);
});

test.each([
  ["count", "read-heavy", "cache"],
  ["add", "write-heavy", "isolate"],
])(
  "many %s calls to one entity make it a %s hot entity, and the remedy is to %s",
  async (method, traffic, remedy) => {
    const cluster = await startWithoutRebalancing({ nodeCount: 3 });
    startUniformLoad(cluster, 300, 1000);
    cluster.load.startConstantRate(1000, () => getItem(cluster.client, "hot")[method]());
    expect(await getFindingsAfter(cluster, 6000)).toMatchObject([
      { kind: "hot-entity", id: "hot", traffic, remedy: expect.stringContaining(remedy) },
    ]);
  },
);

test("a slow entity with few calls ranks above a fast entity with more calls", async () => {
  const cluster = await startWithoutRebalancing({ nodeCount: 3 });
  const { random } = cluster;
  startItemLoad(cluster, 1000, () => (random.nextBoolean(0.02) ? "fast" : random.nextInteger(1000)));
  cluster.load.startConstantRate(10, () => getItem(cluster.client, "slow").sleep(200));
  const { entities, findings } = await getHotspotsAfter(cluster, 5000);
  expect(findings).toMatchObject([{ kind: "slow-entity", id: "slow" }]);
  expect(entities.slice(0, 2)).toMatchObject([{ id: "slow", runMs: expect.closeTo(200) }, { id: "fast" }]);
  expect(entities[0].busy).toBeGreaterThan(0.8);
  expect(entities[0].mailbox).toBeGreaterThan(15);
  expect(entities[0].waitP99Ms).toBeGreaterThan(1500);
});

test("a mailbox in which no call completes is reported", async () => {
  const cluster = await startWithoutRebalancing({ nodeCount: 1 });
  void Promise.allSettled(createArray(5, () => getItem(cluster.client, "stalled").sleep(25_000)));
  expect(await getHotspotsAfter(cluster, 3000)).toMatchObject({
    entities: [{ id: "stalled", callsPerSecond: 0, mailbox: 5, queued: 4 }],
    nodes: [{ mailbox: 5 }],
    findings: [{ kind: "slow-entity", id: "stalled" }],
  });
});

test("calls that are shed count as load", async () => {
  const cluster = await startWithoutRebalancing({ nodeCount: 1 });
  cluster.load.startConstantRate(200, () =>
    getItem(cluster.client, "overloaded").sleep(100, { timeoutMs: 300 }),
  );
  const [entity] = (await getHotspotsAfter(cluster, 7000)).entities;
  expect(entity.callsPerSecond / 200).toBeCloseTo(1, 1);
  expect(entity.shedPerSecond).toBeGreaterThan(170);
});

test("many lightly loaded entities with one shard key are reported as a skewed shard key", async () => {
  const cluster = await startWithoutRebalancing({ nodeCount: 3 });
  const { random } = cluster;
  startDocumentLoad(cluster, 1500, () => (random.nextBoolean(0.5) ? "acme" : `t${random.nextInteger(100)}`));
  expect(await getFindingsAfter(cluster, 6000)).toMatchObject([
    { kind: "skewed-shard-key", shardKey: "document/acme" },
  ]);
});

test("many keys in one shard are reported as a hot shard, and its load is divided after a split", async () => {
  const cluster = await startWithoutRebalancing({ nodeCount: 3 });
  const { random } = cluster;
  const firstShardIds = createRange(20_000).filter((id) => hashShardKey(`item/${id}`) < 2 ** 24);
  startItemLoad(cluster, 1500, () =>
    random.nextBoolean(0.25) ? random.pickItem(firstShardIds) : random.nextInteger(5000),
  );
  expect(await getFindingsAfter(cluster, 6000)).toContainEqual(
    expect.objectContaining({ kind: "hot-shard", shard: "00000000" }),
  );
  await cluster.runAdminOperation("split", { shard: "00000000" });
  const halves = (await getHotspotsAfter(cluster, 2000)).shards.slice(0, 2);
  expect(halves.map(({ shard }) => shard).sort()).toEqual(["00000000", "00800000"]);
  expect(halves[0].share + halves[1].share).toBeCloseTo(0.25, 1);
});

test("a node with over 2 times its fair share is reported as overloaded until a rebalance", async () => {
  const cluster = await startWithoutRebalancing({ nodeCount: 3 });
  const { random } = cluster;
  const hotIds = await findItemIdsOnNode(cluster, "node-2", 100);
  startItemLoad(cluster, 1500, () =>
    random.nextBoolean(0.6) ? random.pickItem(hotIds) : random.nextInteger(5000),
  );
  expect(await getFindingsAfter(cluster, 7000)).toMatchObject([{ kind: "overloaded-node", node: "node-2" }]);
  const { before, after } = await cluster.runAdminOperation("rebalance");
  expect(before.imbalance).toBeGreaterThan(2);
  expect(after.imbalance).toBeLessThan(1.05);
  const { findings, imbalance } = await getHotspotsAfter(cluster, 7000);
  expect(findings).toEqual([]);
  expect(imbalance).toBeLessThan(1.15);
});

test.each([
  [40, ["saturated-router"]],
  [1, []],
])(
  "a router that is never idle and has %i ms of event loop lag has the findings %j",
  async (lagMs, expectedKinds) => {
    const addLag = (runtime: Runtime): Runtime => ({
      ...runtime,
      getBusyMs: () => runtime.now(),
      setTimeout: (delayMs, callback) => runtime.setTimeout(delayMs + lagMs, callback),
    });
    const cluster = await startWithoutRebalancing({
      overrideEnvironment: ({ runtime }, host) =>
        host === "router-1" ? { runtime: addLag(runtime) } : undefined,
    });
    startUniformLoad(cluster, 500, 1000);
    expect((await getFindingsAfter(cluster, 6000)).map(({ kind }) => kind)).toEqual(expectedKinds);
  },
);
