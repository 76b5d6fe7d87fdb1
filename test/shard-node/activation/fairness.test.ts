import { expect, test } from "vitest";
import { defineEntity, defineWorkflow } from "../../../entity/index.ts";
import { createBlockingEntity } from "../../fixtures/blocking-entity.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";
import { waitUntil } from "../../support/wait-until.ts";

const PADDING = "x".repeat(500 * 1024);

test.for([
  { clientCount: 21, callsPerClient: 512, padding: "", limit: "calls" },
  { clientCount: 12, callsPerClient: 4, padding: PADDING, limit: "bytes" },
])(
  "a mailbox at its limit of $limit rejects further calls, runs the queued ones and does not affect other entities",
  async ({ clientCount, callsPerClient, padding }) => {
    const { blocker, unblock, unblockAfterTest } = createBlockingEntity();
    const cluster = await startCluster({ entities: [blocker] });
    unblockAfterTest();
    const rejections: unknown[] = [];
    const pendingCalls = runConcurrently(clientCount, async () => {
      const hotEntity = (await cluster.connect()).entity(blocker, "hot");
      await runConcurrently(callsPerClient, () =>
        hotEntity.wait(padding).catch((error: unknown) => rejections.push(error)),
      );
    });
    await waitUntil(() => rejections.length);
    expect(await cluster.client.entity(blocker, "neighbor").add()).toBe(1);
    expect(rejections[0]).toMatchObject({
      code: "overloaded",
      applied: "no",
      retryAfterMs: expect.any(Number),
      message: expect.stringContaining('blocker "hot"'),
    });
    unblock();
    await pendingCalls;
    expect(await cluster.client.entity(blocker, "hot").count()).toBe(
      clientCount * callsPerClient - rejections.length,
    );
  },
);

test("a client's large calls to a slow entity do not delay its calls to another entity", async () => {
  const { blocker, signals, unblock, unblockAfterTest } = createBlockingEntity();
  const { client } = await startCluster({ entities: [blocker] });
  unblockAfterTest();
  const pendingCalls = runConcurrently(40, () => client.entity(blocker, "hot").wait(PADDING));
  await waitUntil(() => signals.length);
  expect(await client.entity(blocker, "neighbor").add(undefined, { timeoutMs: 10_000 })).toBe(1);
  unblock();
  expect(await pendingCalls).toEqual(createSequence(40));
});

test.for([
  { yields: "by returning", finishHandler: (): unknown => undefined },
  { yields: "only to microtasks", finishHandler: () => Promise.resolve() },
])(
  "another entity is scheduled before the queued calls of an entity whose handlers yield $yields",
  async ({ finishHandler }) => {
    const QUEUED_CALL_COUNT = 500;
    const executionOrder: string[] = [];
    const worker = defineEntity({
      name: "worker",
      durable: false,
      initial: () => 0,
      commands: {
        work(ctx) {
          executionOrder.push(ctx.id);
          // Sent here, so that it crosses the network while the node is processing the queued calls.
          if (executionOrder.length === 1) neighborCall = client.entity(worker, "neighbor").work();
          if (!executionOrder.includes("neighbor"))
            Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
          return finishHandler();
        },
      },
    });
    let neighborCall: Promise<unknown> | undefined;
    const { client } = await startCluster({ entities: [worker] });
    await runConcurrently(QUEUED_CALL_COUNT, () => client.entity(worker, "hot").work());
    await neighborCall;
    expect(executionOrder).toHaveLength(QUEUED_CALL_COUNT + 1);
    expect(executionOrder.indexOf("neighbor")).toBeLessThan(QUEUED_CALL_COUNT / 5);
  },
);

test("a node yields to I/O between the blocking first steps of workflow runs that start together", async () => {
  const RUN_COUNT = 40;
  const stepsPerIteration = { current: 0, peak: 0 };
  function blockForTimeSlice(): void {
    if (stepsPerIteration.current === 0) setImmediate(() => (stepsPerIteration.current = 0));
    stepsPerIteration.peak = Math.max(stepsPerIteration.peak, ++stepsPerIteration.current);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
  }
  const flow = defineWorkflow({ name: "flow", run: (ctx) => ctx.runStep("block", blockForTimeSlice) });
  const { client } = await startCluster({ entities: [flow] });
  await runConcurrently(RUN_COUNT, async (index) =>
    (await client.startWorkflow(flow, `${index}`)).getResult(),
  );
  // The scheduler's slices and this test's iterations have different boundaries.
  expect(stepsPerIteration.peak).toBeLessThanOrEqual(2);
});
