/** Measures throughput through 1 router and 1 node, and through a plain unary gRPC proxy as a baseline. */
import { join } from "node:path";
import { Command } from "commander";
import { type Server, spawnServer } from "../examples/local-cluster.ts";
import { connectToCounter } from "./baseline/unary.ts";
import { durableCounter, volatileCounter } from "./entities.ts";
import { BenchCluster } from "./harness/bench-cluster.ts";
import { runClosedLoop, type RunResult } from "./harness/closed-loop.ts";
import { parsePositiveNumber } from "./harness/flags.ts";
import { readKeysFile, sampleZipfKeys } from "./harness/keys.ts";
import { DEFAULT_CONCURRENCY } from "./harness/load.ts";
import { formatInteger, printHardware, printHeader, printRow } from "./harness/report.ts";
import { computeMedian } from "./harness/statistics.ts";

interface Workload {
  name: string;
  keys: string[];
  sendCall: (key: string) => Promise<unknown>;
  /** Default: `--in-flight`. */
  concurrency?: number;
  /** Runs once for each distinct key, before the measurement. */
  prepareEntity?: (key: string) => Promise<unknown>;
}

const flags = new Command("npm run bench -- calls")
  .option("--runs <number>", "runs of each workload, after 1 warm-up", parsePositiveNumber, 5)
  .option("--seconds <number>", "duration of each run", parsePositiveNumber, 2)
  .option("--keys <number>", "number of entities", parsePositiveNumber, 10_000)
  .option("--in-flight <number>", "concurrent calls", parsePositiveNumber, DEFAULT_CONCURRENCY)
  .option("--replay <file>", "also replay this file of 1 key per line")
  .option("--store <url>", "the store (default: a temporary embedded store)")
  .option("--only <pattern>", "run the baseline and the workloads that match", "")
  .parse()
  .opts<
    Record<"runs" | "seconds" | "keys" | "inFlight", number> & {
      replay?: string;
      store?: string;
      only: string;
    }
  >();

const uniformKeys = sampleZipfKeys(flags.keys, 0);
const skewedKeys = sampleZipfKeys(flags.keys, 0.99);
const replayedKeys = flags.replay === undefined ? undefined : readKeysFile(flags.replay);

await using resources = new AsyncDisposableStack();
const cluster = resources.use(
  new BenchCluster(join(import.meta.dirname, "entities.ts"), { storeUrl: flags.store }),
);
await cluster.start();
// A graceful stop removes the members' records, which matters for a store that outlives the benchmark.
resources.defer(() => cluster.stop());

async function startBaselineServer(...args: string[]): Promise<Server> {
  const server = await spawnServer([join(import.meta.dirname, "baseline/server.ts"), ...args]);
  resources.defer(async () => {
    await server.stop();
  });
  return server;
}

const backend = await startBaselineServer();
const proxy = await startBaselineServer(backend.address);
const baselineClient = resources.use(connectToCounter(proxy.address));
const routedClient = await cluster.connect();
const directClient = await cluster.connect({ direct: true });

const addVolatile = (key: string) => routedClient.entity(volatileCounter, key).add(1);
const addDurable = (key: string) => routedClient.entity(durableCounter, key).add(1);
const idempotencyKeyPrefix = crypto.randomUUID();
let idempotencyKeyCount = 0;
const addWithIdempotencyKey = (key: string) =>
  routedClient
    .entity(durableCounter, `keyed-${key}`)
    .add(1, { idempotencyKey: `${idempotencyKeyPrefix}-${idempotencyKeyCount++}` });
const createLargeStateWorkload = (label: string, stateBytes: number, keyCount: number): Workload => ({
  name: `durable, ${label} of state`,
  keys: sampleZipfKeys(keyCount, 0).map((key) => `${label}-${key}`),
  sendCall: addDurable,
  prepareEntity: (key) => routedClient.entity(durableCounter, key).fillState(stateBytes),
});

const baselineWorkload: Workload = {
  name: "baseline: unary gRPC forwarder",
  keys: uniformKeys,
  sendCall: (key) => baselineClient.add({ key, amount: 1 }),
};
const workloads: Workload[] = [
  { name: "volatile", keys: uniformKeys, sendCall: addVolatile },
  { name: "volatile, Zipf 0.99", keys: skewedKeys, sendCall: addVolatile },
  {
    name: "volatile, direct",
    keys: uniformKeys,
    sendCall: (key) => directClient.entity(volatileCounter, key).add(1),
  },
  { name: "durable", keys: uniformKeys, sendCall: addDurable },
  { name: "durable, Zipf 0.99", keys: skewedKeys, sendCall: addDurable },
  { name: "durable, one hot key", keys: ["hot"], sendCall: addDurable },
  ...(replayedKeys ? [{ name: "durable, replayed file", keys: replayedKeys, sendCall: addDurable }] : []),
  {
    name: "durable, query",
    keys: uniformKeys,
    sendCall: (key) => routedClient.entity(durableCounter, key).getCount(),
  },
  { name: "durable, idempotency keys", keys: uniformKeys, sendCall: addWithIdempotencyKey },
  createLargeStateWorkload("4 KB", 4096, 1000),
  createLargeStateWorkload("256 KB", 256 * 1024, 20),
  { name: "volatile, one in flight", keys: uniformKeys, sendCall: addVolatile, concurrency: 1 },
  { name: "durable, one in flight", keys: uniformKeys, sendCall: addDurable, concurrency: 1 },
];
const trials = [baselineWorkload, ...workloads.filter(({ name }) => new RegExp(flags.only).test(name))].map(
  (workload) => ({ workload, nextKeyIndex: 0, results: [] as RunResult[] }),
);

for (const {
  workload: { keys, prepareEntity },
} of trials)
  if (prepareEntity) await Promise.all([...new Set(keys)].map(prepareEntity));
// Round 0 is the warm-up. The workloads are interleaved, so that a change in machine speed affects all of them equally.
for (let round = 0; round <= flags.runs; round++) {
  for (const trial of trials) {
    const { keys, sendCall, concurrency = flags.inFlight } = trial.workload;
    const result = await runClosedLoop(
      () => sendCall(keys[trial.nextKeyIndex++ % keys.length]!),
      concurrency,
      flags.seconds,
    );
    if (round > 0) trial.results.push(result);
  }
}

const getMedian = (results: RunResult[], metric: keyof RunResult) =>
  computeMedian(results.map((result) => result[metric]));
const baselineRate = getMedian(trials[0]!.results, "callsPerSecond");
printHardware(
  `${flags.inFlight} in flight, ${formatInteger(flags.keys)} keys; medians of ${flags.runs} runs of ${flags.seconds} s`,
);
printHeader("Workload", "Calls/s", "Range", "× baseline", "p50 ms", "p99 ms");
for (const { workload, results } of trials) {
  const rates = results.map((result) => result.callsPerSecond);
  printRow(
    workload.name,
    formatInteger(computeMedian(rates)),
    `${formatInteger(Math.min(...rates))}–${formatInteger(Math.max(...rates))}`,
    workload.concurrency ? "" : (computeMedian(rates) / baselineRate).toFixed(1),
    getMedian(results, "p50Ms").toFixed(2),
    getMedian(results, "p99Ms").toFixed(2),
  );
}
