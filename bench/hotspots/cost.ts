/**
 * Load metering cannot be disabled, so its cost is read from CPU profiles of a node and a router at full load: the
 * fraction of non-idle samples that are in the metering code or its callees. Garbage collection is not attributed.
 */
import { readdirSync, readFileSync } from "node:fs";
import type { Profiler } from "node:inspector";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { getRandomIndex } from "../harness/keys.ts";
import { DEFAULT_CONCURRENCY, startClosedLoop } from "../harness/load.ts";
import { formatInteger, type Measurement } from "../harness/report.ts";
import { MODULE_PATH, page } from "./entities.ts";

const METERING_URL_PATTERN =
  /dist\/(hotspots\/|cluster\/(load\/|coordinator\/rebalancer)|.*(-meter|handler-timer)\.js)/;
/** These call the timer from a file that has other work too, so only their own samples count. */
const TIMING_FUNCTIONS = new Set(["runTimed", "resumeTiming", "setCurrentRun"]);
const WARM_UP_MS = 3000;

/** The clock of a CPU profile. */
const getMonotonicMicroseconds = () => Number(process.hrtime.bigint() / 1000n);
const formatPercent = (share: number) => `${(100 * share).toFixed(1)}%`;

function countSamples(profileDirectory: string, startMicroseconds: number, endMicroseconds: number) {
  // Each thread writes a profile. The main thread's id is 0.
  const fileName = readdirSync(profileDirectory).find((name) => /\.0\.\d+\.cpuprofile$/.test(name))!;
  const profile = JSON.parse(readFileSync(join(profileDirectory, fileName), "utf8")) as Profiler.Profile;
  const { nodes, samples = [], timeDeltas = [] } = profile;
  const meteringIds = new Set<number>();
  // A parent precedes its children.
  for (const { id, callFrame, children = [] } of nodes) {
    if (meteringIds.has(id) || METERING_URL_PATTERN.test(callFrame.url))
      for (const meteringId of [id, ...children]) meteringIds.add(meteringId);
  }
  for (const { id, callFrame } of nodes)
    if (TIMING_FUNCTIONS.has(callFrame.functionName)) meteringIds.add(id);
  const idleId = nodes.find(({ callFrame }) => callFrame.functionName === "(idle)")?.id;
  let sampleTime = profile.startTime;
  const busySamples = samples.filter((id, index) => {
    sampleTime += timeDeltas[index]!;
    return sampleTime >= startMicroseconds && sampleTime <= endMicroseconds && id !== idleId;
  });
  return {
    meteringCount: busySamples.filter((id) => meteringIds.has(id)).length,
    busyCount: busySamples.length,
  };
}

export async function measureMeteringCost(keyCount: number, seconds: number): Promise<Measurement> {
  await using cluster = new BenchCluster(MODULE_PATH, {
    getExecArgs: (serverName, directory) => ["--cpu-prof", `--cpu-prof-dir=${join(directory, serverName)}`],
  });
  await cluster.start();
  const client = await cluster.connect();
  let callCount = 0;
  const stopLoad = startClosedLoop(() => {
    callCount++;
    return client.entity(page, `p${getRandomIndex(keyCount)}`).recordView();
  }, DEFAULT_CONCURRENCY);
  await sleep(WARM_UP_MS);
  const [startMicroseconds, initialCallCount] = [getMonotonicMicroseconds(), callCount];
  await sleep(1000 * seconds);
  const endMicroseconds = getMonotonicMicroseconds();
  const callsPerSecond = (callCount - initialCallCount) / seconds;
  await stopLoad();
  // A process writes its profile when it exits.
  await cluster.stop();
  const node = countSamples(join(cluster.directory, "node-1"), startMicroseconds, endMicroseconds);
  const router = countSamples(join(cluster.directory, "router-1"), startMicroseconds, endMicroseconds);
  if (node.meteringCount === 0)
    throw new Error(`no sample in the node's profile matches ${METERING_URL_PATTERN}`);
  const share = (node.meteringCount + router.meteringCount) / (node.busyCount + router.busyCount);
  return {
    name: `cost of metering, ${formatInteger(keyCount)} keys, ${formatInteger(callsPerSecond)} calls/s`,
    value: `${formatPercent(share)} of node and router; ${formatPercent(node.meteringCount / node.busyCount)} of the node alone`,
    target: { text: "5%", isMet: share < 0.05 },
  };
}
