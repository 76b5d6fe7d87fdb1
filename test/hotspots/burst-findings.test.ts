import { expect, test } from "vitest";
import { isClassifiedCorrectly } from "../../bench/herd/detector.ts";
import { generateTrace, TRACE_SHAPES } from "../../bench/herd/traces.ts";
import { createSeededRandom } from "../../bench/planner-model.ts";
import { formatHotspots } from "../../cli/hotspots-report.ts";
import { defineEntity } from "../../entity/index.ts";
import type { Burst } from "../../hotspots/burst-detector.ts";
import { diagnoseBursts } from "../../hotspots/burst-findings.ts";
import { appendBursts } from "../../hotspots/burst-log.ts";
import { startFixedLatencyCluster } from "../harness/simulated/start-cluster.ts";
import { createArray, createRange } from "../support/create-array.ts";

const METHOD = { type: "session", method: "refreshToken", isTimer: false };

const createBurst = (startSecond: number): Burst => ({
  startSecond,
  durationSeconds: 1,
  excessCallCount: 30,
  peakPerSecond: 30,
  baselinePerSecond: 0,
  hasEnded: true,
});

const getFindings = (nowSecond: number, burstSeconds: number[], deploySecond = 0) =>
  diagnoseBursts(
    [{ ...METHOD, bursts: burstSeconds.map(createBurst) }],
    1000 * nowSecond,
    1000 * deploySecond,
  );

test.each(TRACE_SHAPES)("at least 57 of 60 %s traces are classified correctly", (shape) => {
  const correctSeeds = createRange(60).filter((seed) =>
    isClassifiedCorrectly(shape, generateTrace(shape, seed)),
  );
  expect(correctSeeds.length).toBeGreaterThanOrEqual(57);
});

test("30 pods that refresh hourly after their deploy are a timer storm until they stop", () => {
  const deploySecond = 14 * 3600;
  const [first, second, third] = [1, 2, 3].map((hours) => deploySecond + 3600 * hours + 20);
  expect(getFindings(second + 60, [first, second], deploySecond)).toEqual([]);
  expect(getFindings(third + 1800, [first, first + 500, second, third], deploySecond)).toMatchObject([
    {
      kind: "timer-storm",
      type: "session",
      method: "refreshToken",
      periodMs: 3_600_000,
      offsetMs: 20_000,
      cause: expect.stringContaining("every 60 min, 20 s after"),
    },
  ]);
  expect(getFindings(third + 4000, [first, second, third], deploySecond)).toEqual([]);
});

test("fewer than 5% of random burst sequences are reported as a timer storm", () => {
  const random = createSeededRandom(1);
  const isRandomSequenceReported = (meanGapSeconds: number) => {
    let second = 0;
    const burstSeconds = createArray(
      12,
      () => (second += 2 + Math.round(-meanGapSeconds * Math.log(1 - random()))),
    );
    return getFindings(second + 5, burstSeconds).length > 0;
  };
  for (const meanGapSeconds of [30, 300, 3600])
    expect(createRange(300).filter(() => isRandomSequenceReported(meanGapSeconds)).length).toBeLessThan(15);
});

test("the burst log is bounded and keeps the latest bursts", () => {
  const detected = createArray(500, (methodIndex) => ({
    ...METHOD,
    method: `m${methodIndex}`,
    bursts: createArray(50, (burstIndex) => createBurst(methodIndex + burstIndex)),
  }));
  const log = appendBursts(appendBursts([], detected, 600), detected, 600);
  expect(log).toHaveLength(64);
  expect(log[0]).toEqual({ ...detected[499], bursts: detected[499].bursts.slice(-12) });
  expect(appendBursts(log, [], 10 * 86_400)).toEqual([]);
});

test("a cluster distinguishes periodic calls, periodic timers, a herd and a ramp, also after its coordinator stops", async () => {
  const noOpMethods = ["refreshToken", "expire", "expireWithJitter", "signIn", "browse"];
  const session = defineEntity({
    name: "session",
    durable: false,
    initial: () => 0,
    commands: {
      start: (ctx, jitterMs) =>
        ctx.schedule("t", {
          method: jitterMs === 0 ? "expire" : "expireWithJitter",
          everyMs: 7000,
          jitterMs,
        }),
      ...Object.fromEntries(noOpMethods.map((name) => [name, () => {}])),
    },
  });
  const cluster = await startFixedLatencyCluster({ entities: [session], nodeCount: 3 });
  const callSessions = (method: string, callCount: number, input?: number) =>
    Promise.all(
      createArray(callCount, (id) =>
        cluster.client.entity(session, `${method}-${input}-${id}`)[method](input),
      ),
    );
  const { joinedAt } = cluster.records.readTable().nodes[2];
  await cluster.advance(joinedAt + 3000 - cluster.runtime.wallNow());
  await cluster.runUntil(Promise.all([callSessions("start", 40, 0), callSessions("start", 40, 7000)]));
  for (let second = 0; second < 48; second++) {
    void callSessions("browse", 4 * second);
    if (second % 8 === 0) void callSessions("refreshToken", 30);
    if (second === 30) void callSessions("signIn", 400);
    await cluster.advance(1000);
  }
  await cluster.stopNode("node-1");
  const hotspots = await cluster.runAdminOperation("hotspots");
  expect(hotspots.findings).toMatchObject([
    { kind: "herd", type: "session", method: "signIn", calls: 400 },
    { kind: "timer-storm", method: "expire", periodMs: 7000, remedy: expect.stringContaining("jitterMs") },
    { kind: "timer-storm", method: "refreshToken", calls: 30, periodMs: 8000, offsetMs: 3000 },
  ]);
  expect(formatHotspots(hotspots).join("\n")).toContain(
    "timer-storm\n  refreshToken on session receives a burst of about 30 calls every 8 s",
  );
});
