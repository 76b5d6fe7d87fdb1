/** Measures an index's lag and page latency while all entities share 1 key and change at a fixed rate. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { BenchCluster } from "./harness/bench-cluster.ts";
import { parseFlags } from "./harness/flags.ts";
import { measureSeconds, runConcurrently, runOpenLoop } from "./harness/load.ts";
import {
  formatInteger,
  formatTarget,
  formatValue,
  printHardware,
  printHeader,
  printRow,
} from "./harness/report.ts";
import { computeQuantile } from "./harness/statistics.ts";
import { job } from "./indexes/entities.ts";

const PAGE_SIZE = 100;
const WARM_UP_SECONDS = 5;
const PROBE_INTERVAL_MS = 20;
const POLL_INTERVAL_MS = 10;
/** The other priorities are between 0 and 1, so the probes are the first items of the index. */
const PROBE_COUNT = 100;

const command = new Command("npm run bench -- indexes").option(
  "--store <url>",
  "an empty store; the default is the embedded one",
);
const flags = parseFlags(
  {
    entities: [100_000, "entities under the key"],
    rate: [5000, "changes per second, each of a random entity to a random position"],
    seconds: [30, "duration of the changes"],
  },
  {},
  command,
);

await using cluster = new BenchCluster(join(import.meta.dirname, "indexes/entities.ts"), {
  storeUrl: command.opts<{ store?: string }>().store,
});
await cluster.start();
const [writer, reader] = [await cluster.connect(), await cluster.connect()];
const changeJob = (index: number) => writer.entity(job, `job-${index}`).setPriority(Math.random());
const readPage = (reverse: boolean) =>
  reader.queryIndex(job, "byStatus", { key: "pending", limit: PAGE_SIZE, reverse });

/** Adds the times between each probe's reply and the first page that has it. A probe has a unique negative priority. */
async function measureLag(endMs: number, lagsMs: number[]): Promise<void> {
  const committedProbes = new Map<number, { id: string; committedAt: number }>();
  const sendProbes = async () => {
    for (let number = 1; performance.now() < endMs; number++) {
      const id = `probe-${number % PROBE_COUNT}`;
      void reader
        .entity(job, id)
        .setPriority(-number)
        .then(() => committedProbes.set(-number, { id, committedAt: performance.now() }));
      await sleep(PROBE_INTERVAL_MS);
    }
  };
  void sendProbes();
  while (performance.now() < endMs || committedProbes.size > 0) {
    const prioritiesById = new Map((await readPage(false)).items.map(({ id, value }) => [id, value]));
    for (const [priority, { id, committedAt }] of committedProbes) {
      if ((prioritiesById.get(id) ?? 0) > priority) continue;
      lagsMs.push(performance.now() - committedAt);
      committedProbes.delete(priority);
    }
    await sleep(POLL_INTERVAL_MS);
  }
}

async function measurePages(endMs: number): Promise<number[]> {
  const latenciesMs = [];
  while (performance.now() < endMs) {
    latenciesMs.push(1000 * (await measureSeconds(() => readPage(true))));
    await sleep(POLL_INTERVAL_MS);
  }
  return latenciesMs;
}

/** Returns the rate that was achieved. */
async function sendChanges(durationSeconds: number): Promise<number> {
  const calls: Promise<unknown>[] = [];
  const seconds = await measureSeconds(async () => {
    await runOpenLoop(flags.rate, durationSeconds, () =>
      calls.push(changeJob(Math.floor(Math.random() * flags.entities))),
    );
    await Promise.all(calls);
  });
  return calls.length / seconds;
}

function printQuantiles(name: string, samplesMs: number[], quantile: number, maxMs: number): void {
  const isMet = computeQuantile(samplesMs, quantile) < maxMs;
  const cells = [0.5, 0.99].map((fraction) => formatValue(computeQuantile(samplesMs, fraction)));
  printRow(name, ...cells, formatTarget({ text: `p${100 * quantile} < ${maxMs}`, isMet }));
}

printHardware(`1 node; ${formatInteger(flags.entities)} entities under 1 key; ${flags.seconds} s`);
const fillSeconds = await measureSeconds(() => runConcurrently(flags.entities, changeJob));
console.log(`Created ${formatInteger(flags.entities / fillSeconds)} entities/s.`);
await measureLag(performance.now() + 1000, []);
const idleLatenciesMs = await measurePages(performance.now() + 3000);
await Promise.all([sendChanges(WARM_UP_SECONDS), measurePages(performance.now() + 1000 * WARM_UP_SECONDS)]);
const endMs = performance.now() + 1000 * flags.seconds;
const lagsMs: number[] = [];
const [rate, latenciesMs] = await Promise.all([
  sendChanges(flags.seconds),
  measurePages(endMs),
  measureLag(endMs, lagsMs),
]);
console.log(`Applied ${formatInteger(rate)} changes/s.\n`);
printHeader("Quantity", "p50, ms", "p99, ms", "Target");
printQuantiles("lag", lagsMs, 0.99, 1000);
printQuantiles(`a page of ${PAGE_SIZE}, during the changes`, latenciesMs, 0.5, 5);
printQuantiles(`a page of ${PAGE_SIZE}, before the changes`, idleLatenciesMs, 0.5, 5);
