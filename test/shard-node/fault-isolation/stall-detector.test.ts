import { expect, test } from "vitest";
import { AllocationDetector } from "../../../shard-node/fault-isolation/allocation-detector.ts";
import { StallDetector } from "../../../shard-node/fault-isolation/stall-detector.ts";
import { createArray } from "../../support/create-array.ts";

const MIB = 2 ** 20;

/** 0 means that no handler is running. */
function createRun(runId: number) {
  const handler = { type: "counter", id: `${runId}`, composite: false, method: "add" };
  return runId === 0 ? undefined : { runId, nodeNumber: 1, handler };
}

/** `blockTimeoutMs` is 10 samples. */
function sampleStall(runIds: number[]) {
  const detector = new StallDetector(1000);
  for (const runId of runIds) detector.addSample(createRun(runId), 100);
  const { blockingRun, isTolerable, isFatal } = detector;
  return { blockingRunId: blockingRun?.runId, isTolerable, isFatal };
}

const repeatRun = (runId: number, count: number) => createArray(count, () => runId);

test("a run is blocking once it has used blockTimeoutMs, whatever ran before it", () => {
  const tolerable = { blockingRunId: undefined, isTolerable: true, isFatal: false };
  expect(sampleStall(repeatRun(1, 9))).toEqual(tolerable);
  expect(sampleStall([...repeatRun(1, 8), ...repeatRun(2, 9), 1])).toEqual(tolerable);
  expect(sampleStall([1, ...repeatRun(2, 10)])).toEqual({
    blockingRunId: 2,
    isTolerable: false,
    isFatal: true,
  });
});

test("interleaved loops are blocking, and a series of runs that return is not", () => {
  expect(sampleStall(createArray(20, (index) => 1 + (index % 4))).blockingRunId).toBe(4);
  expect(sampleStall(createArray(40, (index) => 1 + Math.floor(index / 4)))).toEqual({
    blockingRunId: undefined,
    isTolerable: false,
    isFatal: false,
  });
});

test("a stall outside any handler ends the lease renewals, and later the process", () => {
  expect(sampleStall(repeatRun(0, 10))).toMatchObject({ isTolerable: false, isFatal: false });
  expect(sampleStall(repeatRun(0, 60))).toMatchObject({ blockingRunId: undefined, isFatal: true });
});

test("a run is suspected of exhausting the memory only while it keeps running after a large allocation", () => {
  const detector = new AllocationDetector();
  const addSample = (runId: number, nowMs: number, rssMib: number) =>
    detector.addSample(createRun(runId), nowMs, rssMib * MIB, 400 * MIB)?.runId;
  expect(addSample(0, 0, 100)).toBeUndefined();
  expect(addSample(1, 20, 200)).toBeUndefined();
  expect(addSample(2, 40, 220)).toBeUndefined();
  expect(addSample(2, 60, 240)).toBeUndefined();
  expect(addSample(2, 80, 260)).toBe(2);
  expect(addSample(3, 100, 260)).toBe(2);
  expect(addSample(0, 1100, 260)).toBeUndefined();
});
