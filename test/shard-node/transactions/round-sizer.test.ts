import { expect, test } from "vitest";
import { RoundSizer } from "../../../shard-node/transactions/round-sizer.ts";

test("rounds shrink while the CPU is the limit, and grow again when they wait or lock remotely", async () => {
  const clock = { nowMs: 0, busyMs: 0 };
  const sizer = new RoundSizer({ now: () => clock.nowMs, getBusyMs: () => clock.busyMs });
  async function runRounds(busyMs: number, idleMs: number, isLocal = true) {
    for (let count = 0; count < 20; count++)
      await sizer.measureRound(async () => {
        clock.nowMs += busyMs + idleMs;
        clock.busyMs += busyMs;
        return { isLocal };
      });
    return [sizer.getLimit(100), sizer.getLimit(1000)];
  }
  expect(await runRounds(4, 0.5)).toEqual([64, 250]);
  expect(await runRounds(4, 4)).toEqual([512, 512]);
  expect(await runRounds(4, 0.5, false)).toEqual([512, 512]);
});
