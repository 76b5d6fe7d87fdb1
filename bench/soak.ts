/** Runs mixed workloads at a low rate. Fails if a call fails or is lost, or if a process grows after the warm-up. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Server } from "../examples/local-cluster.ts";
import { BenchCluster, HTTP_FLAGS } from "./harness/bench-cluster.ts";
import { parseFlags } from "./harness/flags.ts";
import { runOpenLoop, waitUntil } from "./harness/load.ts";
import { countOpenDescriptors, readHeapBytes, readRetainedBytes } from "./harness/process-stats.ts";
import { formatInteger, formatValue, printHardware, printHeader, printRow } from "./harness/report.ts";
import { computeMedian } from "./harness/statistics.ts";
import { durableCounter, MODULE_PATH } from "./harness/workload-entities.ts";
import { createWorkloads, type Workload } from "./soak/workloads.ts";

const SAMPLE_COUNT = 20;
/** The first quarter is the warm-up. The second is compared with the last. */
const SAMPLES_PER_QUARTER = SAMPLE_COUNT / 4;
const MIB = 2 ** 20;
const GAUGES = [
  {
    name: "heap MiB",
    maxGrowth: 3,
    readValue: async (server?: Server) => (await readHeapBytes(server)) / MIB,
  },
  {
    name: "resident MiB",
    maxGrowth: 24,
    readValue: async (server?: Server) => (await readRetainedBytes(server)) / MIB,
  },
  { name: "descriptors", maxGrowth: 8, readValue: countOpenDescriptors },
];

const { minutes, load: rateFactor } = parseFlags({
  minutes: [20, `duration, in which ${SAMPLE_COUNT} samples are taken`],
  load: [1, "multiplies every rate"],
});
const failures: string[] = [];

const computeGrowth = (samples: number[]) =>
  computeMedian(samples.slice(-SAMPLES_PER_QUARTER)) -
  computeMedian(samples.slice(SAMPLES_PER_QUARTER, 2 * SAMPLES_PER_QUARTER));

async function runWorkload(cluster: BenchCluster, name: string, workload: Workload): Promise<void> {
  const { ratePerSecond, run, counterId } = workload;
  let startedCount = 0;
  let finishedCount = 0;
  let errorCount = 0;
  await runOpenLoop(rateFactor * ratePerSecond, minutes * 60, (index) => {
    startedCount++;
    void run(index)
      .catch((error: unknown) => errorCount++ === 0 && console.error(`${name}:`, error))
      .finally(() => finishedCount++);
  });
  await waitUntil(`the ${name} have finished`, () => finishedCount === startedCount);
  if (errorCount > 0)
    failures.push(`${formatInteger(errorCount)} of ${formatInteger(startedCount)} ${name} failed`);
  if (counterId === undefined || errorCount > 0) return;
  const counter = (await cluster.connect()).entity(durableCounter, counterId);
  await waitUntil(
    `all ${startedCount} ${name} are applied`,
    async () => (await counter.getCount()) >= startedCount,
  );
  const appliedCount = await counter.getCount();
  if (appliedCount > startedCount)
    failures.push(`${startedCount} ${name} were applied ${appliedCount} times`);
}

async function sampleGauges({ routers, nodes }: BenchCluster): Promise<void> {
  const servers = { client: undefined, router: routers[0], "node 1": nodes[0], "node 2": nodes[1] };
  const processes = Object.entries(servers).map(([processName, server]) => ({
    processName,
    server,
    gauges: GAUGES.map((gauge) => ({ ...gauge, samples: [] as number[] })),
  }));
  const printGaugeRow = (title: string, summarize: (samples: number[]) => number) => {
    const formatGauge = ({ samples }: { samples: number[] }) => String(Number(summarize(samples).toFixed(1)));
    printRow(title, ...processes.map(({ gauges }) => gauges.map(formatGauge).join(" / ")));
  };
  console.log(
    `Each cell is ${GAUGES.map(({ name }) => name).join(" / ")}. Heap is measured after a collection.`,
  );
  console.log(
    "Resident excludes mapped files and V8's young generation. Growth is from the second quarter to the last.",
  );
  printHeader("Minute", ...Object.keys(servers));
  const startedAt = performance.now();
  for (let count = 1; count <= SAMPLE_COUNT; count++) {
    const minute = (count * minutes) / SAMPLE_COUNT;
    await sleep(Math.max(0, startedAt + minute * 60_000 - performance.now()));
    for (const { server, gauges } of processes)
      for (const { samples, readValue } of gauges) samples.push(await readValue(server));
    printGaugeRow(String(Number(minute.toFixed(2))), (samples) => samples.at(-1)!);
  }
  printGaugeRow("Growth", computeGrowth);
  printRow("Limit", ...processes.map(() => GAUGES.map(({ maxGrowth }) => maxGrowth).join(" / ")));
  for (const { processName, gauges } of processes) {
    for (const { name, samples, maxGrowth } of gauges) {
      const growth = computeGrowth(samples);
      if (!(growth <= maxGrowth))
        failures.push(`${processName}: ${name} grew by ${formatValue(growth)}; the limit is ${maxGrowth}`);
    }
  }
}

await using cluster = new BenchCluster(MODULE_PATH);
await cluster.start({ nodeCount: 2, routerFlags: HTTP_FLAGS });
const workloads = Object.entries(await createWorkloads(cluster));
printHardware(`${minutes} minutes`);
console.log(
  `Per second: ${workloads.map(([name, { ratePerSecond }]) => `${rateFactor * ratePerSecond} ${name}`).join(", ")}.`,
);
await Promise.all([
  sampleGauges(cluster),
  ...workloads.map(([name, workload]) => runWorkload(cluster, name, workload)),
]);
console.log(
  `\n${failures.join("\n") || "No call failed or was lost, and no gauge exceeded its growth limit."}`,
);
if (failures.length > 0) process.exitCode = 1;
