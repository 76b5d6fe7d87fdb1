/** A simulated cluster in which node a coordinates all transactions, node b owns the counter x, and node c owns y. */
import { expect, test } from "vitest";
import { defineEntity, defineSortedMap, defineTransaction } from "../../entity/index.ts";
import { formatShardName, hashShardKey } from "../../placement/ring.ts";
import { findShard } from "../../placement/shard-table.ts";
import { TRANSACTION_FENCE_KEY } from "../../shard-node/persistence/transaction-fence.ts";
import { Simulator } from "../harness/simulated/simulator.ts";
import { sleepResource } from "../harness/simulated/sleep-resource.ts";
import { StoreInterceptor } from "../harness/simulated/store-interceptor.ts";
import { createMonitoredCluster, type MonitoredCluster } from "../simulation/monitored-cluster.ts";

const SEEDS = [1, 2, 3];
/** The default. */
const LEASE_MS = 2000;

export type Step = [id: string, method: string, input?: unknown];

/** Version 2 stores tenths. */
export function defineCounter(version: number) {
  const scale = version === 1 ? 1 : 10;
  const counter = defineEntity({
    name: "counter",
    version,
    initial: () => ({ value: 0, key: undefined as string | undefined }),
    collections: { texts: defineSortedMap<string>() },
    indexes: { byKey: { key: (state) => state.key, unique: true } },
    migrate: (state) => ({ ...state, value: state.value * scale }),
    commands: {
      setKey: (ctx, key: string | undefined) => void (ctx.state.key = key),
      /** The text is long enough to need a page. */
      setText: (ctx, letter: string) => ctx.collections.texts.set("text", letter.repeat(8000)),
      add: (ctx, amount: number) => (ctx.state.value += amount * scale) / scale,
      async copy(ctx, id: string): Promise<void> {
        await ctx.use(sleepResource)(50);
        ctx.state.value = scale * (await ctx.call(counter, id).get());
      },
    },
    queries: {
      get: (ctx): number => ctx.state.value / scale,
      getLetter: async (ctx) => (await ctx.collections.texts.get("text"))?.[0],
      sleep: (ctx, durationMs: number) => ctx.use(sleepResource)(durationMs),
    },
  });
  return counter;
}

const counter = defineCounter(1);

export const script = defineTransaction({
  name: "script",
  entities: (steps: Step[], entity) =>
    Object.fromEntries(steps.map(([id], index) => [index, entity(counter, id)])),
  async run(counters, steps) {
    const replies: unknown[] = [];
    for (const [index, [, method, input]] of steps.entries())
      replies.push(await (counters[index] as any)[method](input));
    return replies;
  },
});

export function testTransactionRace(
  title: string,
  run: (scenario: TransactionScenario) => Promise<void>,
): void {
  test(title, async () => {
    for (const seed of SEEDS) {
      const simulator = new Simulator(seed, process.env.TRACE ? console.log : undefined);
      const scenario = new TransactionScenario(simulator);
      await simulator.runScenario(() => scenario.start().then(() => run(scenario)));
      if (simulator.violation) expect.fail(`seed ${seed}, ${simulator.violation}`);
    }
  });
}

export class TransactionScenario {
  readonly simulator: Simulator;
  readonly cluster: MonitoredCluster;
  readonly store: StoreInterceptor;
  /** What the next node hosts. The extra type keeps the nodes that have it from being outdated by a newer counter. */
  readonly entities: Record<string, unknown> = {
    counter,
    script,
    extra: defineEntity({ name: "extra", initial: () => 0 }),
  };

  constructor(simulator: Simulator) {
    this.simulator = simulator;
    this.cluster = createMonitoredCluster(simulator, {
      entities: this.entities,
      leaseMs: LEASE_MS,
      shardCount: 1,
      maxNetworkLatencyMs: 1,
      maxStoreLatencyMs: 2,
      maxClockDrift: 0,
    });
    this.store = new StoreInterceptor(this.cluster.timing.store);
  }

  async start(): Promise<void> {
    const { cluster } = this;
    await Promise.all([
      cluster.startNode({ name: "a" }).started,
      cluster.startRouter({ name: "router" }).started,
    ]);
    await cluster.runAdminOperation("move", { shard: "00000000", node: "a" });
    for (const name of ["b", "c"]) await cluster.startNode({ name }).started;
    await cluster.connectClient({}, "client");
    for (const id of ["x", "y"])
      await cluster.runAdminOperation("isolate", { type: "counter", id, node: "a" });
    await this.moveCounter("x", "b");
    await this.moveCounter("y", "c");
    // It opens the connections between the nodes, and loads the records.
    await this.run([
      ["x", "add", 0],
      ["y", "add", 0],
      ["z", "add", 0],
    ]);
    await this.sleep(500);
  }

  run(steps: Step[], options = {}): Promise<unknown[]> {
    return this.cluster.client.runTransaction(script, steps, options);
  }

  /** A counter other than x and y is on node a. */
  getCounter(id: string) {
    return this.cluster.client.entity(counter, id);
  }

  readCounters(...ids: string[]): Promise<number[]> {
    return Promise.all(ids.map((id) => this.getCounter(id).get()));
  }

  /** The check of the fence is the last operation of a commit. */
  captureCommit() {
    return this.store.captureNextRequest({ host: "a", kind: "put", keyPrefix: TRANSACTION_FENCE_KEY });
  }

  sleep(durationMs: number): Promise<void> {
    return this.simulator.sleep(durationMs);
  }

  crashNode(name: string): void {
    this.cluster.killServer(this.cluster.servers.get(name)!);
  }

  async moveCounter(id: string, node: string): Promise<void> {
    await this.cluster.runAdminOperation("move", {
      shard: formatShardName(hashShardKey(`counter/${id}`)),
      node,
    });
    await this.waitForOwner(id, (name) => name === node);
  }

  async waitForOwner(id: string, isExpected: (nodeName: string) => boolean): Promise<void> {
    const isOwned = () => {
      const table = this.cluster.records.readTable();
      const { owner, handoff } = findShard(table, hashShardKey(`counter/${id}`));
      return (
        !handoff && table.nodes.some(({ incarnation, name }) => incarnation === owner && isExpected(name))
      );
    };
    await this.simulator.waitWhile(() => !isOwned() && `${id} does not have the expected owner`, 10_000, 10);
    await this.sleep(20);
  }
}
