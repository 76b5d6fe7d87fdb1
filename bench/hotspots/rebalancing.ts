/** Shifts the hot set to entities that are all on 1 node, and measures how long automatic rebalancing takes. */
import { setTimeout as sleep } from "node:timers/promises";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { getRandomIndex } from "../harness/keys.ts";
import { startClosedLoop } from "../harness/load.ts";
import { formatInteger, type Measurement } from "../harness/report.ts";
import { computeQuantile } from "../harness/statistics.ts";
import { MODULE_PATH, order } from "./entities.ts";
import { findIdsOnNode, getRandomId } from "./find-ids.ts";

const NODE_COUNT = 3;
const HOT_ENTITY_COUNT = 60;
const HOT_SHARE = 0.7;
const CONCURRENCY = 64;
const MAX_IMBALANCE = 1.1;
const WINDOW_MS = 3000;
const REBALANCE_TIMEOUT_MS = 60_000;

interface CompletedCall {
  completedAt: number;
  latencyMs: number;
  nodePid: number;
}

/** Summarizes the last `WINDOW_MS` from the client's own records, independently of the cluster's reports. */
function summarizeWindow(completedCalls: readonly CompletedCall[]) {
  const windowStart = performance.now() - WINDOW_MS;
  const calls = completedCalls.slice(
    completedCalls.findLastIndex((call) => call.completedAt < windowStart) + 1,
  );
  const callCounts = Array.from(Map.groupBy(calls, (call) => call.nodePid).values(), (group) => group.length);
  const imbalance = (Math.max(...callCounts) * NODE_COUNT) / calls.length;
  const latenciesMs = calls.map((call) => call.latencyMs);
  const rate = formatInteger((1000 * calls.length) / WINDOW_MS);
  return {
    isBalanced: calls.length > 0 && imbalance <= MAX_IMBALANCE,
    text: `${rate} calls/s, p99 ${computeQuantile(latenciesMs, 0.99).toFixed(0)} ms, imbalance ${imbalance.toFixed(2)}x`,
  };
}

export async function measureRebalancing(shiftCount: number): Promise<Measurement[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  const [router] = await cluster.start({ nodeCount: NODE_COUNT });
  const client = await cluster.connect();
  const completedCalls: CompletedCall[] = [];
  let hotIds: string[] = [];
  let errorCount = 0;
  const stopLoad = startClosedLoop(async () => {
    const id = (Math.random() < HOT_SHARE && hotIds[getRandomIndex(hotIds.length)]) || getRandomId();
    const startedAt = performance.now();
    try {
      const nodePid = await client.entity(order, id).recordUpdate();
      const completedAt = performance.now();
      completedCalls.push({ completedAt, latencyMs: completedAt - startedAt, nodePid });
    } catch {
      errorCount++;
    }
  }, CONCURRENCY);
  await sleep(2 * WINDOW_MS);
  const measurements: Measurement[] = [{ name: "uniform load", value: summarizeWindow(completedCalls).text }];
  for (let shift = 1; shift <= shiftCount; shift++) {
    hotIds = await findIdsOnNode(router!, order.name, `node-${1 + (shift % NODE_COUNT)}`, HOT_ENTITY_COUNT);
    const shiftedAt = performance.now();
    await sleep(WINDOW_MS);
    measurements.push({ name: `shift ${shift}, before`, value: summarizeWindow(completedCalls).text });
    while (
      !summarizeWindow(completedCalls).isBalanced &&
      performance.now() - shiftedAt < REBALANCE_TIMEOUT_MS
    )
      await sleep(250);
    const seconds = (performance.now() - shiftedAt) / 1000;
    await sleep(WINDOW_MS);
    measurements.push(
      { name: `shift ${shift}, after`, value: summarizeWindow(completedCalls).text },
      {
        name: `shift ${shift}, until a ${WINDOW_MS / 1000} s window is within ${MAX_IMBALANCE}x`,
        value: `${seconds.toFixed(1)} s`,
        target: { text: "30 s", isMet: seconds <= 30 },
      },
    );
  }
  await stopLoad();
  measurements.push({
    name: `failed calls, of ${formatInteger(completedCalls.length + errorCount)}`,
    value: String(errorCount),
    target: { text: "0", isMet: errorCount === 0 },
  });
  return measurements;
}
