/** Counts the store keys that commands with idempotency keys leave, and measures their throughput. */
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { BenchCluster } from "./harness/bench-cluster.ts";
import { parseFlags } from "./harness/flags.ts";
import { measureSeconds, runConcurrently } from "./harness/load.ts";
import { formatInteger, measureAndPrintRow, printHardware, printHeader } from "./harness/report.ts";
import { durableCounter, MODULE_PATH } from "./harness/workload-entities.ts";

/** 1 command in this many is repeated after a restart. */
const SAMPLE_INTERVAL = 100;

const { commands, runs, selectedCases } = parseFlags(
  { commands: [1_000_000, "number of commands"], runs: [1, "runs of each case"] },
  { "1,000 entities": 1000, "1 entity": 1 },
);

/** The embedded store has 1 row per key. */
function measureStore({ directory }: BenchCluster): number[] {
  using database = new DatabaseSync(join(directory, "store", "default", "data", "records.sqlite"));
  const { keyCount, sizeBytes } = database
    .prepare(
      "SELECT count(*) AS keyCount, sum(octet_length(key) + octet_length(value)) AS sizeBytes FROM records",
    )
    .get()!;
  return [Number(keyCount), Number(sizeBytes) / 2 ** 20];
}

async function measureCase(entityCount: number): Promise<number[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start();
  let client = await cluster.connect();
  const add = (id: string, idempotencyKey: string) =>
    client.entity(durableCounter, id).add(1, { idempotencyKey });
  const samples: { id: string; key: string; reply: number }[] = [];
  const seconds = await measureSeconds(() =>
    runConcurrently(commands, async (index) => {
      const [id, key] = [`key-${Math.floor(Math.random() * entityCount)}`, randomUUID()];
      const reply = await add(id, key);
      if (index % SAMPLE_INTERVAL === 0) samples.push({ id, key, reply });
    }),
  );
  await cluster.stop();
  const storeUsage = measureStore(cluster);
  client = await cluster.connect({ routers: await cluster.start() });
  await runConcurrently(samples.length, async (index) => {
    const { id, key, reply } = samples[index]!;
    const repeatedReply = await add(id, key);
    if (repeatedReply !== reply)
      throw new Error(`key ${key} of ${id} replied ${reply}, and then ${repeatedReply}`);
  });
  return [commands / seconds, ...storeUsage];
}

printHardware(`${formatInteger(commands)} commands, each with a random UUID as its key; ${runs} run(s)`);
printHeader("Commands on", "Calls/s", "Store keys", "Keys and values, MiB");
for (const [name, entityCount] of selectedCases)
  await measureAndPrintRow(name, runs, () => measureCase(entityCount));
