/**
 * Replays a file of keys, 1 durable increment per line, through 2 routers and 3 nodes while a node joins and another
 * drains. Verifies every count after the replay, and again after every process has been killed and restarted.
 */
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, Option } from "commander";
import { type Client, connect } from "shardling/client";
import { callAdmin } from "../cli/admin-client.ts";
import { account } from "../examples/bank/entities.ts";
import { LocalCluster } from "../examples/local-cluster.ts";
import { provisionNats } from "../test/support/nats-binary.ts";
import { readKeysFile } from "./harness/keys.ts";
import { DEFAULT_CONCURRENCY, runConcurrently } from "./harness/load.ts";

const MODULE_PATH = join(import.meta.dirname, "../examples/bank/entities.ts");
const THROTTLE_HALF_LIFE_MS = 2000;
const STABLE_TIMEOUT_MS = 60_000;
/** Separates this run's counters from any that the store already has. */
const ID_PREFIX = randomUUID().slice(0, 8);

interface TopologyChange {
  description: string;
  apply: () => Promise<unknown>;
}

const getCounter = (client: Client, key: string) => client.entity(account, `${ID_PREFIX}/${key}`);

/** Waits until no shard is moving or unowned, and the owners are exactly `nodeNames`, which must be sorted. */
async function waitUntilStable(router: string, nodeNames: string[]): Promise<void> {
  for (const deadline = performance.now() + STABLE_TIMEOUT_MS; ; await sleep(50)) {
    const { nodes, shards } = await callAdmin(router, "status");
    const owners = nodes.filter((node) => node.shards > 0).map((node) => node.name);
    if (shards.moving + shards.unowned === 0 && owners.sort().join() === nodeNames.join()) return;
    assert(
      performance.now() < deadline,
      `the shards were not stable on ${nodeNames.join(", ")} within ${STABLE_TIMEOUT_MS} ms`,
    );
  }
}

async function startServers(cluster: LocalCluster, nodeNames: string[]) {
  const [routers, nodes] = await Promise.all([
    Promise.all(["router-1", "router-2"].map((name) => cluster.startRouter(name))),
    Promise.all(nodeNames.map((name) => cluster.startNode(name))),
  ]);
  const addresses = routers.map((router) => router.address);
  await waitUntilStable(addresses[0]!, nodeNames);
  return { nodes, router: addresses[0]!, client: await connect({ routers: addresses }) };
}

/**
 * Replays `keys`, and applies `change` after the first reply. Until the change is complete, the number of unsent keys
 * may at most halve per `THROTTLE_HALF_LIFE_MS`, so that the traffic outlasts the change on any machine.
 */
async function replayKeys(client: Client, keys: string[], change?: TopologyChange): Promise<void> {
  const startedAt = performance.now();
  let replyCount = 0;
  let isThrottled = change !== undefined;
  const getSendLimit = () =>
    keys.length * (1 - 2 ** ((startedAt - performance.now()) / THROTTLE_HALF_LIFE_MS));
  // All workers share 1 generator, so only 1 of them polls while the replay is throttled.
  const throttledKeys = (async function* () {
    for (const [index, key] of keys.entries()) {
      while (isThrottled && index + 1 >= getSendLimit()) await sleep(2);
      yield key;
    }
  })();
  async function applyChange({ description, apply }: TopologyChange): Promise<void> {
    await apply().finally(() => (isThrottled = false));
    assert(
      replyCount < keys.length,
      `${description} after all ${keys.length} calls had finished; the file is too short`,
    );
    console.log(`${description} while ${replyCount} calls completed`);
  }
  async function runWorker(): Promise<void> {
    for await (const key of throttledKeys) {
      await getCounter(client, key).deposit(1);
      if (++replyCount === 1 && change) await applyChange(change);
    }
  }
  await Promise.all(Array.from({ length: DEFAULT_CONCURRENCY }, runWorker));
}

async function verifyCounts(client: Client, keys: string[], phase: string): Promise<void> {
  const occurrences = [...Map.groupBy(keys, (key) => key)];
  await runConcurrently(occurrences.length, async (index) => {
    const [key, { length: expectedCount }] = occurrences[index]!;
    const actualCount = await getCounter(client, key).balance();
    assert(
      actualCount === expectedCount,
      `${phase}, the count of ${JSON.stringify(key)} is ${actualCount}; expected ${expectedCount}`,
    );
  });
  console.log(`all ${occurrences.length} counts are exact ${phase}`);
}

async function runCheck(keys: string[], storeUrl: string, restartStore?: () => Promise<void>): Promise<void> {
  const cluster = new LocalCluster(MODULE_PATH, storeUrl);
  const getQuarter = (index: number) =>
    keys.slice((index * keys.length) / 4, ((index + 1) * keys.length) / 4);
  const { nodes, router, client } = await startServers(cluster, ["node-1", "node-2", "node-3"]);
  await replayKeys(client, getQuarter(0));
  await replayKeys(client, getQuarter(1), {
    description: "node-4 joined",
    async apply() {
      await cluster.startNode("node-4");
      await waitUntilStable(router, ["node-1", "node-2", "node-3", "node-4"]);
    },
  });
  await replayKeys(client, getQuarter(2), {
    description: "node-1 drained",
    async apply() {
      const exitCode = await nodes[0]!.stop();
      assert(exitCode === 0, `node-1 exited with code ${exitCode}; expected 0`);
    },
  });
  await replayKeys(client, getQuarter(3));
  console.log(`${keys.length} increments, no failed call`);
  await verifyCounts(client, keys, "after the replay");
  await client.close();

  await cluster.stopAll("SIGKILL");
  await restartStore?.();
  const restarted = await startServers(cluster, ["node-5", "node-6", "node-7"]);
  await verifyCounts(restarted.client, keys, "after killing and restarting every process");
  await restarted.client.close();
  await cluster.stopAll();
}

async function main(
  path: string,
  flags: { store?: string; nats?: boolean; postgres?: boolean },
): Promise<void> {
  const keys = readKeysFile(path);
  if (flags.store) return runCheck(keys, flags.store);
  if (flags.nats) {
    provisionNats();
    const { url, servers } = await (await import("../test/support/nats.ts")).startNats();
    return runCheck(keys, url, () => servers[0]!.restart());
  }
  if (flags.postgres) {
    const server = await (await import("../test/support/postgres.ts")).startPostgres();
    return runCheck(keys, server.url, () => server.restart());
  }
  const directory = mkdtempSync(join(tmpdir(), "shardling-replay-"));
  process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
  return runCheck(keys, `file:${directory}`);
}

// The "exit" listeners stop the servers, and a signal's default action would skip them.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const program = new Command("replay-check")
  .argument("<file>", "1 key per line")
  .option("--store <url>", "an existing store, which is not restarted (default: a temporary embedded store)")
  .addOption(new Option("--nats", "start a NATS server as the store").conflicts("store"))
  .addOption(new Option("--postgres", "start a PostgreSQL server as the store").conflicts(["store", "nats"]))
  .action(main);
await program.parseAsync().catch((error: Error) => program.error(`error: ${error.message}`));
// The NATS or PostgreSQL server stops when this process exits.
process.exit(0);
