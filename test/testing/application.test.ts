import { setTimeout as realSleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { defineEntity, defineResource } from "../../entity/index.ts";
import { createTestCluster } from "../../testing/index.ts";
import { DAY_MS } from "../support/durations.ts";

const mailer = defineResource({ open: (): ((at: number) => Promise<unknown>) => expect.unreachable() });

const reminder = defineEntity({
  name: "reminder",
  initial: () => ({ ticks: [] as number[] }),
  commands: {
    scheduleTicks: (ctx, everyMs: number) => ctx.schedule("tick", { method: "tick", everyMs, jitterMs: 0 }),
    scheduleMail: (ctx, afterMs: number) => ctx.schedule("mail", { method: "sendMail", afterMs }),
    tick: (ctx) => void ctx.state.ticks.push(ctx.now),
    async sendMail(ctx) {
      await ctx.use(mailer)(ctx.now);
      ctx.emit("mailed");
    },
    sendTick: (ctx, targetId: string): void => ctx.send(reminder, targetId).tick(),
  },
  queries: { ticks: (ctx) => ctx.state.ticks },
});

async function setUpCluster(options = {}) {
  const cluster = await createTestCluster({ entities: [reminder], now: 0, ...options });
  onTestFinished(cluster.close);
  return { ...cluster, entity: cluster.client.entity(reminder, "a") };
}

test("a daily timer fires on time on each of 365 days", async () => {
  const { entity, advance } = await setUpCluster();
  await entity.scheduleTicks(DAY_MS);
  await advance(DAY_MS - 1);
  expect(await entity.ticks()).toEqual([]);
  await advance(364 * DAY_MS + 1);
  expect(await entity.ticks()).toEqual(Array.from({ length: 365 }, (_, day) => (day + 1) * DAY_MS));
});

test("advance waits for a timer's handler and for the sink, even if they do real I/O", async () => {
  const recordedValues: unknown[] = [];
  const recordAfterDelay = (value: unknown) => realSleep(10).then(() => recordedValues.push(value));
  const { entity, advance } = await setUpCluster({
    resources: [[mailer, recordAfterDelay]],
    onEvent: ({ event }) => recordAfterDelay(event),
  });
  await entity.scheduleMail(1000);
  await advance(DAY_MS);
  expect(recordedValues).toEqual([1000, "mailed"]);
});

test("settle waits for sends, and a watcher sees their result", async () => {
  const { entity, client, settle } = await setUpCluster();
  const watch = client.watch(reminder, "b", "ticks");
  expect((await watch.next()).value).toEqual([]);
  await entity.sendTick("b");
  await settle();
  expect(await client.entity(reminder, "b").ticks()).toEqual([0]);
  expect((await watch.next()).value).toEqual([0]);
});
