/**
 * Migrates entities from the embedded store to NATS to PostgreSQL with the CLI. Verifies that the records are identical
 * in each store, and that every timer then fires once. Usage: node bench/backup-check.ts [--entities N]
 */
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { type Client, connect } from "shardling/client";
import { startRouter } from "shardling/router";
import { CLI, spawnServer } from "../examples/local-cluster.ts";
import { provisionNats } from "../test/support/nats-binary.ts";
import { MODULE_PATH, nodeProbe, reminder, TIMER_DELAY_MS } from "./backup-entities.ts";
import { measureSeconds, runConcurrently } from "./harness/load.ts";
import { runCli } from "./harness/subprocess.ts";

const CALL_OPTIONS = { timeoutMs: 30_000 };
const PROGRESS_TIMEOUT_MS = 30_000;

const flags = parseArgs({ options: { entities: { type: "string", default: "100000" } } }).values;
const entityCount = Number(flags.entities);
assert(
  Number.isInteger(entityCount) && entityCount > 0,
  `--entities must be a positive integer, not ${flags.entities}`,
);
const directory = mkdtempSync(join(tmpdir(), "shardling-backup-"));
process.on("exit", () => rmSync(directory, { recursive: true, force: true }));

async function runTimedStep(description: string, task: () => Promise<unknown>): Promise<void> {
  console.log(`${(await measureSeconds(task)).toFixed(1).padStart(7)} s  ${description}`);
}

/** Runs `task` against 1 node, whose wall clock is ahead by `clockOffsetMs`. */
async function runWithCluster(store: string, clockOffsetMs: number, task: (client: Client) => Promise<void>) {
  const clockModule = `data:text/javascript,const now = Date.now; Date.now = () => now() + ${clockOffsetMs}`;
  const nodeArgs = [CLI, "node", MODULE_PATH, "--store", store, "--lease-ms", "10000"];
  const node = await spawnServer(["--import", clockModule, ...nodeArgs]);
  const log = { debug() {}, info() {}, warn() {}, error: console.error };
  const router = await startRouter({ store, listen: "127.0.0.1:0", log });
  const client = await connect({ routers: [router.address] });
  await task(client);
  await client.close();
  await Promise.all([router.stop(), node.stop()]);
}

const forEachSerial = (task: (serial: bigint) => Promise<unknown>) =>
  runConcurrently(entityCount, (index) => task(BigInt(index)));
const getReminder = (client: Client, serial: bigint) => client.entity(reminder, `ü/${serial}`);
const setTimer = (client: Client, serial: bigint) =>
  getReminder(client, serial).setTimer(serial, { ...CALL_OPTIONS, idempotencyKey: "set" });

async function exportStore(name: string, storeUrl: string) {
  const path = join(directory, `${name}.jsonl`);
  await runTimedStep(`export from ${name}`, () => runCli("export", path, "--store", storeUrl));
  const lines = readFileSync(path, "utf8").split("\n");
  return { path, records: lines.filter((line) => line.startsWith("[")).sort() };
}

async function waitForTimers(client: Client): Promise<void> {
  let lastProgressAt = performance.now();
  for (let fireCount = 0; fireCount < entityCount; await sleep(100)) {
    const latestCount = await client.entity(nodeProbe, "probe").getFireCount(undefined, CALL_OPTIONS);
    if (latestCount > fireCount) [fireCount, lastProgressAt] = [latestCount, performance.now()];
    assert(
      performance.now() - lastProgressAt < PROGRESS_TIMEOUT_MS,
      `only ${fireCount} of ${entityCount} timers fired, and none in the last ${PROGRESS_TIMEOUT_MS} ms`,
    );
  }
}

provisionNats();
const { startNats } = await import("../test/support/nats.ts");
const { startPostgres } = await import("../test/support/postgres.ts");
const [nats, postgres] = await Promise.all([startNats(), startPostgres()]);
const embeddedUrl = `file:${join(directory, "store")}`;

await runTimedStep(`create ${entityCount} entities, each with a timer and an idempotency key`, () =>
  runWithCluster(embeddedUrl, 0, (client) => forEachSerial((serial) => setTimer(client, serial))),
);
const original = await exportStore("the embedded store", embeddedUrl);
assert.equal(original.records.filter((line) => line.startsWith('["entity/')).length, entityCount);
let backupPath = original.path;
for (const [name, { url }] of Object.entries({ NATS: nats, PostgreSQL: postgres })) {
  await runTimedStep(`import into ${name}`, () => runCli("import", backupPath, "--store", url));
  const copy = await exportStore(name, url);
  assert(
    copy.records.join("\n") === original.records.join("\n"),
    `the records in ${name} differ from the original`,
  );
  backupPath = copy.path;
}

await runWithCluster(postgres.url, 2 * TIMER_DELAY_MS, async (client) => {
  await runTimedStep("fire every timer, without a call to its entity", () => waitForTimers(client));
  await runTimedStep("verify every state and idempotency key", () =>
    forEachSerial(async (serial) => {
      assert.equal(await setTimer(client, serial), "created");
      assert.deepEqual(await getReminder(client, serial).getState(undefined, CALL_OPTIONS), {
        serial,
        fireCount: 1,
      });
    }),
  );
});
await Promise.all([nats.stop(), postgres.stop()]);
const megabytes = (statSync(original.path).size / 1e6).toFixed(1);
console.log(`${entityCount} entities arrived identical (${megabytes} MB), and each timer fired once`);
