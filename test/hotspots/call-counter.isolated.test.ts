import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { createSeededRandom } from "../../bench/planner-model.ts";
import { computeRingCallRate } from "../../cluster/load/ring-load.ts";
import { CallCounter } from "../../hotspots/call-counter.ts";
import { CallSample, CallStats } from "../../hotspots/call-stats.ts";
import { IntervalStats } from "../../hotspots/interval-stats.ts";
import { hashShardKey } from "../../placement/ring.ts";
import { createEmptyTable } from "../../placement/shard-table.ts";

const table = createEmptyTable("test");
const createEntity = (id: string) => ({ id, idText: id, keyHash: hashShardKey(id) });
type TestEntity = ReturnType<typeof createEntity>;

function createCounter(): CallCounter<TestEntity> {
  const counter = new CallCounter<TestEntity>(({ id, keyHash }) => ({
    type: "t",
    id,
    keyHash,
    shardKey: id,
  }));
  counter.setShardStarts(table.shards.map((shard) => shard.start));
  return counter;
}

function takeOneSecondInterval(counter: CallCounter<TestEntity>): IntervalStats {
  const interval = counter.takeIntervalStats();
  interval.durationMs = 1000;
  return interval;
}

function measureHeapBytes(): number {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  return process.memoryUsage().heapUsed;
}

test("memory use and report size stay bounded for 1,000,000 distinct ids", () => {
  const counter = createCounter();
  const slowCall = new CallSample();
  slowCall.runMs = 10;
  const initialHeapBytes = measureHeapBytes();
  // Half of the ids share 1 key hash, so that they pass the filter in front of the key sketch.
  for (let id = 0; id < 1_000_000; id++) {
    const keyHash = id % 2 === 0 ? 7 : Math.imul(id, 0x85ebca6b) >>> 0;
    counter.recordCall({ id: { n: id } as never, idText: `e${id}`, keyHash }, slowCall);
  }
  expect(measureHeapBytes() - initialHeapBytes).toBeLessThan(5e6);
  const report = IntervalStats.merge([takeOneSecondInterval(counter)]).createReport();
  expect(report.callsPerSecond).toBe(1_000_000);
  expect(report.keys[0]).toMatchObject({ point: 7, callsPerSecond: 500_000 });
  expect(JSON.stringify(report).length).toBeLessThan(32_000);
});

test("a reported rate is never too high, and is too low by at most errorPerSecond", () => {
  const random = createSeededRandom(4);
  const counter = createCounter();
  const entities = Array.from({ length: 20_000 }, (_, rank) => createEntity(`e${rank}`));
  const exactRates = new Map<string, number>();
  const intervals = Array.from({ length: 5 }, (_, second) => {
    for (let index = 0; index < 30_000; index++) {
      // The popular keys shift each second, so some are retained in one interval and evicted in the next.
      const entity = entities[(Math.floor(20_000 ** random()) + 40 * second) % 20_000]!;
      exactRates.set(entity.id, (exactRates.get(entity.id) ?? 0) + 1 / 5);
      counter.recordCall(entity, new CallSample());
    }
    return takeOneSecondInterval(counter);
  });
  const report = IntervalStats.merge(intervals).createReport();
  expect(report.errorPerSecond).toBeLessThan(0.01 * 30_000);
  for (const { id, callsPerSecond } of report.entities) {
    expect(callsPerSecond).toBeLessThanOrEqual(exactRates.get(id as string)! * 1.001);
    expect(callsPerSecond + report.errorPerSecond).toBeGreaterThanOrEqual(exactRates.get(id as string)!);
  }
  const expectedTop = [...exactRates].sort((a, b) => b[1] - a[1]).slice(0, 10);
  expect(new Set(report.entities.slice(0, 10).map(({ id }) => id))).toEqual(
    new Set(expectedTop.map(([id]) => id)),
  );
});

test("calls that are not timed are counted exactly, with their shard, key and kind", () => {
  const counter = createCounter();
  const untimedQuery = Object.assign(new CallSample(), { weight: 0, isQuery: true });
  const compositeEntity = { id: { n: 1 } as never, idText: "e1", keyHash: 7 };
  for (let index = 0; index < 10_000; index++) counter.recordCall(compositeEntity, untimedQuery);
  expect(IntervalStats.merge([takeOneSecondInterval(counter)]).createReport()).toMatchObject({
    entities: [{ callsPerSecond: 10_000, reads: 1 }],
    keys: [{ point: 7, callsPerSecond: 10_000 }],
    rangeLoads: [[0, 2 ** 24, 10_000]],
  });
});

test.each([0.1, 3, 250, 40_000])(
  "for waits up to %f ms, a percentile's relative error is at most 0.25",
  (maxWaitMs) => {
    const stats = new CallStats();
    for (let index = 1; index <= 1000; index++) stats.recordWait((maxWaitMs * index) / 1000);
    const { waitP50Ms, waitP99Ms } = stats.computeMetrics(1000);
    expect(Math.abs(waitP50Ms / (0.5 * maxWaitMs) - 1)).toBeLessThanOrEqual(0.25);
    expect(Math.abs(waitP99Ms / (0.99 * maxWaitMs) - 1)).toBeLessThanOrEqual(0.25);
  },
);

test("a key's calls are attributed to its new shard after a split in the middle of the window", () => {
  const counter = createCounter();
  const hotEntity = createEntity("hot");
  const { keyHash } = hotEntity;
  const shardStart = keyHash - (keyHash % 2 ** 24);
  const starts = [0, shardStart, keyHash, keyHash + 1, shardStart + 2 ** 24];
  const intervals = [false, true].map((isSplit) => {
    if (isSplit) counter.setShardStarts(starts);
    for (let index = 0; index < 100; index++) counter.recordCall(hotEntity, new CallSample());
    return takeOneSecondInterval(counter);
  });
  const shards = starts.map((start) => ({ start, owner: null }));
  const report = IntervalStats.merge(intervals).createReport();
  expect(computeRingCallRate({ ...table, shards }, [report]).shardLoads).toEqual([0, 0, 100, 0, 0]);
});
