/** Measures how fast 1 ordinary and 1 unique index are filled, after a deployment adds them to existing entities. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { type Client, ShardlingError } from "shardling/client";
import { profile } from "./backfill/indexed.ts";
import { BenchCluster } from "./harness/bench-cluster.ts";
import { parseFlags } from "./harness/flags.ts";
import { measureSeconds, runConcurrently, waitUntil } from "./harness/load.ts";
import { formatInteger, formatValue, printHardware, printHeader, printRow } from "./harness/report.ts";
import { startNatsStore, startPostgresStore, type StartStore } from "./harness/stores.ts";

const DOMAIN = "example.com";
const STORES: Record<string, StartStore> = {
  embedded: async () => ({}),
  PostgreSQL: startPostgresStore,
  "3 NATS replicas": startNatsStore,
};

const { entities: entityCount, selectedCases } = parseFlags(
  { entities: [10_000, "stored entities"] },
  STORES,
);
const getModulePath = (name: string) => join(import.meta.dirname, "backfill", name);
const getEmail = (index: number) => `${index}@${DOMAIN}`;

async function isIndexReady(client: Client): Promise<boolean> {
  try {
    await client.queryIndex(profile, "byDomain", { key: DOMAIN, limit: 1 });
    return true;
  } catch (error) {
    if (error instanceof ShardlingError && error.code === "unavailable") return false;
    throw error;
  }
}

async function verifyIndexes(client: Client): Promise<void> {
  let rowCount = 0;
  let cursor: string | undefined;
  do {
    const page = await client.queryIndex(profile, "byDomain", { key: DOMAIN, limit: 1000, cursor });
    rowCount += page.items.length;
    cursor = page.cursor;
  } while (cursor !== undefined);
  assert.equal(rowCount, entityCount);
  await runConcurrently(entityCount, async (index) => {
    const { items } = await client.queryIndex(profile, "byEmail", { key: getEmail(index) });
    assert.equal(items[0]?.id, `${index}`);
  });
}

printHardware(
  `${formatInteger(entityCount)} entities on 1 node; 1 run, from the node's start until the indexes are ready`,
);
printHeader("Store", "Entities/s");
for (const [name, startStore] of selectedCases) {
  await using resources = new AsyncDisposableStack();
  const { storeUrl, flags = [] } = await startStore(resources);
  const oldCluster = resources.use(new BenchCluster(getModulePath("unindexed.ts"), { storeUrl }));
  await oldCluster.start({ flags });
  const writer = await oldCluster.connect();
  await runConcurrently(entityCount, (index) => writer.entity(profile, `${index}`).setEmail(getEmail(index)));
  await oldCluster.stop();

  const cluster = resources.use(
    new BenchCluster(getModulePath("indexed.ts"), { storeUrl: oldCluster.storeUrl }),
  );
  await cluster.start({ flags });
  const connecting = cluster.connect();
  const elapsedSeconds = await measureSeconds(() =>
    waitUntil("the index is ready", async () => isIndexReady(await connecting)),
  );
  await verifyIndexes(await connecting);
  printRow(name, formatValue(entityCount / elapsedSeconds));
}
