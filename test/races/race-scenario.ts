/** A small simulated cluster for scripted races. Its only shard is pinned to node a, and moves to node b if a is gone. */
import { expect, test } from "vitest";
import type { EntityDefinition, TaskDefinition, WorkflowDefinition } from "../../entity/definition.ts";
import { defineEntity, type Middleware, RetryableError, type ShardlingError } from "../../entity/index.ts";
import { getRouterAddress, type SimulatedServer } from "../harness/simulated-cluster.ts";
import { Simulator } from "../harness/simulated/simulator.ts";
import { sleepResource } from "../harness/simulated/sleep-resource.ts";
import { StoreInterceptor } from "../harness/simulated/store-interceptor.ts";
import { createMonitoredCluster, type MonitoredCluster } from "../simulation/monitored-cluster.ts";

const SEEDS = [1, 2, 3];
export const LEASE_MS = 1000;
/** Exceeds the time in which a watch notification and a read bring a new shard table to the router. */
const TABLE_PROPAGATION_MS = 20;

interface RaceOptions {
  /** Default: a and b. The first one is the coordinator and owns the shard. */
  nodeNames?: string[];
  idleMs?: number;
  maxMemoryBytes?: number;
  otherEntities?: (EntityDefinition | TaskDefinition | WorkflowDefinition)[];
  middleware?: Middleware[];
}

/** Resolves to the reply, or to the `code` and `applied` of the error. */
export const captureOutcome = <Reply>(call: Promise<Reply>) =>
  call.then(
    (reply) => ({ reply }),
    ({ code, applied }: ShardlingError) => ({ code, applied }),
  );

/** Defines a test that runs `script` under each seed, with the simulation's invariants. Set TRACE=1 to print the runs. */
export function testRace(
  title: string,
  script: (scenario: RaceScenario) => Promise<void>,
  options: RaceOptions = {},
): void {
  test(title, async () => {
    for (const seed of SEEDS) {
      const simulator = new Simulator(seed, process.env.TRACE ? console.log : undefined);
      const scenario = new RaceScenario(simulator, options);
      await simulator.runScenario(() => scenario.start(options.nodeNames).then(() => script(scenario)));
      if (simulator.violation) expect.fail(`seed ${seed}, ${simulator.violation}`);
    }
  });
}

export class RaceScenario {
  readonly simulator: Simulator;
  readonly cluster: MonitoredCluster;
  readonly store: StoreInterceptor;
  readonly definition: EntityDefinition;
  /** Makes `add` throw, like a handler whose result depends on the time or on another service. */
  shouldRejectAdd = false;
  shouldFailAddTransiently = false;

  constructor(
    simulator: Simulator,
    { idleMs = 600_000, maxMemoryBytes, otherEntities = [], middleware }: RaceOptions,
  ) {
    this.simulator = simulator;
    this.definition = defineEntity({
      name: "list",
      idleMs,
      initial: () => ({ items: [] as string[] }),
      commands: {
        add: (ctx, item: string) => {
          if (this.shouldRejectAdd) throw new Error("injected failure: shouldRejectAdd is true");
          if (this.shouldFailAddTransiently) throw new RetryableError("shouldFailAddTransiently is true");
          return ctx.state.items.push(item);
        },
        addAfterSleep(ctx, sleepMs: number) {
          const sleep = ctx.use(sleepResource);
          return sleep(sleepMs).then(() => ctx.state.items.push("slow"));
        },
        scheduleOnce: (ctx, afterMs: number) =>
          ctx.schedule("timer", { method: "add", input: "tick", afterMs }),
        scheduleRepeating: (ctx, everyMs: number) =>
          ctx.schedule("timer", { method: "add", input: "tick", everyMs }),
        cancelTimer: (ctx) => ctx.cancel("timer"),
        sendAdd: (ctx, targetId: string): void =>
          (ctx.send(this.definition, targetId as never) as any).add("sent"),
      },
      queries: { getItems: (ctx) => [...ctx.state.items] },
    });
    this.cluster = createMonitoredCluster(simulator, {
      entities: [this.definition, ...otherEntities],
      middleware,
      leaseMs: LEASE_MS,
      shardCount: 1,
      maxMemoryBytes,
      maxNetworkLatencyMs: 1,
      maxStoreLatencyMs: 2,
      maxClockDrift: 0,
    });
    this.store = new StoreInterceptor(this.cluster.timing.store);
  }

  /** The entity under test, called through the router. */
  get list(): any {
    return this.cluster.client.entity(this.definition, "x" as never);
  }

  get evictionCount(): number {
    return this.simulator.getCounter("evictions/node");
  }

  async start([firstName, ...otherNames]: string[] = ["a", "b"]): Promise<void> {
    const { cluster } = this;
    await Promise.all([this.startNode(firstName!), cluster.startRouter({ name: "router" }).started]);
    await this.moveShard(firstName!);
    for (const name of otherNames) await this.startNode(name);
    await cluster.connectClient({}, "client");
    await this.sleep(500);
  }

  sleep(durationMs: number): Promise<void> {
    return this.simulator.sleep(durationMs);
  }

  readStoredList(): { items: string[]; timerCount: number } {
    const record = this.cluster.records.readEntities<{ items: string[] }>("list").get("x");
    return { items: record?.state?.items ?? [], timerCount: record?.timers.length ?? 0 };
  }

  readShard() {
    return this.cluster.records.readTable().shards[0]!;
  }

  getNode(name: string): SimulatedServer {
    return this.cluster.servers.get(name)!;
  }

  startNode(name: string): Promise<void> {
    return this.cluster.startNode({ name }).started;
  }

  crashNode(name: string): void {
    this.cluster.killServer(this.getNode(name));
  }

  /** Returns the end that `host` holds of its stream to `peerHost`. */
  getStream(host: string, peerHost: string) {
    return this.cluster.network.findStreams(host, peerHost)[0]!;
  }

  /** Does not wait for the handoff. */
  requestMove(nodeName: string): Promise<{ tableVersion: number }> {
    return this.cluster.runAdminOperation("move", { shard: "00000000", node: nodeName });
  }

  async moveShard(nodeName: string): Promise<void> {
    await this.requestMove(nodeName);
    await this.waitUntilOwner(nodeName);
  }

  waitUntilOwner(nodeName: string): Promise<void> {
    const isOwner = () => {
      const { owner, handoff } = this.readShard();
      return !handoff && owner === this.getNode(nodeName).inspector!.getIncarnationId();
    };
    return this.simulator.waitWhile(() => !isOwner() && `${nodeName} does not own the shard`, 10_000, 10);
  }

  /** Returns the entity under test through a direct client whose shard table permanently names node a as the owner. */
  async connectStaleClient(): Promise<any> {
    const client = await this.cluster.connectClient(
      { routers: [getRouterAddress("router")], direct: true },
      "stale",
    );
    const list: any = client.entity(this.definition, "x" as never);
    await list.getItems();
    this.cluster.network.blockRoute("router", "stale");
    return list;
  }

  /**
   * Blocks the lease connection of node a until calls are routed to node b. Node a does not learn of its eviction, and can
   * still read and write entity records. Returns a function that unblocks the connection.
   */
  async evictNodeA(): Promise<() => void> {
    const unblockLease = this.store.blockRequests({ host: "a", connection: "lease" });
    await this.waitUntilOwner("b");
    await this.sleep(TABLE_PROPAGATION_MS);
    return unblockLease;
  }
}
