import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "shardling/client";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { runClosedLoop } from "../harness/closed-loop.ts";
import { getRandomId } from "../harness/keys.ts";
import { runOpenLoop } from "../harness/load.ts";
import { formatInteger } from "../harness/report.ts";
import type { Comparison } from "./comparison.ts";
import { MODULE_PATH, page } from "./entities.ts";

const ENTITY_COUNT = 500;
const OVERLOAD_FACTOR = 5;
const MAX_LATENCY_MS = 500;
const RAMP_SECONDS = 2;
const MEASURED_SECONDS = 6;
/** The node's load statistics grow slightly until they cover 1 minute. */
const MAX_HEAP_GROWTH_MB = 2;

/** Goodput is the rate of replies within `MAX_LATENCY_MS`, regardless of `timeoutMs`. */
async function runOverload(client: Client, observer: Client, callsPerSecond: number, timeoutMs: number) {
  const controller = new AbortController();
  const readHeapMb = async () => (await observer.entity(page, "any").getHeapBytes()) / 2 ** 20;
  let timelyCount = 0;
  const traffic = runOpenLoop(callsPerSecond, 2 * RAMP_SECONDS + MEASURED_SECONDS, () => {
    const sentAt = performance.now();
    const call = client
      .entity(page, getRandomId(ENTITY_COUNT))
      .spinCpu(undefined, { timeoutMs, signal: controller.signal });
    call.then(
      () => performance.now() - sentAt <= MAX_LATENCY_MS && timelyCount++,
      () => {},
    );
  });
  // A forced collection pauses the node, so goodput is measured between the 2 heap readings.
  await sleep(500 * RAMP_SECONDS);
  const initialHeapMb = readHeapMb();
  await sleep(1000 * RAMP_SECONDS);
  const [initialCount, startedAt] = [timelyCount, performance.now()];
  await sleep(1000 * MEASURED_SECONDS);
  const goodput = (1000 * (timelyCount - initialCount)) / (performance.now() - startedAt);
  const heapGrowthMb = (await readHeapMb()) - (await initialHeapMb);
  await traffic;
  controller.abort();
  return { goodput, heapGrowthMb };
}

export async function measureOverload(): Promise<Comparison[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start();
  const [client, observer] = await Promise.all([cluster.connect(), cluster.connect()]);
  const sendCall = () => client.entity(page, getRandomId(ENTITY_COUNT)).spinCpu();
  await runClosedLoop(sendCall, 32, 1);
  const { callsPerSecond: capacity } = await runClosedLoop(sendCall, 32, 3);
  const shedding = await runOverload(client, observer, OVERLOAD_FACTOR * capacity, MAX_LATENCY_MS);
  const queueing = await runOverload(client, observer, OVERLOAD_FACTOR * capacity, 600_000);
  const formatGoodput = (goodput: number) => `${formatInteger((100 * goodput) / capacity)}%`;
  return [
    {
      name: `goodput at ${OVERLOAD_FACTOR}x capacity, relative to the capacity of ${formatInteger(capacity)} calls/s`,
      mitigated: formatGoodput(shedding.goodput),
      baseline: `${formatGoodput(queueing.goodput)} (long deadlines)`,
      target: { text: "over 90%", isMet: shedding.goodput > 0.9 * capacity },
    },
    {
      name: "growth of the node's heap during the overload",
      mitigated: `${shedding.heapGrowthMb.toFixed(1)} MB`,
      baseline: `${queueing.heapGrowthMb.toFixed(1)} MB`,
      target: { text: `under ${MAX_HEAP_GROWTH_MB} MB`, isMet: shedding.heapGrowthMb < MAX_HEAP_GROWTH_MB },
    },
  ];
}
