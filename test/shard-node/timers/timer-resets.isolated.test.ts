import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { PENDING_WORK_INDEX_PREFIX } from "../../../store/records/keys.ts";
import { clock } from "../../fixtures/clock.ts";
import { START_MS, startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { HOUR_MS } from "../../support/durations.ts";

const WARM_UP_RESET_COUNT = 10_000;
const RESET_COUNT = Number(process.env.TIMER_RESETS ?? 30_000);
const BATCH_SIZE = 500;

function measureHeapBytes(): number {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  return process.memoryUsage().heapUsed;
}

test(`resetting one timer ${RESET_COUNT} times grows neither memory nor storage, and it fires once`, async () => {
  const cluster = await startFastForwardCluster({ entities: [clock] });
  const entity = cluster.client.entity(clock, "a");
  let indexWriteCount = 0;
  cluster.database.onWrite((key) => key.startsWith(PENDING_WORK_INDEX_PREFIX) && indexWriteCount++);
  /** Each batch takes 1 ms. */
  const resetAndMeasure = async (resetCount: number) => {
    for (let completedCount = 0; completedCount < resetCount; completedCount += BATCH_SIZE) {
      await Promise.all(createArray(BATCH_SIZE, () => entity.set({ afterMs: HOUR_MS })));
      await cluster.advance(1);
    }
    // The low watermark of this call lets the record prune the replies of the last batch.
    await entity.set({ afterMs: HOUR_MS });
    return {
      heapBytes: measureHeapBytes(),
      recordBytes: cluster.records.readRawEntity("clock", "a")!.value.length,
    };
  };
  const before = await resetAndMeasure(WARM_UP_RESET_COUNT);
  const after = await resetAndMeasure(RESET_COUNT);
  // Retaining 1 small object per reset would exceed this.
  expect(after.heapBytes - before.heapBytes).toBeLessThan(1_000_000);
  expect(after.recordBytes - before.recordBytes).toBeLessThan(20);
  expect(indexWriteCount).toBe(1);

  // The index entry still has the due time of the first reset. The timer must fire at that of the last.
  const expectedDueAt = START_MS + Math.ceil((WARM_UP_RESET_COUNT + RESET_COUNT) / BATCH_SIZE) + HOUR_MS;
  expect(cluster.records.readEntity("clock", "a").timers).toMatchObject([{ at: expectedDueAt }]);
  await cluster.advance(HOUR_MS - 1);
  expect(await entity.times()).toEqual([]);
  await cluster.advance(HOUR_MS);
  expect(await entity.times()).toEqual([expectedDueAt]);
}, 600_000);
