/** Measures the latency, errors and evictions that failures cause, on 3 nodes and 2 routers with default settings. */
import { setTimeout as sleep } from "node:timers/promises";
import { Argument, Command } from "commander";
import { type Client, connect, type ShardlingError } from "shardling/client";
import { callAdmin } from "../cli/admin-client.ts";
import type { account } from "../examples/bank/entities.ts";
import { createStoreOption, runOnEachStore } from "../test/chaos/store-selection.ts";
import { BANK_MODULE_PATH, DepositProbes, type Probe } from "../test/harness/deposit-probes.ts";
import { ProcessCluster, type StoreKind } from "../test/harness/process-cluster.ts";
import type { ServerProcess } from "../test/harness/server-process.ts";
import { runClosedLoop } from "./harness/closed-loop.ts";
import { parsePositiveNumber } from "./harness/flags.ts";
import { getRandomId } from "./harness/keys.ts";
import { DEFAULT_CONCURRENCY, waitUntil } from "./harness/load.ts";
import { computeMedian } from "./harness/statistics.ts";
import { measureCoordinatorKill } from "./transfers/coordinator-kills.ts";

const QUIET_PERIOD_MS = 1000;
/** Evictions are counted after this delay, because a false one would follow the recovery by a few lease periods. */
const EVICTION_WINDOW_MS = 10_000;
/** Long enough for the coordinator to read a node's last acknowledgement, and much shorter than a lease. */
const HANDOFF_DELAY_MS = 250;
const FULL_LOAD_KEY_COUNT = 10_000;

interface CaseContext {
  cluster: ProcessCluster;
  routedClient: Client;
  probes: DepositProbes;
}

/** Starts an outage, and resolves with a function that ends it. */
type StartOutage = () => Promise<() => unknown>;

const CASES = {
  node: measureNodeKills,
  transaction: measureTransactionCoordinatorKills,
  router: measureRouterKills,
  outage: measureStoreOutages,
  load: measureFullLoad,
};

const program = new Command("failover")
  .addArgument(new Argument("[cases...]", "the cases to run (default: all)").choices(Object.keys(CASES)))
  .addOption(createStoreOption())
  .option("--runs <n>", "kills of each kind", parsePositiveNumber, 5)
  .option("--outage-seconds <n>", "duration of each store outage", parsePositiveNumber, 60)
  .option("--minutes <n>", "duration of the full load", parsePositiveNumber, 10)
  .parse();
const flags = program.opts<{
  store: StoreKind | "both";
  runs: number;
  outageSeconds: number;
  minutes: number;
}>();

const formatMs = (ms: number) => `${Math.round(ms)} ms`;
const formatMedianAndMax = (valuesMs: number[]) =>
  `median ${formatMs(computeMedian(valuesMs))}, max ${formatMs(Math.max(...valuesMs))}`;
const getMaxLatencyMs = (probes: Probe[]) => Math.max(...probes.map((probe) => probe.maxLatencyMs));
const getRecoveredAtMs = (probes: Probe[]) => Math.max(...probes.map((probe) => probe.firstReplyAtMs!));

function printResults(title: string, results: Record<string, string>): void {
  console.log(`  ${title}`);
  for (const [name, value] of Object.entries(results)) console.log(`    ${name.padEnd(34)} ${value}`);
}

/** Lets the previous change finish. The jitter puts the next fault at a random phase of lease renewal. */
const waitQuietPeriod = () => sleep(QUIET_PERIOD_MS * (1 + Math.random()));

/**
 * Returns the probes whose entity `killedNode` owned. It runs after the kill, because rebalancing may move shards at any
 * time before it. A shard that was fenced for a handoff to the node counts; one that was only offered does not.
 */
async function findAffectedProbes(killedNode: ServerProcess, keyHashes: Map<Probe, number>, router: string) {
  await sleep(HANDOFF_DELAY_MS);
  const { shards } = await callAdmin(router, "shards");
  return [...keyHashes].flatMap(([probe, keyHash]) => {
    const { node, held, movingTo } = shards.findLast(({ shard }) => Number.parseInt(shard, 16) <= keyHash)!;
    return node === killedNode.name || (held && movingTo === killedNode.name) ? [probe] : [];
  });
}

async function measureNodeKills({ cluster, probes }: CaseContext): Promise<void> {
  const router = cluster.routers[0]!.address;
  const keyHashes = new Map<Probe, number>();
  for (const probe of probes.all)
    keyHashes.set(probe, (await callAdmin(router, "locate", { type: "account", id: probe.id })).point);
  for (const isCoordinator of [false, true]) {
    const recoveryTimesMs: number[] = [];
    const unaffectedLatenciesMs: number[] = [];
    let falseEvictionCount = 0;
    probes.errors.clear();
    for (let run = 0; run < flags.runs; run++) {
      const initialStatus = await cluster.waitUntilStable();
      const { name } = initialStatus.nodes.findLast((node) => node.coordinator === isCoordinator)!;
      const targetNode = cluster.nodes.find((node) => node.name === name)!;
      await waitQuietPeriod();
      const exit = targetNode.kill();
      const killedAtMs = probes.resetMeasurements();
      await exit;
      const affectedProbes = await findAffectedProbes(targetNode, keyHashes, router);
      await probes.waitForReplies();
      await waitQuietPeriod();
      recoveryTimesMs.push(getRecoveredAtMs(affectedProbes) - killedAtMs);
      unaffectedLatenciesMs.push(
        getMaxLatencyMs(probes.all.filter((probe) => !affectedProbes.includes(probe))),
      );
      falseEvictionCount += (await cluster.listEvictedSince(initialStatus)).length - 1;
      await targetNode.start();
    }
    printResults(
      `SIGKILL of ${isCoordinator ? "the coordinator" : "a non-coordinator node"}, ${flags.runs} runs`,
      {
        "until all its entities reply": `${formatMedianAndMax(recoveryTimesMs)} (target: 3000 ms)`,
        "slowest call to other nodes": formatMedianAndMax(unaffectedLatenciesMs),
        errors: String(probes.errors),
        "other nodes evicted": String(falseEvictionCount),
      },
    );
  }
}

async function measureTransactionCoordinatorKills({ cluster, routedClient }: CaseContext): Promise<void> {
  const results = [];
  for (let run = 0; run < flags.runs; run++)
    results.push(await measureCoordinatorKill(cluster, routedClient, run));
  printResults(`SIGKILL of a transaction's coordinator, ${flags.runs} runs`, {
    "until every participant replies": `${formatMedianAndMax(results.map((result) => result.allParticipantsMs))} (target: 3000 ms)`,
    "those on other nodes": formatMedianAndMax(results.map((result) => result.remoteParticipantsMs)),
    "failed transactions": results.map((result) => result.errorCount).join(", "),
  });
}

async function measureRouterKills({ cluster, probes }: CaseContext): Promise<void> {
  const failoverLatenciesMs: number[] = [];
  const baselineLatenciesMs: number[] = [];
  for (let run = 0; run < flags.runs; run++) {
    probes.resetMeasurements();
    await waitQuietPeriod();
    baselineLatenciesMs.push(getMaxLatencyMs(probes.all));
    const targetRouter = cluster.routers[run % cluster.routers.length]!;
    probes.resetMeasurements();
    await targetRouter.kill();
    await probes.waitForReplies();
    await waitQuietPeriod();
    failoverLatenciesMs.push(getMaxLatencyMs(probes.all));
    await targetRouter.start({ samePort: true });
    // Longer than a client's maximum reconnection delay.
    await sleep(2 * QUIET_PERIOD_MS);
  }
  printResults(`SIGKILL of 1 of 2 routers, ${flags.runs} runs`, {
    "slowest call": `${formatMedianAndMax(failoverLatenciesMs)} (target: 250 ms)`,
    "slowest call before the kill": formatMedianAndMax(baselineLatenciesMs),
    errors: String(probes.errors),
  });
}

/** Suspends each node briefly, until no probe gets a reply, which shows that the suspended node holds the write lock. */
async function suspendLockHolder({ cluster, probes }: CaseContext): Promise<ServerProcess> {
  let attemptCount = 0;
  let node!: ServerProcess;
  await waitUntil("a node is suspended while it holds the write lock", async () => {
    node = cluster.nodes[attemptCount++ % cluster.nodes.length]!;
    node.suspend();
    await sleep(50);
    probes.resetMeasurements();
    await sleep(QUIET_PERIOD_MS / 2);
    if (probes.all.every((probe) => probe.firstReplyAtMs === undefined)) return true;
    node.resume();
    await sleep(QUIET_PERIOD_MS / 2);
    return false;
  });
  return node;
}

function listOutages(context: CaseContext): Record<string, StartOutage> {
  const servers = context.cluster.nats?.servers;
  if (!servers) {
    return {
      async "a node suspended while it holds the write lock"() {
        const node = await suspendLockHolder(context);
        return () => node.resume();
      },
    };
  }
  return {
    async "every NATS server killed"() {
      await Promise.all(servers.map((server) => server.kill()));
      return () => Promise.all(servers.map((server) => server.restart()));
    },
    async "every NATS server suspended"() {
      for (const server of servers) server.pause();
      return () => servers.forEach((server) => server.resume());
    },
  };
}

async function measureStoreOutages(context: CaseContext): Promise<void> {
  const { cluster, probes } = context;
  for (const [title, startOutage] of Object.entries(listOutages(context))) {
    const initialStatus = await cluster.waitUntilStable();
    probes.errors.clear();
    const endOutage = await startOutage();
    await sleep(flags.outageSeconds * 1000);
    const endedAtMs = probes.resetMeasurements();
    await endOutage();
    await probes.waitForReplies();
    await sleep(EVICTION_WINDOW_MS);
    printResults(`${title}, for ${flags.outageSeconds} s`, {
      evictions: `${(await cluster.listEvictedSince(initialStatus)).length} (target: ${cluster.nats ? 0 : "1, the suspended node"})`,
      "then until every entity replies": formatMs(getRecoveredAtMs(probes.all) - endedAtMs),
      errors: String(probes.errors),
    });
  }
}

async function measureFullLoad({ cluster, routedClient, probes }: CaseContext): Promise<void> {
  const initialStatus = await cluster.waitUntilStable();
  const sendDeposit = () =>
    routedClient
      .entity<typeof account>("account", getRandomId(FULL_LOAD_KEY_COUNT))
      .deposit(1)
      .catch((error: ShardlingError) => probes.errors.increment(error.code));
  probes.resetMeasurements();
  const { callsPerSecond, p99Ms } = await runClosedLoop(sendDeposit, DEFAULT_CONCURRENCY, flags.minutes * 60);
  printResults(`${DEFAULT_CONCURRENCY} durable commands in flight, for ${flags.minutes} min`, {
    evictions: `${(await cluster.listEvictedSince(initialStatus)).length} (target: 0)`,
    load: `${Math.round(callsPerSecond)} calls/s, p99 ${formatMs(p99Ms)}, slowest probe ${formatMs(getMaxLatencyMs(probes.all))}`,
    errors: String(probes.errors),
  });
}

// A missed target is only reported. An incorrect reply or a crash fails the run.
await runOnEachStore(flags.store, async (store) => {
  console.log(store === "nats" ? "3 NATS servers" : "the embedded store");
  const cluster = await ProcessCluster.start({
    store,
    modulePath: BANK_MODULE_PATH,
    nodeCount: 3,
    routerCount: 2,
  });
  const routers = cluster.routers.map(({ address }) => address);
  const [routedClient, directClient] = await Promise.all([
    connect({ routers }),
    connect({ routers, direct: true }),
  ]);
  const probes = new DepositProbes([routedClient, directClient]);
  await probes.waitForReplies();
  for (const [name, runCase] of Object.entries(CASES)) {
    probes.errors.clear();
    if (program.args.length === 0 || program.args.includes(name))
      await runCase({ cluster, routedClient, probes });
  }
  await probes.stop();
  await Promise.all([routedClient.close(), directClient.close()]);
  await cluster.stop();
  const failures = [...probes.incorrectReplies, ...cluster.unexpectedExits];
  for (const failure of failures) console.log(`  FAILURE: ${failure}`);
  return failures.length === 0;
});
