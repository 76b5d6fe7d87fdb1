/** Measures a node that holds many sleeping workflow runs, and the cost of a step in short and long runs. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { BenchCluster, HTTP_FLAGS } from "./harness/bench-cluster.ts";
import { parseFlags } from "./harness/flags.ts";
import { runConcurrently } from "./harness/load.ts";
import {
  readActivationCount,
  readCpuSeconds,
  readHeapBytes,
  readResidentMemory,
} from "./harness/process-stats.ts";
import { formatInteger, measureAndPrintRow, printHardware, printHeader } from "./harness/report.ts";
import { MODULE_PATH, sequence, sleeper } from "./workflow-scale/workflows.ts";

const SLEEP_MS = 30 * 86_400_000;
const PASSIVATION_DELAY_MS = 5000;
const TOTAL_STEP_COUNT = 10_000;
const PROGRESS_INTERVAL = 100_000;
const SAMPLE_COUNT = 100;
const STEP_PAGE_SIZE = 100;

async function measureSleepingRuns(runCount: number): Promise<number[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start({ flags: HTTP_FLAGS });
  const client = await cluster.connect();
  const node = cluster.nodes[0]!;
  const emptyHeapBytes = await readHeapBytes(node);
  const startedAt = performance.now();
  await runConcurrently(runCount, (index) => {
    if (index % PROGRESS_INTERVAL === 0) {
      const residentMib = formatInteger(readResidentMemory(node).anonymousBytes / 2 ** 20);
      console.error(`${formatInteger(index)} runs started; the node has ${residentMib} MiB`);
    }
    return client.startWorkflow(sleeper, `run-${index}`, SLEEP_MS);
  });
  const startsPerSecond = (runCount * 1000) / (performance.now() - startedAt);
  await sleep(PASSIVATION_DELAY_MS);
  const { anonymousBytes } = readResidentMemory(node);
  const activationCount = await readActivationCount(node);
  const heapBytes = await readHeapBytes(node);
  for (let sample = 0; sample < SAMPLE_COUNT; sample++) {
    const handle = client.getWorkflow(sleeper, `run-${Math.floor((sample * runCount) / SAMPLE_COUNT)}`);
    assert.equal((await handle.getStatus()).status, "waiting");
    await handle.cancel();
    await assert.rejects(handle.getResult(), { code: "cancelled" });
  }
  return [
    startsPerSecond,
    activationCount,
    (heapBytes - emptyHeapBytes) / runCount,
    anonymousBytes / 2 ** 20,
  ];
}

/** Runs 1 run at a time, until they have `TOTAL_STEP_COUNT` steps. */
async function measureStepCost(stepCount: number): Promise<number[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start();
  const client = await cluster.connect();
  const runToEnd = async (id: string, count: number) =>
    assert.equal(await (await client.startWorkflow(sequence, id, count)).getResult(), count);
  await runConcurrently(50, (index) => runToEnd(`warm-up-${index}`, 200));
  const startCpuSeconds = readCpuSeconds(cluster.nodes[0]);
  const startedAt = performance.now();
  for (let index = 0; index < TOTAL_STEP_COUNT / stepCount; index++)
    await runToEnd(`run-${index}`, stepCount);
  const cpuMs = 1000 * (readCpuSeconds(cluster.nodes[0]) - startCpuSeconds);
  return [performance.now() - startedAt, cpuMs].map((totalMs) => totalMs / TOTAL_STEP_COUNT);
}

/** Reads every step of 1 long run. Returns the milliseconds per page. */
async function measureStepListing(stepCount: number): Promise<number[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start();
  const handle = await (await cluster.connect()).startWorkflow(sequence, "listed", stepCount);
  await handle.getResult();
  const startedAt = performance.now();
  let listedCount = 0;
  let cursor: string | undefined;
  do {
    const page = await handle.getSteps({ limit: STEP_PAGE_SIZE, cursor });
    for (const { name } of page.items) assert.equal(name, `step-${listedCount++}`);
    cursor = page.cursor;
  } while (cursor !== undefined);
  assert.equal(listedCount, stepCount);
  return [((performance.now() - startedAt) * STEP_PAGE_SIZE) / stepCount];
}

const { sleeping, runs, selectedCases } = parseFlags(
  { sleeping: [1_000_000, "number of sleeping runs"], runs: [1, "runs of each case"] },
  {
    async sleeping(): Promise<void> {
      printHeader("Sleeping runs", "Starts/s", "Activations", "Heap B/run", "Resident MiB");
      await measureAndPrintRow(formatInteger(sleeping), runs, () => measureSleepingRuns(sleeping));
    },
    async steps(): Promise<void> {
      printHeader("Steps per run", "ms/step", "Node CPU ms/step");
      for (const stepCount of [100, TOTAL_STEP_COUNT])
        await measureAndPrintRow(formatInteger(stepCount), runs, () => measureStepCost(stepCount));
    },
    async listing(): Promise<void> {
      printHeader("Steps in the run", `getSteps, ms per page of ${STEP_PAGE_SIZE}`);
      await measureAndPrintRow(formatInteger(TOTAL_STEP_COUNT), runs, () =>
        measureStepListing(TOTAL_STEP_COUNT),
      );
    },
  },
);

printHardware(`1 node with default settings, 1 router, the embedded store; ${runs} run(s)`);
for (const [, runCase] of selectedCases) await runCase();
