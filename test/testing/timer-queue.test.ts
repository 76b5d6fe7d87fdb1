import * as fc from "fast-check";
import { expect, test } from "vitest";
import { TimerQueue } from "../../testing/timer-queue.ts";

test("timers that are not closed run in order of due time, then of insertion", async () => {
  const arbitrarySpecs = fc.array(fc.record({ at: fc.nat(20), isCancelled: fc.boolean() }), {
    size: "large",
  });
  await fc.assert(
    fc.property(arbitrarySpecs, (specs) => {
      const queue = new TimerQueue();
      const runOrder: unknown[] = [];
      const timers = specs.map((spec) => queue.add(spec.at, () => runOrder.push(specs.indexOf(spec))));
      for (const [index, timer] of [...timers.entries(), ...timers.entries()])
        if (specs[index].isCancelled) timer.close();
      while (queue.nextDueAt < Infinity) queue.runNext();
      const expectedSpecs = specs.filter((spec) => !spec.isCancelled).sort((a, b) => a.at - b.at);
      expect(runOrder).toEqual(expectedSpecs.map((spec) => specs.indexOf(spec)));
    }),
    { seed: 1 },
  );
});
