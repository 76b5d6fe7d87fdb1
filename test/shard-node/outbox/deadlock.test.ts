import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { PENDING_WORK_INDEX_PREFIX } from "../../../store/records/keys.ts";
import { decodeIndexEntry } from "../../../store/records/pending-work-index.ts";
import { MAX_STORED_BYTES } from "../../../store/store.ts";
import { defineFanOut, getTreeSize } from "../../fixtures/fan-out.ts";
import { advanceUntil } from "../../harness/simulated/advance-until.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { type FastForwardCluster, startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { createRange } from "../../support/create-array.ts";
import { DAY_MS, MINUTE_MS } from "../../support/durations.ts";

/** 14 of these fill the quota of an entity that receives sends, and 36 its reserve. */
const padding = "x".repeat(100_000);

/** An index entry that is not due within a day is one for dead letters, or for the expiry of dedup pages. */
const waitUntilDrained = (cluster: FastForwardCluster, timeoutMs: number, stepMs?: number) =>
  advanceUntil(
    cluster,
    () =>
      cluster.database
        .list(PENDING_WORK_INDEX_PREFIX, Infinity)
        .entries.every(({ value }) => decodeIndexEntry(value)!.dueAt > cluster.runtime.wallNow() + DAY_MS),
    timeoutMs,
    stepMs,
  );

async function runFanOut(ringSize: number, depth: number, hasFailureHook = false, isMoved = false) {
  const fanOut = defineFanOut(ringSize, hasFailureHook);
  const cluster = await startFastForwardCluster({ entities: [fanOut] });
  await cluster.client.entity<any>("fanOut", "source").start({ path: 1, remainingDepth: depth, padding });
  if (isMoved) await cluster.advance(100).then(() => cluster.replaceNode());
  await waitUntilDrained(cluster, 5 * MINUTE_MS);
  const records = [...cluster.records.readEntities<any>("fanOut").values()];
  expect(records.flatMap(({ outbox, timers }) => [...outbox, ...timers])).toHaveLength(0);
  expect(records.every(({ state }) => state.isOrdered)).toBe(true);
  const sumField = (name: string) => records.reduce((total, { state }) => total + state[name], 0);
  return {
    cluster,
    deadLetters: records.flatMap((record) => record.deadLetters),
    receivedCount: sumField("receivedCount"),
    failedSubtreeSize: sumField("failedSubtreeSize"),
  };
}

test.for([
  { ringSize: 1, depth: 5 },
  { ringSize: 2, depth: 6 },
  { ringSize: 3, depth: 6 },
])("a cycle of $ringSize full outboxes delivers every send from its reserve", async ({ ringSize, depth }) => {
  const { receivedCount, deadLetters } = await runFanOut(ringSize, depth, false, ringSize === 3);
  expect([receivedCount, deadLetters.length]).toEqual([getTreeSize(depth), 0]);
});

test("a cycle that exhausts its reserve calls onSendFailed for exactly the sends that were not applied", async () => {
  const { receivedCount, failedSubtreeSize } = await runFanOut(2, 7, true);
  expect(failedSubtreeSize).toBeGreaterThan(0);
  expect(receivedCount + failedSubtreeSize).toBe(getTreeSize(7));
});

test("without onSendFailed, the sends that were not applied become dead letters", async () => {
  const { cluster, receivedCount, deadLetters } = await runFanOut(2, 7);
  const sizes = deadLetters.map(({ item }: any) =>
    getTreeSize(Number(/"remainingDepth":(\d+)/.exec(item.input)![1])),
  );
  expect(sizes.reduce((total, size) => total + size, receivedCount)).toBe(getTreeSize(7));
  expect(deadLetters[0]!.error).toContain("not applied, outbox cannot drain");
  for (const id of ["0", "1"])
    expect(cluster.records.readRawEntity("fanOut", id)!.value.length).toBeLessThan(MAX_STORED_BYTES);
});

/** It is slow for its first 2 minutes, in which each send takes more than half of its timeout. */
const slowTarget = defineEntity({
  name: "slowTarget",
  initial: () => 0,
  commands: {
    async receive(ctx, _padding: string) {
      if (ctx.state < 6) await ctx.use(sleepResource)(20_000);
      ctx.state++;
    },
  },
});

/** Forwards each send along `route`, and from its end to the slow target. */
const forwarder: any = defineEntity({
  name: "forwarder",
  initial: () => ({}),
  commands: {
    start(ctx, route: string[]) {
      for (const _ of createRange(12)) ctx.send(forwarder, route[0]!).forward([route.slice(1), padding]);
    },
    forward(ctx, [route]: [string[], string]) {
      if (route.length > 0) ctx.send(forwarder, route[0]!).forward([route.slice(1), padding]);
      else ctx.send(slowTarget, "t").receive(padding);
    },
  },
});

test("a chain of full outboxes that ends at a slow target uses no reserve and fails no send", async () => {
  const cluster = await startFastForwardCluster({ entities: [forwarder, slowTarget] });
  for (const source of createRange(4))
    await cluster.client.entity<any>("forwarder", `source${source}`).start(["a", "b"]);
  // In 1 long advance, a step of the clock could pass both the end of a handler's sleep and its deadline.
  for (const _ of createRange(24)) await cluster.advance(2500);
  expect(["a", "b"].map((id) => cluster.records.readEntity("forwarder", id).outbox.length)).toEqual([14, 14]);
  await waitUntilDrained(cluster, 5 * MINUTE_MS, 2500);
  expect(cluster.records.readEntities("slowTarget").get("t")!.state).toBe(48);
  expect(await cluster.listDeadLetters()).toEqual([]);
});

/** More than the reserve holds once they are padded. */
const ECHO_SEND_COUNT = 38;

/** Answers each small send from its peer with a large send to the slow target. */
const echo: any = defineEntity({
  name: "echo",
  initial: () => ({}),
  commands: {
    start(ctx, peer: string) {
      for (const _ of createRange(ECHO_SEND_COUNT)) ctx.send(echo, peer).forward();
    },
    forward: (ctx) => ctx.send(slowTarget, "t").receive(padding),
  },
});

test("a cycle whose outboxes also drain to a slow target fails no send", async () => {
  const cluster = await startFastForwardCluster({ entities: [slowTarget, echo] });
  await Promise.all([
    cluster.client.entity<any>("echo", "a").start("b"),
    cluster.client.entity<any>("echo", "b").start("a"),
  ]);
  await cluster.advance(20_000);
  const countSlowSends = (id: string) =>
    cluster.records.readEntity("echo", id).outbox.filter((item: any) => item.type === "slowTarget").length;
  expect(Math.max(countSlowSends("a"), countSlowSends("b"))).toBeGreaterThan(30);
  await waitUntilDrained(cluster, 5 * MINUTE_MS, 2500);
  expect(cluster.records.readEntities("slowTarget").get("t")!.state).toBe(2 * ECHO_SEND_COUNT);
  expect(await cluster.listDeadLetters()).toEqual([]);
});

test("a small result does not overtake a large one that has to wait for space", async () => {
  const requester: any = defineEntity({
    name: "requester",
    initial: () => [] as number[],
    commands: {
      start(ctx, lengths: number[]) {
        // These timers leave space for less than 1 large result.
        for (const name of ["a", "b", "c"])
          ctx.schedule(name, { afterMs: 5000, method: "ignoreText", input: "x".repeat(434_000) });
        for (const length of lengths)
          ctx.send(requester, "target").createText(length, { replyTo: "recordLength" });
      },
      createText: (_ctx, length: number) => "x".repeat(length),
      ignoreText(_ctx, _text: string) {},
      recordLength: (ctx, text: string) => void ctx.state.push(text.length),
    },
  });
  const cluster = await startFastForwardCluster({ entities: [requester] });
  const lengths = [15_000, 15_001, 15_002, 1];
  await cluster.client.entity<any>("requester", "a").start(lengths);
  await waitUntilDrained(cluster, MINUTE_MS);
  expect(cluster.records.readEntities("requester").get("a")!.state).toEqual(lengths);
});
