/** Measures 1 setup. This process is its load generator and the parent of its servers. */
import assert from "node:assert/strict";
import { runClosedLoop, type RunResult } from "../harness/closed-loop.ts";
import { sampleZipfKeys } from "../harness/keys.ts";
import { DEFAULT_CONCURRENCY, runConcurrently } from "../harness/load.ts";
import { beginTrial, warmUp } from "../harness/trial-process.ts";
import { readServerResidentBytes } from "./resident-memory.ts";
import { DEFAULT_KEY_COUNT, formatSetupLabel, getWorkloads, SETUPS, type Workload } from "./setups.ts";

export interface TrialResult {
  runs: Partial<Record<Workload, RunResult[]>>;
  bytesPerEntity?: number;
}

const { label, directory, runCount, seconds, watchdog, endTrial } = beginTrial<TrialResult>();
const setup = SETUPS.find((candidate) => formatSetupLabel(candidate) === label)!;

const createCounter = await setup.start(directory);
const createEntity = (key: string) => ({ key, add: createCounter(key), callCount: 0 });
type Entity = ReturnType<typeof createEntity>;

const entitiesByKey = new Map<string, Entity>();
const sampledEntities = sampleZipfKeys(setup.keyCount ?? DEFAULT_KEY_COUNT, 0).map((key) =>
  entitiesByKey.getOrInsertComputed(key, createEntity),
);
const hotEntity = createEntity("hot");
const entities = [hotEntity, ...entitiesByKey.values()];
let nextSampleIndex = 0;

function incrementCounter(entity: Entity): Promise<number> {
  entity.callCount++;
  return entity.add(1);
}

function runWorkload(workload: Workload, durationSeconds: number): Promise<RunResult> {
  watchdog.refresh();
  const sendCall =
    workload === "hotKey"
      ? () => incrementCounter(hotEntity)
      : () => incrementCounter(sampledEntities[nextSampleIndex++ % sampledEntities.length]!);
  return runClosedLoop(sendCall, workload === "sequential" ? 1 : DEFAULT_CONCURRENCY, durationSeconds);
}

const warmUpWorkload = (workload: Workload) =>
  warmUp((durationSeconds) => runWorkload(workload, durationSeconds));

function forEachEntity(task: (entity: Entity) => Promise<unknown>, concurrency?: number): Promise<void> {
  watchdog.refresh();
  return runConcurrently(entities.length, (index) => task(entities[index]!), concurrency);
}

const activateEntities = () => forEachEntity(incrementCounter, setup.activationConcurrency);

/** The warm-up grows the heaps first, so that further growth is due to the activations. */
async function measureBytesPerActivation(): Promise<number> {
  await warmUpWorkload("hotKey");
  const initialBytes = readServerResidentBytes();
  await activateEntities();
  return (readServerResidentBytes() - initialBytes) / entitiesByKey.size;
}

const result: TrialResult = { runs: {} };
if (setup.measuresMemory) result.bytesPerEntity = await measureBytesPerActivation();
else await activateEntities();

for (const workload of getWorkloads(setup)) {
  await warmUpWorkload(workload);
  const runs: RunResult[] = (result.runs[workload] = []);
  // A median latency converges sooner than a rate.
  const durationSeconds = workload === "sequential" ? seconds / 2 : seconds;
  while (runs.length < runCount) runs.push(await runWorkload(workload, durationSeconds));
}

await forEachEntity(async ({ key, add, callCount }) => {
  const count = await add(0);
  assert.equal(count, callCount, `${label}: the count of ${key} is ${count} after ${callCount} calls`);
});
endTrial(result);
