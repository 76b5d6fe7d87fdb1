import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { createReply } from "../../../rpc/replies.ts";
import { Status } from "../../../proto/frames.ts";
import { MIN_BUDGET_BYTES } from "../../../transport/memory-budget.ts";
import { ReplyQueue, ReplyScheduler } from "../../../transport/reply-scheduler.ts";
import type { SimulatedClient } from "../../harness/simulated-cluster.ts";
import { SentCallCounter } from "../../harness/simulated/sent-call-counter.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";

const LARGE_BYTES = 200_000;
const createRange = (length: number) => Array.from({ length }, (_, index) => index);

async function startCluster({ durable = false } = {}) {
  const stats = { runCount: 0 };
  const createResult = (count: number, sizeBytes: number) => {
    stats.runCount++;
    return { count, padding: "x".repeat(sizeBytes) };
  };
  const blob = defineEntity({
    name: "blob",
    durable,
    initial: () => ({ count: 0 }),
    commands: {
      increment: (ctx, sizeBytes: number) => createResult(++ctx.state.count, sizeBytes),
      incrementWithSmallReply: (ctx) => ++ctx.state.count,
      upload: (_ctx, text: string) => createResult(text.length, 0),
    },
    queries: {
      read: (ctx, sizeBytes: number) => createResult(ctx.state.count, sizeBytes),
      async readAfter(ctx, { delayMs, sizeBytes }: { delayMs: number; sizeBytes: number }) {
        const result = createResult(ctx.state.count, sizeBytes);
        await ctx.use(sleepResource)(delayMs);
        return result;
      },
    },
  });
  const sentCalls = new SentCallCounter();
  const { overrideEnvironment } = sentCalls;
  const cluster = await startFixedLatencyCluster({
    entities: [blob],
    overrideEnvironment,
    routerOptions: { maxMemoryBytes: MIN_BUDGET_BYTES },
  });
  const { client, routerAddresses } = cluster;

  /** Completes no write from `host` to `reader`, like a full socket buffer. Returns a function that ends the stall. */
  const stallReader = (reader: SimulatedClient, host = "router-1") => {
    const stream = cluster.network.findStreams(host, reader.process.host)[0]!;
    const write = stream.write.bind(stream);
    let stalledWrite: Parameters<typeof write> | undefined;
    stream.write = (...args) => void (stalledWrite = args);
    return () => {
      stream.write = write;
      if (stalledWrite) write(...stalledWrite);
    };
  };
  return {
    cluster,
    client,
    blob,
    stats,
    stallReader,
    countSentCalls: () => sentCalls.getCount(routerAddresses[0]!),
  };
}

test.each([
  { host: "router-1", direct: false },
  { host: "node-1", direct: true },
])(
  "$host holds the calls of a client that does not read, and then runs each once, in order",
  async ({ host, direct }) => {
    const { cluster, blob, stats, stallReader } = await startCluster();
    const client = await cluster.connectClient({ direct });
    const entity = client.entity(blob, "a");
    await cluster.runUntil(entity.increment(LARGE_BYTES));
    const resumeReader = stallReader(client, host);
    const counts = createRange(150).map((index) =>
      index % 3 === 2
        ? entity.incrementWithSmallReply()
        : entity.increment(LARGE_BYTES).then(({ count }) => count),
    );
    await cluster.advance(1500);
    // The backlog of 1 MiB, and the window of 2 MiB.
    expect(stats.runCount).toBeLessThan(30);
    resumeReader();
    expect(await cluster.runUntil(Promise.all(counts))).toEqual(createRange(150).map((index) => index + 2));
    expect(stats.runCount).toBe(101);
  },
);

test("a call that is held past its deadline never runs", async () => {
  const { cluster, client, blob, stallReader } = await startCluster();
  const entity = client.entity(blob, "a");
  const resumeReader = stallReader(client);
  const reads = Promise.all(createRange(10).map(() => entity.read(LARGE_BYTES)));
  await cluster.advance(100);
  const outcome = entity.increment(0, { timeoutMs: 200 }).catch((error: unknown) => error);
  await cluster.advance(1000);
  resumeReader();
  await cluster.runUntil(reads);
  expect(await outcome).toMatchObject({ code: "timeout" });
  expect(await cluster.runUntil(entity.incrementWithSmallReply())).toBe(1);
});

test("a command whose reply is discarded is resent, and returns its first result", async () => {
  const { cluster, client, blob, stats, stallReader, countSentCalls } = await startCluster();
  const incrementCount = (index: number, sizeBytes: number) =>
    client.entity(blob, `e${index % 50}`).increment(sizeBytes);
  await cluster.runUntil(Promise.all(createRange(50).map((index) => incrementCount(index, 0))));
  const resumeReader = stallReader(client);
  const counts = createRange(100).map(async (index) => (await incrementCount(index, LARGE_BYTES)).count);
  await cluster.advance(500);
  resumeReader();
  expect(await cluster.runUntil(Promise.all(counts))).toEqual(
    createRange(100).map((index) => (index < 50 ? 2 : 3)),
  );
  expect(stats.runCount).toBe(150);
  expect(countSentCalls()).toBeGreaterThan(150);
  expect(cluster.logEntries).toEqual([]);
});

test("a volatile entity that has evicted a discarded reply does not run the resent command again", async () => {
  const { cluster, client, blob, stallReader } = await startCluster();
  const entity = client.entity(blob, "a");
  await cluster.runUntil(entity.increment(0));
  const resumeReader = stallReader(client);
  const outcomes = Promise.allSettled(createRange(100).map(() => entity.increment(LARGE_BYTES)));
  await cluster.advance(500);
  resumeReader();
  const errors = (await cluster.runUntil(outcomes)).flatMap((outcome) =>
    outcome.status === "rejected" ? [outcome.reason] : [],
  );
  expect(errors[0]).toMatchObject({ code: "unavailable", applied: "unknown" });
  expect(await cluster.runUntil(entity.incrementWithSmallReply())).toBe(102);
});

test("a router that is low on memory disconnects stalled readers, whose commands still apply once", async () => {
  const { cluster, client, blob, stats, stallReader } = await startCluster({ durable: true });
  const readers = await cluster.connectClients(4);
  const counts = readers.map((reader, readerIndex) => {
    stallReader(reader);
    return Promise.all(
      createRange(32).map(
        async (index) =>
          (await reader.entity(blob, `e${readerIndex}-${index % 8}`).increment(LARGE_BYTES)).count,
      ),
    );
  });
  await cluster.advance(500);
  const probe = client.entity(blob, "probe");
  await expect(
    cluster.runUntil(probe.upload("x".repeat(LARGE_BYTES), { timeoutMs: 100 })),
  ).rejects.toMatchObject({
    code: "overloaded",
    message: expect.stringContaining(`of ${MIN_BUDGET_BYTES} bytes (--max-memory-mb)`),
  });
  expect(await cluster.runUntil(probe.incrementWithSmallReply({ timeoutMs: 100 }))).toBe(1);
  await cluster.advance(1000);
  expect(cluster.logEntries).toMatchObject([
    { host: "router-1", message: "disconnected slow readers", readerCount: 2 },
  ]);
  expect(await cluster.runUntil(Promise.all(counts))).toEqual(
    readers.map(() => createRange(32).map((index) => 1 + Math.floor(index / 8))),
  );
  expect(stats.runCount).toBe(4 * 32);
});

test("a small call runs before most of another client's calls with large replies", async () => {
  const { cluster, client, blob, stats } = await startCluster();
  const otherClient = await cluster.connectClient();
  const readBlob = (index: number) => client.entity(blob, `e${index}`).read(LARGE_BYTES);
  await cluster.runUntil(readBlob(0));
  const reads = Promise.all(createRange(75).map(readBlob));
  const probe = otherClient.entity(blob, "probe").increment(0);
  expect(await cluster.runUntil(probe.then(() => stats.runCount))).toBeLessThan(60);
  await cluster.runUntil(reads);
});

test("a slow entity with large replies does not block its client's calls to other entities", async () => {
  const { cluster, client, blob } = await startCluster();
  const readAfter = (id: string, delayMs: number) =>
    client.entity(blob, id).readAfter({ delayMs, sizeBytes: LARGE_BYTES });
  await cluster.runUntil(readAfter("fast", 0));
  const slowReads = Promise.all(createRange(60).map(() => readAfter("slow", 10_000)));
  const startedAt = cluster.runtime.now();
  await cluster.runUntil(client.entity(blob, "fast").incrementWithSmallReply());
  expect(cluster.runtime.now() - startedAt).toBeLessThan(20);
  await cluster.runUntil(readAfter("fast", 0));
  expect(cluster.runtime.now() - startedAt).toBeLessThan(500);
  await cluster.runUntil(slowReads);
});

test("2,048 calls with small replies are all in flight at once", async () => {
  const { cluster, client, blob, stats } = await startCluster();
  const readAfter = (index: number, delayMs: number) =>
    client.entity(blob, `e${index % 8}`).readAfter({ delayMs, sizeBytes: 100 });
  await cluster.runUntil(readAfter(0, 0));
  const reads = Promise.all(createRange(2048).map((index) => readAfter(index, 1000)));
  await cluster.advance(90);
  expect(stats.runCount).toBe(1 + 2048);
  await cluster.runUntil(reads);
});

test("a slow watcher gets the latest value when the router has no memory to keep it", async () => {
  const { cluster, client, blob } = await startCluster();
  // 30 values of 200 KB exceed 1/8 of the budget.
  const watchers = createRange(30).map((index) =>
    client.watch(blob, `e${index}`, "read", { input: LARGE_BYTES }),
  );
  const readCounts = () => Promise.all(watchers.map(async (watcher) => (await watcher.next()).value!.count));
  expect(await cluster.runUntil(readCounts())).toEqual(watchers.map(() => 0));
  const writer = await cluster.connectClient();
  await cluster.runUntil(
    Promise.all(createRange(30).map((index) => writer.entity(blob, `e${index}`).incrementWithSmallReply())),
  );
  await cluster.advance(100);
  expect(await cluster.runUntil(readCounts())).toEqual(watchers.map(() => 1));
});

test("a stream sends 1 caller's small reply after at most 1 of another caller's large replies", () => {
  const scheduler = new ReplyScheduler();
  const [largeQueue, smallQueue] = [new ReplyQueue(), new ReplyQueue()];
  for (const tag of [1, 2, 3])
    scheduler.push({ ...createReply(Status.ok, "x".repeat(LARGE_BYTES)), tag }, largeQueue);
  scheduler.push({ ...createReply(Status.ok, "1"), tag: 4 }, largeQueue);
  scheduler.push({ ...createReply(Status.ok, "1"), tag: 5 }, smallQueue);
  expect(scheduler.take(Infinity, Infinity).map(({ tag }) => tag)).toEqual([1, 5, 2, 3, 4]);
  expect([scheduler.sizeBytes, largeQueue.sizeBytes]).toEqual([0, 0]);
});
