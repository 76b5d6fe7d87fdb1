import { expect, test } from "vitest";
import { sleep } from "../../core/runtime.ts";
import { TestRuntime } from "../../testing/test-runtime.ts";
import { trackSettlement } from "../support/outcomes.ts";

test("an advance that schedules work at every step does not starve a concurrent fastForwardUntil", async () => {
  const runtime = new TestRuntime(0);
  const scheduleWork = () => runtime.setTimeout(10, () => runtime.setImmediate(scheduleWork));
  scheduleWork();
  const advancing = runtime.advance(10_000);
  const fastForwarding = trackSettlement(runtime.fastForwardUntil(sleep(runtime, 50)));
  await advancing;
  expect(fastForwarding.isSettled).toBe(true);
});

test("blocking the process does not advance the clock during fastForwardUntil", async () => {
  const runtime = new TestRuntime(0);
  const blockProcess = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  const startedAt = runtime.now();
  const runSteps = async () => {
    for (let step = 0; step < 10; step++) await sleep(runtime, 1).then(blockProcess);
  };
  await runtime.fastForwardUntil(runSteps());
  expect(runtime.now() - startedAt).toBe(10);
});

test("the clock follows real time beyond the limit of fastForwardUntil", async () => {
  const runtime = new TestRuntime(0);
  const startedAt = runtime.now();
  await runtime.fastForwardUntil(sleep(runtime, 1990).then(() => sleep(runtime, 20)));
  expect(runtime.now() - startedAt).toBeGreaterThanOrEqual(2010);
});

test("random is deterministic and uniformly distributed", () => {
  const drawNumbers = () => Array.from({ length: 1000 }, new TestRuntime(0).random);
  expect(drawNumbers()).toEqual(drawNumbers());
  const deciles = drawNumbers().map((fraction) => Math.floor(10 * fraction));
  for (let decile = 0; decile < 10; decile++)
    expect(deciles.filter((value) => value === decile).length).toSatisfy(
      (count) => count > 70 && count < 130,
    );
});
