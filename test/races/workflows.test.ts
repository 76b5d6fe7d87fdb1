import { expect, vi } from "vitest";
import { defineEntity, defineWorkflow, type Middleware } from "../../entity/index.ts";
import { getWorkflowType } from "../../rpc/workflow-protocol.ts";
import { Journal } from "../../shard-node/workflows/journal.ts";
import { PENDING_WORK_INDEX_PREFIX } from "../../store/records/keys.ts";
import { sleepResource } from "../harness/simulated/sleep-resource.ts";
import { captureOutcome, LEASE_MS, type RaceScenario, testRace } from "./race-scenario.ts";

const RUN_TYPE = getWorkflowType("flow");
const RUN_WRITE = { host: "a", kind: "put", keyPrefix: `entity/${RUN_TYPE}/` } as const;
const MIDDLEWARE_DELAY_MS = 300;
const HOUR_MS = 3_600_000;

/** The attempts of the current scenario's steps. */
const attempts: string[] = [];

const counter = defineEntity({
  name: "counter",
  initial: () => 0,
  commands: { increment: (ctx) => ++ctx.state },
});

const flow = defineWorkflow({
  name: "flow",
  async run(ctx, firstStepMs: number) {
    const first = await ctx.runStep("first", async ({ use, signal }) => {
      const attemptCount = attempts.push("first");
      await use(sleepResource)(firstStepMs);
      signal.throwIfAborted();
      return attemptCount;
    });
    await ctx.runStep("second", () => attempts.push(`second after ${first}`));
    if (ctx.id === "signalled") await ctx.waitForSignal("go");
    if (ctx.id === "cancelled") {
      ctx.addCompensation("undo", async () => {
        await ctx.waitForSignal("go", { timeoutMs: HOUR_MS });
        await ctx.callEntity("count", counter, "c").increment();
      });
      await ctx.sleep("until cancelled", HOUR_MS);
    }
    return ctx.callEntity("count", counter, "c").increment();
  },
});

/** It holds a copy of the state across an await. */
const slowMiddleware: Middleware = async (ctx, _, next) => {
  if (ctx.metadata.isSlow && ctx.state) await ctx.use(sleepResource)(MIDDLEWARE_DELAY_MS);
  return next();
};

function testRun(
  title: string,
  script: (scenario: RaceScenario) => Promise<void>,
  nodeNames?: string[],
): void {
  const options = {
    otherEntities: [counter, flow],
    middleware: [slowMiddleware],
    ...(nodeNames && { nodeNames }),
  };
  testRace(title, (scenario) => ((attempts.length = 0), script(scenario)), options);
}

const startRun = ({ cluster }: RaceScenario, firstStepMs: number, id = "x") =>
  cluster.client.startWorkflow(flow, id, firstStepMs);

/** It makes no call, since that would activate the run. */
async function expectCompletion(
  { simulator, cluster }: RaceScenario,
  timeoutMs: number,
  id = "x",
  expectedStatus = "completed",
): Promise<void> {
  const readStatus = () => cluster.records.readEntities<{ status: string }>(RUN_TYPE).get(id)?.state?.status;
  await simulator.waitWhile(
    () => readStatus() !== expectedStatus && `the run is ${readStatus()}`,
    timeoutMs,
    50,
  );
  expect(cluster.records.readEntities<number>("counter").get("c")?.state).toBe(1);
}

testRun("an owner crashes before a step's result is committed", async (scenario) => {
  await startRun(scenario, 50);
  await scenario.store.captureNextRequest(RUN_WRITE);
  await scenario.sleep(100);
  scenario.crashNode("a");
  await expectCompletion(scenario, 5000);
  expect(attempts).toEqual(["first", "first", "second after 2"]);
});

testRun("a step's result commits after the next owner has read the run", async (scenario) => {
  await startRun(scenario, 50);
  const lateWrite = await scenario.store.captureNextRequest(RUN_WRITE);
  scenario.crashNode("a");
  const read = await scenario.store.captureNextRequest({ ...RUN_WRITE, host: "b", kind: "get" });
  read.execute();
  lateWrite.execute();
  read.respond();
  await expectCompletion(scenario, 5000);
  expect(attempts).toEqual(["first", "second after 1"]);
});

testRun("an evicted owner learns that a step's result has committed", async (scenario) => {
  await startRun(scenario, 50);
  const write = await scenario.store.captureNextRequest(RUN_WRITE);
  write.execute();
  await scenario.evictNodeA();
  await expectCompletion(scenario, 5000);
  write.respond();
  await scenario.sleep(100);
  expect(attempts).toEqual(["first", "second after 1"]);
});

testRun("an owner crashes after a heartbeat of a long step", async (scenario) => {
  await startRun(scenario, 10_000);
  await scenario.sleep(9000);
  scenario.crashNode("a");
  await expectCompletion(scenario, 10_000 + 3 * LEASE_MS);
});

testRun("an owner crashes before it has read a signal", async (scenario) => {
  const handle = await startRun(scenario, 1, "signalled");
  await scenario.sleep(10_000);
  void captureOutcome(handle.sendSignal("go", undefined, { timeoutMs: 100 }));
  (await scenario.store.captureNextRequest(RUN_WRITE)).execute();
  scenario.crashNode("a");
  await expectCompletion(scenario, 5000, "signalled");
});

testRun(
  "a signal arrives while a run reads a duplicate cancellation, and its owner crashes",
  async (scenario) => {
    const handle = await startRun(scenario, 1, "cancelled");
    await scenario.sleep(1000);
    await handle.cancel();
    await scenario.sleep(1000);
    // The read of the requests ends late, as if it needed a page.
    const signalCommitted = Promise.withResolvers<void>();
    using readRequests = vi.spyOn(Journal.prototype, "readRequests");
    readRequests.mockImplementationOnce(function (this: Journal) {
      const read = this.readRequests();
      return signalCommitted.promise.then(() => read);
    });
    await handle.cancel();
    await handle.sendSignal("go", undefined);
    // The write that consumes the signal first reads the index entry, and stops there.
    const indexRead = scenario.store.captureNextRequest({
      host: "a",
      kind: "get",
      keyPrefix: PENDING_WORK_INDEX_PREFIX,
    });
    signalCommitted.resolve();
    await indexRead;
    await scenario.sleep(100);
    scenario.crashNode("a");
    await expectCompletion(scenario, 5000, "cancelled", "cancelled");
  },
);

testRun("a run's owner crashes before it has recorded the reply to a call", async (scenario) => {
  await startRun(scenario, 1);
  (await scenario.store.captureNextRequest({ ...RUN_WRITE, keyPrefix: "entity/counter/" })).execute();
  scenario.crashNode("a");
  await expectCompletion(scenario, 5000);
});

testRun("a step ends while a slow command holds a copy of the run's state", async (scenario) => {
  const handle = await startRun(scenario, MIDDLEWARE_DELAY_MS / 3);
  await handle.sendSignal("unused", undefined, { metadata: { isSlow: "yes" } });
  await expectCompletion(scenario, 1000);
  expect(await handle.getStatus()).toMatchObject({ stepCount: 3 });
});

testRun("a node drains during a step of 15 s", async (scenario) => {
  await startRun(scenario, 15_000);
  await scenario.sleep(100);
  const stopped = scenario.getNode("a").stop();
  await scenario.waitUntilOwner("b");
  await stopped;
  await expectCompletion(scenario, 1000);
  expect(attempts).toEqual(["first", "second after 1"]);
});

testRun(
  "the last node stops during a step of 15 s",
  async (scenario) => {
    await startRun(scenario, 15_000);
    await scenario.sleep(100);
    await scenario.getNode("a").stop();
    await scenario.startNode("b");
    await expectCompletion(scenario, 5000);
    expect(attempts).toEqual(["first", "second after 1"]);
  },
  ["a"],
);

testRun("the node that still runs a step crashes after the run has moved", async (scenario) => {
  await startRun(scenario, 2000);
  await scenario.moveShard("b");
  scenario.crashNode("a");
  await expectCompletion(scenario, 2000 + 3 * LEASE_MS);
  expect(attempts).toEqual(["first", "first", "second after 2"]);
});
