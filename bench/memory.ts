/** Measures a node's memory per idle activation. Each run starts a new node with default settings. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Server } from "../examples/local-cluster.ts";
import type { CounterDefinition } from "./entities.ts";
import { BenchCluster, HTTP_FLAGS } from "./harness/bench-cluster.ts";
import { parseFlags } from "./harness/flags.ts";
import { runConcurrently } from "./harness/load.ts";
import { readActivationCount, readHeapBytes, readResidentMemory } from "./harness/process-stats.ts";
import { formatInteger, measureAndPrintRow, printHardware, printHeader } from "./harness/report.ts";
import { durableCounter, MODULE_PATH, volatileCounter } from "./harness/workload-entities.ts";

const IDLE_DELAY_MS = 2000;

const {
  entities: entityCount,
  runs,
  selectedCases,
} = parseFlags(
  { entities: [1_000_000, "number of entities to activate"], runs: [1, "runs of each case"] },
  { volatile: volatileCounter, durable: durableCounter },
);

/** Reads resident memory first, because the forced collection of `readHeapBytes` would lower it. */
async function readIdleUsage(node: Server) {
  await sleep(IDLE_DELAY_MS);
  return {
    ...readResidentMemory(node),
    heapBytes: await readHeapBytes(node),
    activationCount: await readActivationCount(node),
  };
}

async function measureMemory(counter: CounterDefinition): Promise<number[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start({ flags: HTTP_FLAGS });
  const client = await cluster.connect();
  await client.entity(counter, "first").add(1);
  const before = await readIdleUsage(cluster.nodes[0]!);
  await runConcurrently(entityCount, (index) => client.entity(counter, `key-${index}`).add(1));
  const after = await readIdleUsage(cluster.nodes[0]!);
  const activationCount = after.activationCount - before.activationCount;
  if (activationCount !== entityCount)
    throw new Error(`expected ${entityCount} new activations, but the node reports ${activationCount}`);
  const bytesPerEntity = (["anonymousBytes", "heapBytes", "mappedBytes"] as const).map(
    (metric) => (after[metric] - before[metric]) / entityCount,
  );
  return [...bytesPerEntity, (after.anonymousBytes + after.mappedBytes) / 2 ** 20];
}

printHardware(`${formatInteger(entityCount)} activations on 1 node, verified by its metrics; ${runs} run(s)`);
printHeader("Entity", "Resident B/entity", "Heap B/entity", "Mapped B/entity", "Total RSS, MiB");
for (const [name, counter] of selectedCases)
  await measureAndPrintRow(name, runs, () => measureMemory(counter));
console.log(`
Per-entity values are the growth over an empty node. Resident is anonymous memory, without a forced collection. Heap is
measured after one, and includes buffers. Mapped is the store's file-backed pages, which the kernel can reclaim.`);
