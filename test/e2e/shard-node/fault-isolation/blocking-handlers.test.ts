import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, type TestContext, test } from "vitest";
import { runCli } from "../../../support/cli.ts";
import { isNatsAvailable, startNats } from "../../../support/nats.ts";
import { captureRejection, trackSettlement } from "../../../support/outcomes.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { startFaultyCluster } from "./faulty-cluster.ts";

const BLOCKED_PATTERN = /has blocked it for/;

const createIds = (count: number) => Array.from({ length: count }, (_, index) => `id-${index}`);

async function startTwoNodes(context: TestContext, flags: string[], storeUrl?: string) {
  const faultyCluster = await startFaultyCluster(context, storeUrl);
  const { cluster, startNode } = faultyCluster;
  const nodes = await Promise.all(["node-1", "node-2"].map((name) => startNode({ flags, name })));
  await waitUntil(async () => (await cluster.getStatus()).nodes.every((node) => node.shards === 128));
  const { node: ownerName } = await cluster.runAdminOperation("locate", { type: "faulty", id: "alice" });
  const [owner, otherNode] = nodes[0].name === ownerName ? nodes : nodes.toReversed();
  return { ...faultyCluster, owner, otherNode };
}

/** Blocks 1 of 2 nodes permanently while it has writes in flight, and checks that the other keeps serving. */
async function blockOneOfTwoNodes(context: TestContext, storeUrl?: string) {
  const { expect } = context;
  const faultyCluster = await startTwoNodes(context, ["--block-timeout-ms", "2000"], storeUrl);
  const { getEntity, owner, otherNode, directory } = faultyCluster;

  let isWriting = true;
  let pauseAfterMs = Infinity;
  const writers = createIds(20).map(async (id) => {
    for (let count = 1; isWriting; count++) {
      expect(await getEntity(id).increment()).toBe(count);
      if (performance.now() > pauseAfterMs) await sleep(100);
    }
  });
  await getEntity("alice").increment();
  const blockingCallError = captureRejection(getEntity("alice").block(join(directory, "absent")));
  // The writers must saturate the node only until it blocks.
  pauseAfterMs = performance.now() + 200;
  expect(await owner.waitForExit()).toBe("SIGKILL");
  isWriting = false;
  const [error] = await Promise.all([blockingCallError, ...writers]);

  expect(owner.findLogRecords(/^killing the process: block on faulty "alice" has blocked it/)).toMatchObject([
    { type: "faulty", id: "alice", method: "block", stack: expect.stringContaining("faulty-entities.js") },
  ]);
  expect(error).toMatchObject({ code: "quarantined", applied: "unknown" });
  await expect(getEntity("alice").block(directory)).rejects.toMatchObject({
    code: "quarantined",
    applied: "no",
    message: expect.stringContaining(
      `block on faulty "alice" is quarantined, because it blocked node ${owner.name}`,
    ),
  });
  for (const id of createIds(10)) await getEntity(id).block(directory);
  expect(await getEntity("alice").increment()).toBe(2);
  expect(otherNode.isRunning).toBe(true);
  return faultyCluster;
}

describe.concurrent("a handler that blocks the event loop", () => {
  test("is quarantined on its own entity, through restarts, until an operator releases it", async (context) => {
    const { expect } = context;
    const { cluster, owner, otherNode, getEntity, listQuarantine, directory } =
      await blockOneOfTwoNodes(context);
    const runQuarantineCommand = async (...args: string[]) => {
      const { code, stdout } = await runCli(["quarantine", ...args, "--router", cluster.routers[0].address]);
      expect(code).toBe(0);
      return stdout;
    };
    await owner.start();
    expect(await otherNode.stop()).toBe(0);
    await expect(getEntity("alice").block(directory)).rejects.toMatchObject({ code: "quarantined" });
    expect(await runQuarantineCommand()).toMatch(/faulty "alice" +block +this entity +released .* blocked/);

    expect(await runQuarantineCommand("release", "faulty", "block")).toBe("released block on every faulty\n");
    expect(await listQuarantine()).toEqual([]);
    await waitUntil(() =>
      getEntity("alice")
        .block(directory)
        .then(() => true),
    );
  });

  test("in a task is quarantined on its entity, and the task runs after the release", async (context) => {
    const faultyCluster = await startTwoNodes(context, ["--block-timeout-ms", "2000"]);
    const { cluster, owner, getEntity, listQuarantine, directory } = faultyCluster;
    const releasePath = join(directory, "release");
    await getEntity("alice").blockInTask(releasePath);
    context.expect(await owner.waitForExit()).toBe("SIGKILL");
    await waitUntil(async () => (await listQuarantine()).length > 0);
    context
      .expect(await listQuarantine())
      .toMatchObject([{ id: "alice", method: "task:block", cause: "blocked" }]);
    context.expect(await getEntity("alice").increment()).toBe(1);

    writeFileSync(releasePath, "");
    await runCli(["quarantine", "release", "faulty", "task:block", "--router", cluster.routers[0].address]);
    await waitUntil(
      async () =>
        (await cluster.runAdminOperation("inspect", { type: "faulty", id: "alice" })).state.count === 2,
    );
  });

  test.skipIf(!isNatsAvailable)("stops only 1 node on NATS", async (context) => {
    const nats = await startNats();
    context.onTestFinished(() => nats.stop());
    await blockOneOfTwoNodes(context, nats.url);
  });

  test("for seconds, or is throttled, runs once and costs no eviction", async (context) => {
    const { expect } = context;
    const { cluster, getEntity, owner, listQuarantine } = await startTwoNodes(context, []);
    const listIncarnations = async () => (await cluster.getStatus()).nodes.map((node) => node.incarnation);
    const incarnations = await listIncarnations();
    const alice = getEntity("alice");
    // A query is not deduplicated, so it would run again if the router dropped the silent connection.
    const runCounts = await Promise.all([alice.countBlockingRuns(3500), alice.countBlockingRuns(2200)]);
    expect(runCounts).toEqual([1, 2]);
    await owner.waitForLogRecord(/a slow handler/, { id: "alice", method: "countBlockingRuns" });

    const calls = trackSettlement(Promise.all([alice.useCpu(100), alice.useCpu(100)]));
    while (!calls.isSettled) {
      owner.suspend();
      await sleep(90);
      owner.resume();
      await sleep(10);
    }
    expect(await calls).toEqual([1, 2]);
    expect(await listIncarnations()).toEqual(incarnations);
    expect(await listQuarantine()).toEqual([]);
  });

  test("is identified wherever it runs, and does not kill a process that has killOnBlock off", async (context) => {
    const { expect } = context;
    const { getEntity, startHostProgram, listQuarantine, directory } = await startFaultyCluster(context);
    const host = await startHostProgram(["--block-timeout-ms", "500"]);
    const callCountsByMethod = { spin: 1, spinAfterAwait: 1, blockInTimer: 1, spinInMicrotasks: 5 };
    for (const [method, callCount] of Object.entries(callCountsByMethod)) {
      const releasePath = join(directory, method);
      const ids = createIds(callCount);
      const calls = Promise.all(ids.map((id) => getEntity(id)[method](releasePath)));
      const logRecord = await host.waitForLogRecord(BLOCKED_PATTERN, { type: "faulty", method });
      expect(ids).toContain(logRecord.id);
      writeFileSync(releasePath, "");
      await calls;
    }
    expect(await getEntity("alice").increment()).toBe(1);
    expect(await listQuarantine()).toEqual([]);
  });

  test("is not reported for a suspended process, a series of short handlers, or the host program", async (context) => {
    const { expect } = context;
    const { getEntity, startHostProgram } = await startFaultyCluster(context);
    const host = await startHostProgram(["--block-timeout-ms", "1000"]);
    await Promise.all(createIds(40).map((id) => getEntity(id).blockBriefly(30)));

    host.sendSignal("SIGUSR2");
    await host.waitForLogRecord(/the host program stopped blocking/);

    // The handler is running when the process is suspended, and for 100 ms after it resumes.
    const call = trackSettlement(getEntity("alice").suspendProcess());
    await host.waitForLogRecord(/suspending the process/);
    await sleep(1500);
    // SIGCONT is repeated, because it has no effect if it arrives before SIGSTOP.
    await waitUntil(() => {
      host.resume();
      return call.isSettled;
    });
    await call;

    expect(await getEntity("alice").increment()).toBe(1);
    expect(host.findLogRecords(BLOCKED_PATTERN)).toEqual([]);
  });
});
