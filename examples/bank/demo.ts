/** Runs transfers on 2 router and 3 node processes, adds a node, kills a node, and then checks every balance. */
import { execFile } from "node:child_process";
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { connect } from "shardling/client";
import { CLI, LocalCluster } from "../local-cluster.ts";
import { account } from "./entities.ts";

const ACCOUNT_COUNT = 1000;
const CONCURRENCY = 64;
const INITIAL_BALANCE = 1_000_000;
const PHASE_MS = 1500;
const DELIVERY_TIMEOUT_MS = 30_000;

using storeDirectory = mkdtempDisposableSync(join(tmpdir(), "shardling-demo-"));
await using cluster = new LocalCluster(
  join(import.meta.dirname, "entities.ts"),
  `file:${storeDirectory.path}`,
);
const [routers, nodes] = await Promise.all([
  Promise.all(["router-1", "router-2"].map((name) => cluster.startRouter(name))),
  Promise.all(["node-1", "node-2", "node-3"].map((name) => cluster.startNode(name))),
]);
await using client = await connect({ routers: routers.map((router) => router.address) });
const getAccount = (index: number) => client.entity(account, `account-${index}`);
const getRandomIndex = (length: number) => Math.floor(Math.random() * length);

const expectedBalances = Array.from({ length: ACCOUNT_COUNT }, () => INITIAL_BALANCE);
await Promise.all(expectedBalances.map((cents, index) => getAccount(index).deposit(cents)));

const stats = { transferCount: 0, failureCount: 0, maxLatencyMs: 0 };

async function runTransfers(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    const sourceIndex = getRandomIndex(ACCOUNT_COUNT);
    const targetIndex = getRandomIndex(ACCOUNT_COUNT);
    const cents = 1 + getRandomIndex(100);
    const startMs = performance.now();
    try {
      await getAccount(sourceIndex).transfer({ to: `account-${targetIndex}`, cents });
      expectedBalances[sourceIndex]! -= cents;
      expectedBalances[targetIndex]! += cents;
      stats.transferCount++;
    } catch (error) {
      console.error(error);
      stats.failureCount++;
    }
    stats.maxLatencyMs = Math.max(stats.maxLatencyMs, performance.now() - startMs);
  }
}

async function formatShardCounts(): Promise<string> {
  const args = [CLI, "status", "--json", "--router", routers[0]!.address];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  const status = JSON.parse(stdout) as { nodes: { name: string; shards: number }[] };
  const shardCounts = status.nodes.map(({ name, shards }) => `${name} ${shards}`);
  return shardCounts.sort().join(", ");
}

async function runPhase(
  title: string,
  durationMs: number,
  changeCluster?: () => Promise<unknown>,
): Promise<void> {
  const initialCount = stats.transferCount;
  stats.maxLatencyMs = 0;
  console.log(title);
  await changeCluster?.();
  await sleep(durationMs);
  console.log(`  shards: ${await formatShardCounts()}`);
  console.log(
    `  ${stats.transferCount - initialCount} transfers, maximum latency ${Math.round(stats.maxLatencyMs)} ms`,
  );
}

/** A transfer returns when its debit is committed, so this waits for the last deposits to be delivered. */
async function countIncorrectBalances(): Promise<number> {
  for (const deadlineMs = performance.now() + DELIVERY_TIMEOUT_MS; ; await sleep(100)) {
    const balances = await Promise.all(expectedBalances.map((_, index) => getAccount(index).balance()));
    const incorrectCount = balances.filter((balance, index) => balance !== expectedBalances[index]).length;
    if (incorrectCount === 0 || performance.now() > deadlineMs) return incorrectCount;
  }
}

const controller = new AbortController();
const callers = Array.from({ length: CONCURRENCY }, () => runTransfers(controller.signal));
await runPhase(`Transferring among ${ACCOUNT_COUNT} accounts, through 2 routers and 3 nodes`, PHASE_MS);
await runPhase("Adding node-4", PHASE_MS, () => cluster.startNode("node-4"));
await runPhase("Killing node-1 with SIGKILL", 2 * PHASE_MS, () => nodes[0]!.stop("SIGKILL"));
controller.abort();
await Promise.all(callers);

const incorrectCount = await countIncorrectBalances();
console.log(
  `${stats.transferCount} transfers, ${stats.failureCount} failed; ` +
    `${ACCOUNT_COUNT - incorrectCount} of ${ACCOUNT_COUNT} balances are exact`,
);
process.exitCode = incorrectCount + stats.failureCount > 0 ? 1 : 0;
