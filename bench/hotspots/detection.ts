import { setTimeout as sleep } from "node:timers/promises";
import { callAdmin } from "../../cli/admin-client.ts";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { getRandomIndex, readKeysFile } from "../harness/keys.ts";
import { DEFAULT_CONCURRENCY, startClosedLoop } from "../harness/load.ts";
import { formatInteger, type Measurement } from "../harness/report.ts";
import { MODULE_PATH, page } from "./entities.ts";

const NODE_COUNT = 3;
const ENTITY_COUNT = 100_000;
const HOT_SHARE = 0.05;
const DETECTION_TIMEOUT_MS = 15_000;
/** Longer than the "recent" window, so that the window then contains only uniform traffic. */
const WINDOW_RESET_MS = 6000;
/** Short enough for the whole replay to be in the "minute" window. */
const MAX_REPLAY_MS = 40_000;
const MINUTE_REPORT_INTERVAL_MS = 5000;

const getRandomPageId = () => `p${getRandomIndex(ENTITY_COUNT)}`;

/** Measures the time from when an entity becomes hot until `hotspots` lists it first. */
export async function measureDetectionTime(trialCount: number): Promise<Measurement> {
  await using cluster = new BenchCluster(MODULE_PATH);
  const [router] = await cluster.start({ nodeCount: NODE_COUNT });
  const client = await cluster.connect();
  let hotId: string | undefined;
  const stopLoad = startClosedLoop(
    () => client.entity(page, hotId && Math.random() < HOT_SHARE ? hotId : getRandomPageId()).recordView(),
    DEFAULT_CONCURRENCY,
  );
  const isRankedFirst = async () => (await callAdmin(router!, "hotspots", {})).entities[0]?.id === hotId;
  let maxSeconds = 0;
  for (let trial = 0; trial < trialCount; trial++) {
    hotId = undefined;
    await sleep(WINDOW_RESET_MS);
    hotId = getRandomPageId();
    const startedAt = performance.now();
    while (!(await isRankedFirst()) && performance.now() - startedAt < DETECTION_TIMEOUT_MS) await sleep(50);
    maxSeconds = Math.max(maxSeconds, (performance.now() - startedAt) / 1000);
  }
  await stopLoad();
  return {
    name: `until an entity with 5% of the calls ranks first of 100,000, worst of ${trialCount}`,
    value: `${maxSeconds.toFixed(2)} s`,
    target: { text: "2 s", isMet: maxSeconds <= 2 },
  };
}

/** Replays the keys in `path`, and compares the top 10 of the "minute" window with the exact counts. */
export async function measureTopTenRecall(path: string): Promise<Measurement> {
  const keys = readKeysFile(path);
  await using cluster = new BenchCluster(MODULE_PATH);
  const [router] = await cluster.start({ nodeCount: NODE_COUNT });
  const client = await cluster.connect();
  const exactCounts = new Map<string, number>();
  const deadline = performance.now() + MAX_REPLAY_MS;
  let sentCount = 0;
  const runWorker = async () => {
    while (sentCount < keys.length && performance.now() < deadline) {
      const key = keys[sentCount++]!;
      exactCounts.set(key, (exactCounts.get(key) ?? 0) + 1);
      await client.entity(page, key).recordView();
    }
  };
  await Promise.all(Array.from({ length: DEFAULT_CONCURRENCY }, runWorker));
  await sleep(MINUTE_REPORT_INTERVAL_MS + 1000);
  const { entities } = await callAdmin(router!, "hotspots", { window: "minute", limit: 1000 });
  const topCounts = [...exactCounts.values()].sort((a, b) => b - a).slice(0, 10);
  // A key that ties with the 10th counts as correct.
  const correctCount = entities
    .toSorted((a, b) => b.callsPerSecond - a.callsPerSecond)
    .slice(0, 10)
    .filter(({ id }) => exactCounts.get(id as string)! >= topCounts.at(-1)!).length;
  return {
    name: `true top 10 reported, ${formatInteger(sentCount)} calls to ${formatInteger(exactCounts.size)} keys`,
    value: String(correctCount),
    target: { text: "9", isMet: correctCount >= Math.min(9, topCounts.length) },
  };
}
