import { defineEntity } from "shardling";
import { createTestCluster } from "shardling/testing";
import { formatInteger } from "../harness/report.ts";
import type { Comparison } from "./comparison.ts";

const TIMER_COUNT = 10_000;
const HOUR_MS = 3_600_000;

async function measurePeakPerSecond(timerOptions: { jitterMs?: number }): Promise<number> {
  const fireCountBySecond = new Map<number, number>();
  const session = defineEntity({
    name: "session",
    initial: () => null,
    commands: {
      startTimer: (ctx) =>
        ctx.schedule("refresh", { method: "refreshToken", everyMs: HOUR_MS, ...timerOptions }),
      refreshToken(ctx) {
        const second = Math.floor(ctx.now / 1000);
        fireCountBySecond.set(second, (fireCountBySecond.get(second) ?? 0) + 1);
      },
    },
  });
  const { client, advance, close } = await createTestCluster({ entities: [session] });
  await Promise.all(
    Array.from({ length: TIMER_COUNT }, (_, id) => client.entity(session, `${id}`).startTimer()),
  );
  await advance(1.5 * HOUR_MS);
  await close();
  const fireCount = fireCountBySecond.values().reduce((sum, count) => sum + count, 0);
  if (fireCount !== TIMER_COUNT) throw new Error(`${fireCount} of ${TIMER_COUNT} timers fired`);
  return Math.max(...fireCountBySecond.values());
}

export async function measureTimerJitter(): Promise<Comparison[]> {
  const peakWithJitter = await measurePeakPerSecond({});
  const peakWithoutJitter = await measurePeakPerSecond({ jitterMs: 0 });
  return [
    {
      name: `peak fires per second of ${formatInteger(TIMER_COUNT)} hourly timers`,
      mitigated: formatInteger(peakWithJitter),
      baseline: `${formatInteger(peakWithoutJitter)} (jitterMs: 0)`,
      target: { text: `at most ${TIMER_COUNT / 100}`, isMet: peakWithJitter <= TIMER_COUNT / 100 },
    },
  ];
}
