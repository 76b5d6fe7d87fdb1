/** Each case sets up a new cluster for one size, and returns a repeatable iteration. */
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, connect } from "shardling/client";
import { callAdmin } from "../../cli/admin-client.ts";
import { spawnServer } from "../../examples/local-cluster.ts";
import { prepareBackup } from "../harness/backups.ts";
import { type BenchCluster, HTTP_FLAGS } from "../harness/bench-cluster.ts";
import { getRandomId } from "../harness/keys.ts";
import { runConcurrently, waitUntil } from "../harness/load.ts";
import { readActivationCount } from "../harness/process-stats.ts";
import {
  creditedAccount,
  durableCounter,
  sender,
  session,
  volatileCounter,
} from "../harness/workload-entities.ts";

const CALLS_PER_ITERATION = 10_000;
const CONCURRENT_CLIENT_COUNT = 16;

export interface Iteration {
  /** The number of units that 1 call of `run` processes. Default: the size. */
  unitCount?: number;
  /** Runs before each `run`, and is not measured. */
  prepare?: () => Promise<unknown>;
  run: () => Promise<unknown>;
}

export interface ScaleCase {
  baseSize: number;
  unit: string;
  setUp(cluster: BenchCluster, size: number): Promise<Iteration>;
}

const createSingleNodeSetUp =
  (
    setUp: (client: Client, size: number, cluster: BenchCluster) => Iteration | Promise<Iteration>,
  ): ScaleCase["setUp"] =>
  async (cluster, size) => {
    await cluster.start({ flags: HTTP_FLAGS });
    return setUp(await cluster.connect(), size, cluster);
  };

const createCallIteration = (sendCall: () => Promise<unknown>, concurrency?: number): Iteration => ({
  unitCount: CALLS_PER_ITERATION,
  run: () => runConcurrently(CALLS_PER_ITERATION, sendCall, concurrency),
});

/** An iteration lasts until the receivers have recorded `size` more deliveries. */
const createDeliverySetUp = (startDeliveries: (client: Client, size: number) => Promise<unknown>) =>
  createSingleNodeSetUp((client, size) => {
    const readDeliveryCount = () => client.entity(creditedAccount, "probe").getNodeCreditCount();
    return {
      async run() {
        const expectedCount = (await readDeliveryCount()) + size;
        await startDeliveries(client, size);
        await waitUntil(
          `${size} deliveries are recorded`,
          async () => (await readDeliveryCount()) >= expectedCount,
        );
      },
    };
  });

/** An iteration updates each counter once, and lasts until every watcher has received the update. */
const createWatcherSetUp = (getEntityCount: (watcherCount: number) => number) =>
  createSingleNodeSetUp(async (client, watcherCount) => {
    const entityCount = getEntityCount(watcherCount);
    let remainingCount = watcherCount;
    let allReceived = Promise.withResolvers<void>();
    const watchCount = async (id: string) => {
      for await (const _count of client.watch(durableCounter, id, "getCount"))
        if (--remainingCount === 0) allReceived.resolve();
    };
    for (let index = 0; index < watcherCount; index++) void watchCount(String(index % entityCount));
    await allReceived.promise;
    return {
      async run() {
        remainingCount = watcherCount;
        allReceived = Promise.withResolvers();
        await runConcurrently(entityCount, (index) => client.entity(durableCounter, String(index)).add(1));
        await allReceived.promise;
      },
    };
  });

async function startManyNodes(cluster: BenchCluster, nodeCount: number): Promise<void> {
  const [router] = await cluster.start({ nodeCount: 0 });
  cluster.nodes.push(
    await spawnServer([join(import.meta.dirname, "many-nodes.ts"), cluster.storeUrl, String(nodeCount)]),
  );
  await waitUntil("every node has over half of its fair share of the ring", async () => {
    await sleep(200);
    const { nodes, shards } = await callAdmin(router!, "status");
    return (
      shards.moving === 0 && nodes.filter(({ ringShare }) => ringShare > 0.5 / nodeCount).length === nodeCount
    );
  });
}

/** Calls to one node are batched into frames, so their cost depends on the concurrency per node. */
const createNodeCountCase = (getConcurrency: (nodeCount: number) => number): ScaleCase => ({
  baseSize: 5,
  unit: "volatile call",
  async setUp(cluster, size) {
    await startManyNodes(cluster, size);
    const client = await cluster.connect();
    return createCallIteration(
      () => client.entity(volatileCounter, getRandomId(10_000)).add(1),
      getConcurrency(size),
    );
  },
});

const createBackupCase = (command: "export" | "import"): ScaleCase => ({
  baseSize: 10_000,
  unit: "entity",
  setUp: async (cluster, size) => ({ run: (await prepareBackup(cluster, size, 100))[command] }),
});

export const CASES: Record<string, ScaleCase> = {
  "KB of state": {
    baseSize: 25,
    unit: "KB in a command",
    setUp: createSingleNodeSetUp(async (client, size) => {
      const entityCount = 100;
      const getCounter = (index: number) => client.entity(durableCounter, String(index));
      await runConcurrently(entityCount, (index) => getCounter(index).fillState(1000 * size));
      return {
        unitCount: entityCount * size,
        run: () => runConcurrently(entityCount, (index) => getCounter(index).add(1)),
      };
    }),
  },
  "cold activations": {
    baseSize: 3000,
    unit: "activation",
    setUp: createSingleNodeSetUp(async (client, size, { nodes }) => {
      const run = () => runConcurrently(size, (index) => client.entity(session, String(index)).recordVisit());
      await run();
      return {
        prepare: () =>
          waitUntil("every entity is passivated", async () => (await readActivationCount(nodes[0]!)) === 0),
        run,
      };
    }),
  },
  "active durable keys": {
    baseSize: 100_000,
    unit: "command",
    setUp: createSingleNodeSetUp(async (client, size) => {
      await runConcurrently(size, (index) => client.entity(durableCounter, String(index)).add(1));
      return createCallIteration(() => client.entity(durableCounter, getRandomId(size)).add(1));
    }),
  },
  "idempotency keys on one entity": {
    baseSize: 2000,
    unit: "command",
    setUp: createSingleNodeSetUp((client, size) => ({
      run() {
        const counter = client.entity(durableCounter, randomUUID());
        return runConcurrently(size, () => counter.add(1, { idempotencyKey: randomUUID() }));
      },
    })),
  },
  "short-lived clients on one entity": {
    baseSize: 200,
    unit: "client",
    setUp: createSingleNodeSetUp((_client, size, { routers }) => ({
      run() {
        const id = randomUUID();
        const callFromNewClient = async () => {
          const client = await connect({ routers: [routers[0]!.address] });
          await client.entity(durableCounter, id).add(1);
          await client.close();
        };
        return runConcurrently(size, callFromNewClient, CONCURRENT_CLIENT_COUNT);
      },
    })),
  },
  "sends from one command, to as many entities": {
    baseSize: 500,
    unit: "send",
    setUp: createDeliverySetUp((client, size) =>
      client.entity(sender, randomUUID()).sendMessages({ messageCount: size, receiverCount: size }),
    ),
  },
  "sends from one command, to one entity": {
    baseSize: 500,
    unit: "send",
    setUp: createDeliverySetUp((client, size) =>
      client.entity(sender, randomUUID()).sendMessages({ messageCount: size, receiverCount: 1 }),
    ),
  },
  "timers on as many entities": {
    baseSize: 1000,
    unit: "timer set and fired",
    setUp: createDeliverySetUp((client, size) =>
      runConcurrently(size, (index) => client.entity(creditedAccount, String(index)).scheduleCredits(1)),
    ),
  },
  "timers on one entity": {
    baseSize: 500,
    unit: "timer set and fired",
    setUp: createDeliverySetUp((client, size) =>
      client.entity(creditedAccount, randomUUID()).scheduleCredits(size),
    ),
  },
  "watchers of one entity": { baseSize: 1000, unit: "value received", setUp: createWatcherSetUp(() => 1) },
  "watchers of as many entities": {
    baseSize: 500,
    unit: "value received",
    setUp: createWatcherSetUp((size) => size),
  },
  "entities with cached reads": {
    baseSize: 1000,
    unit: "read",
    setUp: createSingleNodeSetUp(async (client, size) => {
      await runConcurrently(size, (index) => client.entity(durableCounter, String(index)).getCachedCount());
      return createCallIteration(() => client.entity(durableCounter, getRandomId(size)).getCachedCount());
    }),
  },
  "nodes, with 250 calls in flight in all": createNodeCountCase(() => 250),
  "nodes, with 50 calls in flight to each": createNodeCountCase((nodeCount) => 50 * nodeCount),
  "idle nodes": {
    baseSize: 5,
    unit: "node-second",
    async setUp(cluster, size) {
      await startManyNodes(cluster, size);
      return { run: () => sleep(1000) };
    },
  },
  "entities exported": createBackupCase("export"),
  "entities imported": createBackupCase("import"),
};
