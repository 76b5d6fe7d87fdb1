/** Measures how the cost of a collection depends on its size, and compares it with the same data in plain state. */
import { join, resolve } from "node:path";
import { Command } from "commander";
import type { Client } from "shardling/client";
import { sortIndexesByKey, table } from "./collections/entities.ts";
import type * as PlainState from "./collections/plain-state.ts";
import { BenchCluster } from "./harness/bench-cluster.ts";
import { loadCheckout } from "./harness/checkout.ts";
import { runClosedLoop } from "./harness/closed-loop.ts";
import { parseFlags } from "./harness/flags.ts";
import { DEFAULT_CONCURRENCY, measureSeconds, runConcurrently } from "./harness/load.ts";
import { readHeapBytes } from "./harness/process-stats.ts";
import {
  formatInteger,
  formatTarget,
  formatValue,
  printHardware,
  printHeader,
  printRow,
} from "./harness/report.ts";
import { computeMedian } from "./harness/statistics.ts";

const MODULE_PATH = join(import.meta.dirname, "collections/entities.ts");
const SMALL_COUNT = 100;
const PLAIN_STATE_COUNT = 2500;
const BATCH_SIZE = 10_000;
const CONCURRENCIES = [1, DEFAULT_CONCURRENCY];
/** A list that is measured at `SMALL_COUNT` entries is replaced after this many appends. */
const APPENDS_PER_SMALL_LIST = 1000;

const command = new Command("npm run bench -- collections")
  .option(
    "--other <directory>",
    "a built checkout that runs the plain state",
    join(import.meta.dirname, ".."),
  )
  .option("--store <url>", "an empty store; the default is the embedded one");
const flags = parseFlags(
  {
    entries: [1_000_000, "entries of 100 bytes in the large collections"],
    runs: [5, "alternating runs of each side"],
    seconds: [1, "duration of each run"],
  },
  {},
  command,
);
const { other, store } = command.opts<{ other: string; store?: string }>();
const pickIndex = (entryCount: number) => Math.floor(Math.random() * entryCount);

async function fillTable(client: Client, id: string, mapCount: number, listCount: number): Promise<void> {
  const indexes = sortIndexesByKey(mapCount);
  for (let start = 0; start < mapCount; start += BATCH_SIZE)
    await client.entity(table, id).fillMap(indexes.slice(start, start + BATCH_SIZE));
  for (let start = 0; start < listCount; start += BATCH_SIZE)
    await client.entity(table, id).fillList(Math.min(BATCH_SIZE, listCount - start));
}

/** Prints the median calls per second of both sides, and the median of their ratios. */
async function compareCalls(
  name: string,
  sides: [first: () => Promise<unknown>, second: () => Promise<unknown>],
  target: { text: string; isMet: (ratio: number) => boolean },
): Promise<void> {
  for (const concurrency of CONCURRENCIES) {
    const runs: number[][] = [];
    for (let run = 0; run <= flags.runs; run++) {
      const rates = [];
      for (const sendCall of sides)
        rates.push((await runClosedLoop(sendCall, concurrency, flags.seconds)).callsPerSecond);
      // Run 0 is the warm-up.
      if (run > 0) runs.push(rates);
    }
    const ratio = computeMedian(runs.map(([first, second]) => first! / second!));
    const rates = [0, 1].map((side) => formatInteger(computeMedian(runs.map((rates) => rates[side]!))));
    printRow(
      name,
      String(concurrency),
      ...rates,
      formatValue(ratio),
      formatTarget({ text: target.text, isMet: target.isMet(ratio) }),
    );
  }
}

await using cluster = new BenchCluster(MODULE_PATH, { storeUrl: store });
await cluster.start();
let client = await cluster.connect();
printHardware(`1 node; entries of 100 B; medians of ${flags.runs} runs of ${flags.seconds} s`);
await fillTable(client, "small", SMALL_COUNT, 0);
await fillTable(client, "medium", PLAIN_STATE_COUNT, 0);
const fillSeconds = await measureSeconds(() => fillTable(client, "large", flags.entries, flags.entries));
console.log(`Loaded ${formatInteger((2 * flags.entries) / fillSeconds)} entries/s.\n`);

const sizes = `${SMALL_COUNT} : ${formatInteger(flags.entries)} entries`;
const getTable = (id: string) => client.entity(table, id);
const createMaxRatio = (maxRatio: number) => ({
  text: `< ${maxRatio}`,
  isMet: (ratio: number) => ratio < maxRatio,
});
printHeader("Commands on 1 entity", "In flight", "First, calls/s", "Second", "Ratio", "Target");
let smallAppendCount = 0;
const appendToSmallList = () =>
  getTable(`list-${Math.floor(smallAppendCount++ / APPENDS_PER_SMALL_LIST)}`).push();
await compareCalls(
  `append, up to ${APPENDS_PER_SMALL_LIST} : ${formatInteger(flags.entries)} entries`,
  [appendToSmallList, () => getTable("large").push()],
  createMaxRatio(2),
);
// A loaded tree has no deferred writes, so at first it would replace no leaf.
await runConcurrently(flags.entries / 10, () => getTable("large").set(pickIndex(flags.entries)));
await compareCalls(
  `random set, ${sizes}`,
  [
    () => getTable("small").set(pickIndex(SMALL_COUNT)),
    () => getTable("large").set(pickIndex(flags.entries)),
  ],
  createMaxRatio(4),
);
{
  const sourcePath = join(import.meta.dirname, "collections/plain-state.ts");
  const build = await loadCheckout<typeof PlainState>(
    resolve(other),
    join(cluster.directory, "other"),
    sourcePath,
  );
  await using plainCluster = new BenchCluster(build.modulePath, { build });
  await plainCluster.start();
  const plainTable = (await plainCluster.connect()).entity(build.entities.plainTable, "medium");
  await plainTable.fill(PLAIN_STATE_COUNT);
  await compareCalls(
    `set 1 of ${formatInteger(PLAIN_STATE_COUNT)}, map : plain state`,
    [
      () => getTable("medium").set(pickIndex(PLAIN_STATE_COUNT)),
      () => plainTable.set(pickIndex(PLAIN_STATE_COUNT)),
    ],
    { text: "≥ 20", isMet: (ratio) => ratio >= 20 },
  );
}

// A new node with a tenth of the large map's size as its memory limit.
const maxMemoryMb = Math.max(1, Math.floor((flags.entries * 100) / 10 / 2 ** 20));
await cluster.stop();
cluster.nodes.length = cluster.routers.length = 0;
await cluster.start({ routerCount: 0, flags: ["--max-memory-mb", String(maxMemoryMb)] });
await cluster.start({ nodeCount: 0 });
client = await cluster.connect();
await getTable("medium").get(0);
console.log();
printHeader(`On a new node with --max-memory-mb ${maxMemoryMb}`, "ms", "Heap growth, MiB");
for (const [name, sendCall] of Object.entries({
  [`first get, ${SMALL_COUNT} entries`]: () => getTable("small").get(1),
  [`first get, ${formatInteger(flags.entries)} entries`]: () => getTable("large").get(1),
  "scan all of them in 1 query": async () => {
    const entryCount = await getTable("large").scan();
    if (entryCount !== flags.entries)
      throw new Error(`the scan read ${entryCount} entries; expected ${flags.entries}`);
  },
})) {
  const initialBytes = await readHeapBytes(cluster.nodes[0]);
  const seconds = await measureSeconds(sendCall);
  printRow(
    name,
    formatValue(1000 * seconds),
    formatValue(((await readHeapBytes(cluster.nodes[0])) - initialBytes) / 2 ** 20),
  );
}
