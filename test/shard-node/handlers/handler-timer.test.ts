import { expect, test } from "vitest";
import { createSeededRandom } from "../../../bench/planner-model.ts";
import { sumBy } from "../../../core/collections/sum.ts";
import { HandlerTimer } from "../../../shard-node/handlers/handler-timer.ts";

test("at 200,000 segments per interval it times under 5% of them, without bias, and every segment of a rare method", () => {
  let busyMs = 0;
  const timer = new HandlerTimer({ random: createSeededRandom(1), getBusyMs: () => busyMs });
  const runSegment = (method: string, entity: any, durationMs: number) => {
    timer.startSegment(timer.getSampler(method), entity);
    busyMs += durationMs;
    timer.endSegment();
  };
  const runInterval = () => {
    // The entities alternate, so a fixed even period would time only 1 of them.
    for (let index = 0; index < 100_000; index++) {
      runSegment("frequent", "cheap", 0.001);
      runSegment("frequent", "expensive", 0.01);
      if (index % 10_000 === 0) runSegment("rare", "other", 5);
    }
    return timer.takeSegments();
  };
  runInterval();
  const segments = runInterval();
  const getTotalMs = (entity: unknown) =>
    sumBy(segments, (segment) => (segment.entity === entity ? segment.weightedMs : 0));
  expect(segments.length).toBeLessThan(10_000);
  expect(getTotalMs("cheap") / 100).toBeCloseTo(1, 1);
  expect(getTotalMs("expensive") / 1000).toBeCloseTo(1, 1);
  expect(getTotalMs("other")).toBeCloseTo(50);
});

test("1 long sampled segment counts in full for its shard, and for its entity only if another was long too", () => {
  let busyMs = 0;
  const timer = new HandlerTimer({ random: () => 0, getBusyMs: () => busyMs });
  const runSegment = (entity: any, durationMs: number) => {
    timer.startSegment(timer.getSampler("method"), entity);
    busyMs += durationMs;
    timer.endSegment();
  };
  // Segments beyond the budget of 1,024 have a weight of 2.
  for (let index = 0; index < 1030; index++) runSegment("other", 0);
  runSegment("slow", 10);
  runSegment("slow", 10);
  expect(timer.takeSegments()).toMatchObject([
    { weightedMs: 20, entityMs: 10 },
    { weightedMs: 20, entityMs: 20 },
  ]);
});
