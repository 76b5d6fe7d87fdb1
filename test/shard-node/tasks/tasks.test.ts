import { expect, test } from "vitest";
import { z } from "zod";
import { defineEntity, defineTask, defineTransaction, type TaskFailure } from "../../../entity/index.ts";
import { createTestCluster } from "../../../testing/index.ts";
import { CardDeclined, defineInvoice } from "../../fixtures/invoice.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { DAY_MS } from "../../support/durations.ts";
import { startInvoiceCluster } from "./start-invoice-cluster.ts";

test.for([true, false])(
  "a task runs outside the mailbox, and its result returns once (durable: %s)",
  async (durable) => {
    const { cluster, provider, getInvoice, getState } = await startInvoiceCluster({ durable, idleMs: 100 });
    await cluster.runUntil(getInvoice().pay({ durationMs: 3000 }, { metadata: { tenant: "t" } }));
    await cluster.runUntil(getInvoice().pay({}));
    await cluster.advance(100);
    const [slow, fast] = provider.attempts.map(({ idempotencyKey }) => idempotencyKey);
    expect((await getState()).receipts).toEqual([fast]);
    await cluster.advance(2950);
    expect((await getState()).receipts).toEqual([fast, slow]);
    expect(provider.attempts).toMatchObject([
      { attempt: 1, entity: { type: "invoice", id: "a" }, metadata: { tenant: "t" } },
      { attempt: 1 },
    ]);
    expect(slow).not.toBe(fast);
  },
);

test("the task of a command or transaction that fails does not run", async () => {
  const { provider, invoice, entities } = defineInvoice();
  const payBoth = defineTransaction({
    name: "payBoth",
    entities: (_shouldFail: boolean, entity) => ({ invoices: ["a", "b"].map((id) => entity(invoice, id)) }),
    async run({ invoices }, shouldFail) {
      for (const participant of invoices) await participant.pay({});
      if (shouldFail) throw new CardDeclined();
    },
  });
  await using cluster = await createTestCluster({ entities: [...entities, payBoth], nodeCount: 2 });
  await expect(cluster.client.entity(invoice, "a").payAndThrow()).rejects.toThrow(CardDeclined);
  await expect(cluster.client.runTransaction(payBoth, true)).rejects.toThrow(CardDeclined);
  await cluster.settle();
  expect(provider.attempts).toEqual([]);
  await cluster.client.runTransaction(payBoth, false);
  await cluster.settle();
  expect(provider.attempts).toHaveLength(2);
  for (const id of ["a", "b"])
    expect((await cluster.client.entity(invoice, id).getState()).receipts).toHaveLength(1);
});

test("the test kit's clock drives retries, which keep their key and their count across a restart", async () => {
  const { provider, invoice, entities } = defineInvoice({ retry: { maxAttempts: 3 } });
  await using cluster = await createTestCluster({ entities });
  const input = { failureCount: 9, retryAfterMs: DAY_MS };
  await cluster.client.entity(invoice, "a").pay(input);
  await cluster.advance(DAY_MS - 1);
  expect(provider.attempts).toHaveLength(1);
  await cluster.restart();
  await cluster.advance(3 * DAY_MS);
  const { idempotencyKey } = provider.attempts[0]!;
  expect(provider.attempts).toMatchObject([1, 2, 3].map((attempt) => ({ attempt, idempotencyKey })));
  expect(await cluster.client.entity(invoice, "a").getState()).toMatchObject({
    receipts: [],
    failures: [{ task: "charge", input, idempotencyKey, attemptCount: 3, error: { code: "unavailable" } }],
  });
});

test("an entity whose task is backing off is passivated, and woken for the retry", async () => {
  const { cluster, getInvoice, getState } = await startInvoiceCluster({ idleMs: 100 });
  const getMemoryBudget = () => cluster.listServers("node")[0]!.inspector!.getMemoryBudget()!;
  await cluster.runUntil(getInvoice().pay({ failureCount: 1, retryAfterMs: 5000 }));
  await cluster.advance(2000);
  expect(getMemoryBudget().usedBytes).toBe(getMemoryBudget().wakeups.usedBytes);
  await cluster.advance(5000);
  expect(cluster.records.readEntity("invoice", "a").outbox).toEqual([]);
  expect((await getState()).receipts).toHaveLength(1);
});

test("a declared error is final, and a timeout aborts the signal and is retried", async () => {
  const { cluster, provider, getInvoice, getState } = await startInvoiceCluster({
    timeoutMs: 500,
    retry: { maxAttempts: 2 },
  });
  await cluster.runUntil(getInvoice().pay({ isDeclined: true }));
  await cluster.runUntil(getInvoice().pay({ durationMs: 600 }));
  await cluster.advance(3000);
  const { receipts, failures } = await getState();
  expect(receipts).toEqual([]);
  expect(failures).toMatchObject([{ attemptCount: 1 }, { attemptCount: 2, error: { code: "timeout" } }]);
  expect(CardDeclined.is(failures[0]!.error)).toBe(true);
  expect(provider.attempts.map(({ signal }) => signal.aborted)).toEqual([false, true, true]);
});

test("concurrency limits a node's attempts, and an entity with a backlog does not delay the others", async () => {
  const { cluster, provider, getInvoice, getState } = await startInvoiceCluster({ concurrency: 4 });
  await cluster.runUntil(Promise.all(createArray(40, () => getInvoice().pay({ durationMs: 100 }))));
  await cluster.runUntil(getInvoice("b").pay({}));
  await cluster.advance(150);
  expect((await getState("b")).receipts).toHaveLength(1);
  await cluster.advance(1000);
  expect((await getState()).receipts).toHaveLength(40);
  expect(Math.max(...provider.attempts.map(({ runningCount }) => runningCount))).toBe(4);
});

test("a provider that comes back gets 10% of the concurrency at first, and then all of it", async () => {
  const retry = { maxAttempts: Infinity, maxDelayMs: 1000 };
  const { cluster, provider, getInvoice } = await startInvoiceCluster({ concurrency: 40, retry });
  provider.isDown = true;
  await cluster.runUntil(
    Promise.all(createArray(300, (index) => getInvoice(`${index}`).pay({ durationMs: 200 }))),
  );
  await cluster.advance(3100);
  provider.isDown = false;
  provider.attempts.length = 0;
  const getPeakConcurrency = () => Math.max(...provider.attempts.map(({ runningCount }) => runningCount));
  await cluster.advance(199);
  expect(getPeakConcurrency()).toBe(4);
  await cluster.advance(200);
  expect(getPeakConcurrency()).toBe(8);
  await cluster.advance(4000);
  expect([getPeakConcurrency(), provider.attempts.length]).toEqual([40, 300]);
});

test("the retries of tasks that failed together are spread", async () => {
  const { cluster, provider, getInvoice } = await startInvoiceCluster();
  const input = { failureCount: 1, retryAfterMs: 1000 };
  await cluster.runUntil(Promise.all(createArray(50, (index) => getInvoice(`${index}`).pay(input))));
  await cluster.advance(2500);
  const retries = provider.attempts.filter(({ attempt }) => attempt === 2);
  expect(retries).toHaveLength(50);
  expect(Map.groupBy(retries, ({ now }) => Math.floor(now / 100)).size).toBeGreaterThan(5);
});

test("a retry that waits for a slot runs although the wall clock is set back", async () => {
  const { cluster, getInvoice, getState } = await startInvoiceCluster({
    concurrency: 1,
    retry: { maxDelayMs: 1 },
  });
  await cluster.runUntil(getInvoice().pay({ failureCount: 1, retryAfterMs: 100 }));
  await cluster.runUntil(getInvoice("b").pay({ durationMs: 1000 }));
  await cluster.advance(500);
  cluster.setWallClockSkew(-2000);
  await cluster.advance(5000);
  expect((await getState()).receipts).toHaveLength(1);
});

test("a purged entity's task still runs, but its result does not create the entity again", async () => {
  const { cluster, provider, getInvoice } = await startInvoiceCluster();
  await cluster.runUntil(getInvoice().pay({ failureCount: 1, retryAfterMs: 1000 }));
  await cluster.runUntil(getInvoice().purge());
  await cluster.advance(4000);
  expect(provider.attempts).toHaveLength(2);
  expect(cluster.records.readRawEntity("invoice", "a")).toBeUndefined();
});

const probe = defineTask({
  name: "probe",
  input: z.enum(["unstorable", "bug", "large"]),
  run(ctx, mode) {
    if (mode === "bug" && ctx.attempt === 1) throw new TypeError("a bug");
    return mode === "unstorable" ? () => {} : "x".repeat(mode === "large" ? 250_000 : 1);
  },
});
const unexported = defineTask({ name: "unexported", run() {} });
const prober = defineEntity({
  name: "prober",
  initial: () => [] as string[],
  commands: {
    enqueue(ctx, { input, options, count = 1 }: { input?: unknown; options?: unknown; count?: number }) {
      for (let index = 0; index < count; index++) ctx.enqueueTask(probe, input as never, options as never);
    },
    enqueueUnexported: (ctx) => ctx.enqueueTask(unexported),
    recordResult: (ctx, result: string) => void ctx.state.push(`${result.length} characters`),
    recordFailure: (ctx, { attemptCount, error }: TaskFailure) =>
      void ctx.state.push(`${attemptCount} ${error.code}`),
  },
  queries: { getLog: (ctx) => ctx.state },
});
const REPLY_OPTIONS = { replyTo: "recordResult", onError: "recordFailure" };

test.for([
  [{ input: 5, options: REPLY_OPTIONS }, ["1 invalid_input"]],
  [{ input: "unstorable", options: REPLY_OPTIONS }, ["1 invalid_input"]],
  [{ input: "unstorable", options: { onError: "recordFailure" } }, []],
  [{ input: "large", options: REPLY_OPTIONS, count: 20 }, createArray(20, () => "250000 characters")],
] as const)("the outcome of %j is %j", async ([request, expected]) => {
  await using cluster = await createTestCluster({ entities: [prober, probe] });
  await cluster.client.entity(prober, "a").enqueue(request);
  await cluster.advance(10_000);
  expect(await cluster.client.entity(prober, "a").getLog()).toEqual(expected);
});

test("an entity that has no space for its results takes no slot from others, and continues once it has space", async () => {
  const render = defineTask({ name: "render", concurrency: 2, run: () => "x".repeat(200_000) });
  const report = defineEntity({
    name: "report",
    initial: () => 0,
    commands: {
      start(ctx, taskCount: number) {
        for (let index = 0; index < taskCount; index++)
          ctx.enqueueTask(render, undefined, { replyTo: "store" });
        // Its results become dead letters, which fill its record.
        if (taskCount > 1) ctx.delete();
      },
      store: (ctx, _text: string) => ++ctx.state,
    },
    queries: { getCount: (ctx) => ctx.state },
  });
  const cluster = await startFixedLatencyCluster({ entities: [report, render] });
  await cluster.runUntil(cluster.client.entity(report, "full").start(12));
  await cluster.advance(10_000);
  await cluster.runUntil(cluster.client.entity(report, "other").start(1));
  await cluster.advance(100);
  expect(await cluster.runUntil(cluster.client.entity(report, "other").getCount())).toBe(1);
  const getTaskErrors = () => cluster.records.readEntity("report", "full").outbox.map(({ error }) => error);
  expect(getTaskErrors()).toEqual(
    expect.arrayContaining([expect.stringContaining("cannot be stored"), undefined]),
  );

  await cluster.runAdminOperation("resolveDeadLetters", { type: "report", id: "full", action: "drop" });
  await cluster.advance(5000);
  expect(getTaskErrors()).toEqual([]);
});

test("an undeclared error is retried, and fails a test that does not expect it", async () => {
  await using cluster = await createTestCluster({ entities: [prober, probe] });
  await cluster.client.entity(prober, "a").enqueue({ input: "bug", options: REPLY_OPTIONS });
  await expect(cluster.advance(1000)).rejects.toThrow('task:probe on prober "a" threw: a bug');
  expect(await cluster.client.entity(prober, "a").getLog()).toEqual(["1 characters"]);
});

test("an invalid call of ctx.enqueueTask fails its command", async () => {
  await using cluster = await createTestCluster({ entities: [prober, probe] });
  const entity = cluster.client.entity(prober, "a");
  await expect(entity.enqueueUnexported()).rejects.toThrow(
    "does not host the task unexported; export its definition",
  );
  await expect(entity.enqueue({ options: { onError: "getLog" } })).rejects.toThrow("onError needs a command");
  await expect(entity.enqueue({ options: { reply: "x" } })).rejects.toThrow(/task option.*reply/);
  await expect(entity.enqueue({ options: "x" })).rejects.toThrow("must be an object");
  await expect(entity.enqueue({ count: 10_001 })).rejects.toMatchObject({ code: "too_large" });
});

test.for([
  [{ name: "a b" }, "name must be"],
  [{ run: undefined }, "run must be a function"],
  [{ concurrency: 0 }, "concurrency must be an integer of at least 1; got 0"],
  [{ timeoutMs: Infinity }, "timeoutMs must be an integer from 1 to"],
  [{ retry: 3 }, "retry must be {"],
  [{ retry: { maxAttempts: 0 } }, "retry.maxAttempts must be"],
  [{ retry: { attempts: 3 } }, "attempts"],
  [{ retries: 3 }, "retries"],
] as const)("defineTask rejects %j", ([overrides, message]) => {
  expect(() => defineTask({ name: "a", run() {}, ...overrides } as never)).toThrow(message);
});
