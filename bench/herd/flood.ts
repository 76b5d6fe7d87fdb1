/** Measures how a flood of calls to 1 entity affects the latency of the other entities on its node. */
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { getRandomId } from "../harness/keys.ts";
import { runOpenLoop } from "../harness/load.ts";
import { computeMedian, computeQuantile } from "../harness/statistics.ts";
import type { Comparison } from "./comparison.ts";
import { HANDLER_MS, MODULE_PATH, page } from "./entities.ts";
import type { FloodRequest } from "./flood-generator.ts";

const PROBE_CALLS_PER_SECOND = 300;
const PROBE_SECONDS = 4;
/** The time for the flooded entity's queue to fill, and to drain. */
const RAMP_MS = 2000;
const FLOOD_SECONDS = PROBE_SECONDS + (1.25 * RAMP_MS) / 1000;
const WARM_UP_ROUND_COUNT = 5;

const SINGLE_CLIENT_FLOOD: FloodRequest = { method: "awaitTimer", clientCount: 1, seconds: FLOOD_SECONDS };
/** Each call is then a separate frame, which costs more CPU on the shared cores, whichever entity it is for. */
const MULTI_CLIENT_FLOOD: FloodRequest = { ...SINGLE_CLIENT_FLOOD, clientCount: 40 };
const FLOODS_BY_DESCRIPTION: Record<string, FloodRequest> = {
  "that awaits": SINGLE_CLIENT_FLOOD,
  [`from ${MULTI_CLIENT_FLOOD.clientCount} clients that awaits`]: MULTI_CLIENT_FLOOD,
  "that uses the CPU": { ...SINGLE_CLIENT_FLOOD, method: "spinCpu" },
};

const getNeighborId = () => getRandomId(100);

/** The p99 of 1 run varies by 3x, so runs with and without a flood alternate, and their medians are compared. */
export async function measureFloodIsolation(roundCount: number): Promise<Comparison[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  const [router] = await cluster.start();
  const client = await cluster.connect();
  using generator = fork(new URL("flood-generator.ts", import.meta.url), [
    router!,
    String(MULTI_CLIENT_FLOOD.clientCount),
  ]);
  await once(generator, "message");

  const measureP99Ms = async (getId: () => string) => {
    const latenciesMs: Promise<number>[] = [];
    await runOpenLoop(PROBE_CALLS_PER_SECOND, PROBE_SECONDS, () => {
      const sentAt = performance.now();
      const call = client.entity(page, getId()).increment();
      latenciesMs.push(call.then(() => performance.now() - sentAt));
    });
    return computeQuantile(await Promise.all(latenciesMs), 0.99);
  };
  const measureP99MsDuringFlood = async (flood: FloodRequest, getId: () => string) => {
    const floodEnd = once(generator, "message");
    generator.send(flood);
    await sleep(RAMP_MS);
    const p99Ms = await measureP99Ms(getId);
    await floodEnd;
    await sleep(RAMP_MS);
    return p99Ms;
  };

  // The p99 without a flood halves during the first minute, so a cold measurement would understate the ratio.
  for (let round = 0; round < WARM_UP_ROUND_COUNT; round++) {
    await measureP99Ms(getNeighborId);
    await measureP99MsDuringFlood(SINGLE_CLIENT_FLOOD, getNeighborId);
  }
  const comparisons: Comparison[] = [];
  for (const [description, flood] of Object.entries(FLOODS_BY_DESCRIPTION)) {
    const unloadedSamplesMs: number[] = [];
    const floodedSamplesMs: number[] = [];
    for (let round = 0; round < roundCount; round++) {
      unloadedSamplesMs.push(await measureP99Ms(getNeighborId));
      floodedSamplesMs.push(await measureP99MsDuringFlood(flood, getNeighborId));
    }
    const unloadedMs = computeMedian(unloadedSamplesMs);
    const floodedMs = computeMedian(floodedSamplesMs);
    const sharedQueueMs = await measureP99MsDuringFlood(flood, () => "hot");
    const formatLatency = (ms: number) => `${ms.toFixed(1)} ms, ${(ms / unloadedMs).toFixed(1)}x`;
    comparisons.push({
      name: `p99 of other entities during a flood ${description} for ${HANDLER_MS} ms`,
      mitigated: formatLatency(floodedMs),
      baseline: `${formatLatency(sharedQueueMs)} (1 shared queue)`,
      // The other 2 floods have no target: they show the cost of shared cores, and of a handler that blocks the thread.
      target:
        flood === SINGLE_CLIENT_FLOOD
          ? { text: `under 2x ${unloadedMs.toFixed(1)} ms`, isMet: floodedMs < 2 * unloadedMs }
          : undefined,
    });
  }
  return comparisons;
}
