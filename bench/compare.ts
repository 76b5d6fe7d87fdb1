/**
 * Compares this checkout with another built checkout of any release, in alternating runs. Each side uses its own client,
 * router and nodes. Only the public surface of a checkout is used: dist/cli/main.js and the package's exports.
 */
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command } from "commander";
import { compareStartUp } from "./compare/start-up.ts";
import { type Entities, type Workload, WORKLOADS } from "./compare/workloads.ts";
import { BenchCluster } from "./harness/bench-cluster.ts";
import { type Checkout, loadCheckout } from "./harness/checkout.ts";
import { runClosedLoop, type RunResult } from "./harness/closed-loop.ts";
import { parseFlags } from "./harness/flags.ts";
import { getRandomIndex } from "./harness/keys.ts";
import { DEFAULT_CONCURRENCY } from "./harness/load.ts";
import { readCpuSeconds } from "./harness/process-stats.ts";
import {
  formatInteger,
  formatMedianAndRange,
  formatValue,
  printHardware,
  printHeader,
  printRow,
} from "./harness/report.ts";
import { computeMedian } from "./harness/statistics.ts";

interface Sample extends RunResult {
  /** The CPU time of all nodes, per call. */
  nodeCpuMicroseconds: number;
  routerCpuMicroseconds: number;
}

const command = new Command("npm run bench -- compare").argument("<directory>", "a built checkout");
const flags = parseFlags(
  {
    launches: [6, "clusters of each side; the speed of a process can differ from the next by 10%"],
    warmUp: [6, "seconds of load on each cluster before its runs, for JIT compilation"],
    runs: [4, "runs of each cluster"],
    seconds: [0.5, "duration of each run"],
    keys: [10_000, "number of entities, unless a workload has its own"],
    processes: [11, "processes of each start-up program"],
  },
  { ...WORKLOADS, "start-up": undefined },
  command,
);
const checkoutDirectories = [resolve(import.meta.dirname, ".."), resolve(command.args[0]!)];

/** Starts a cluster that `resources` owns, and activates every entity. */
async function startWorkload(
  checkout: Checkout<Entities>,
  workload: Workload,
  resources: AsyncDisposableStack,
) {
  const {
    nodeCount = 1,
    concurrency = DEFAULT_CONCURRENCY,
    keyCount = flags.keys,
    routerFlags = [],
  } = workload;
  const cluster = resources.use(new BenchCluster(checkout.modulePath, { build: checkout }));
  await cluster.start({ nodeCount, routerFlags });
  const ids = Array.from({ length: keyCount }, (_, index) => `key-${index}`);
  const client = await cluster.connect();
  const load = await workload.prepare({ client, cluster, entities: checkout.entities, ids, resources });
  let callCount = 0;
  const sendCall = () => load.sendCall(ids[getRandomIndex(keyCount)]!, callCount++);
  const readCpuSecondsByRole = () =>
    [cluster.nodes, cluster.routers].map((servers) =>
      servers.reduce((sum, server) => sum + readCpuSeconds(server), 0),
    );
  const measureRun = async (seconds: number): Promise<Sample> => {
    const [initialCallCount, initialCpuSeconds] = [callCount, readCpuSecondsByRole()];
    const result = await runClosedLoop(sendCall, concurrency, seconds, async () =>
      load.waitForBacklog?.(callCount),
    );
    const [nodeCpuMicroseconds, routerCpuMicroseconds] = readCpuSecondsByRole().map(
      (cpuSeconds, index) =>
        (1e6 * (cpuSeconds - initialCpuSeconds[index]!)) / (callCount - initialCallCount),
    ) as [number, number];
    return { ...result, nodeCpuMicroseconds, routerCpuMicroseconds };
  };
  return { measureRun, verify: () => load.verify?.(callCount) };
}

/** Returns the samples of each of `checkouts`. */
async function measureWorkload(checkouts: Checkout<Entities>[], workload: Workload): Promise<Sample[][]> {
  await using resources = new AsyncDisposableStack();
  const sides = await Promise.all(
    checkouts.map(async (checkout) => ({
      ...(await startWorkload(checkout, workload, resources)),
      samples: [] as Sample[],
    })),
  );
  for (const { measureRun } of sides) await measureRun(flags.warmUp);
  // The order alternates, so that neither side always runs first.
  for (let round = 0; round < flags.runs; round++) {
    for (const { measureRun, samples } of round % 2 === 0 ? sides : sides.toReversed())
      samples.push(await measureRun(flags.seconds));
  }
  for (const { verify } of sides) await verify();
  return sides.map((side) => side.samples);
}

using projectsDirectory = mkdtempDisposableSync(join(tmpdir(), "shardling-compare-"));
const checkouts = await Promise.all(
  checkoutDirectories.map((directory, index) =>
    loadCheckout<Entities>(
      directory,
      join(projectsDirectory.path, `${index}`),
      join(import.meta.dirname, "entities.ts"),
    ),
  ),
);
printHardware(
  `${formatInteger(flags.keys)} keys; medians of ${flags.launches} × ${flags.runs} runs of ${flags.seconds} s, after a warm-up of ${flags.warmUp} s`,
);
if (flags.selectedCases.some(([, workload]) => workload))
  printHeader(
    "Workload",
    "Calls/s",
    "Other",
    "Ratio",
    ...["p99 ms", "Node CPU µs per call", "Router CPU µs per call"].flatMap((title) => [title, "Other"]),
  );
for (const [name, workload] of flags.selectedCases) {
  if (!workload) {
    await compareStartUp(checkouts, flags.processes);
    continue;
  }
  const samplesBySide: Sample[][] = [[], []];
  for (let launch = 0; launch < flags.launches; launch++) {
    // The order of the warm-ups alternates too.
    const sides = launch % 2 === 0 ? [0, 1] : [1, 0];
    const results = await measureWorkload(
      sides.map((side) => checkouts[side]!),
      workload,
    );
    for (const [index, side] of sides.entries()) samplesBySide[side]!.push(...results[index]!);
  }
  const [ownSamples, otherSamples] = samplesBySide as [Sample[], Sample[]];
  const formatMedians = (metric: keyof Sample) =>
    samplesBySide.map((samples) => formatValue(computeMedian(samples.map((sample) => sample[metric]))));
  printRow(
    name,
    ...samplesBySide.map((samples) => formatMedianAndRange(samples.map((sample) => sample.callsPerSecond))),
    formatMedianAndRange(
      ownSamples.map((sample, index) => sample.callsPerSecond / otherSamples[index]!.callsPerSecond),
    ),
    ...formatMedians("p99Ms"),
    ...formatMedians("nodeCpuMicroseconds"),
    ...formatMedians("routerCpuMicroseconds"),
  );
}
