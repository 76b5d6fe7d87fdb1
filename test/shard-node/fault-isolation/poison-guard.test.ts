import { expect, test } from "vitest";
import { getCrashRecordKey, writeCrashRecord } from "../../../cluster/crash-records.ts";
import { COOLDOWN_MS, type FaultCause } from "../../../cluster/quarantine.ts";
import type { EntityDefinition } from "../../../entity/definition.ts";
import { defineEntity, defineResource } from "../../../entity/index.ts";
import { AttemptLog } from "../../../shard-node/fault-isolation/attempt-log.ts";
import { ABSENT_CODE_RETENTION_MS } from "../../../shard-node/fault-isolation/quarantine-cache.ts";
import type { InterceptedHandler } from "../../../shard-node/handlers/handler-interceptor.ts";
import type { SimulatedServer } from "../../harness/simulated-cluster.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";

const hostResource = defineResource({ open: () => "" });

/** A call with the argument "crash" kills its node. With a cause, the node first stores a report, as a watchdog would. */
async function startSupervisedCluster(
  nodeCount = 3,
  { restartDelayMs = 500, hasDistinctVersions = false } = {},
) {
  const cluster = await startFixedLatencyCluster({ nodeCount: 0, hasPoisonGuard: true });
  const { store } = cluster.startProcess("watchdog").environment;
  const state = { deathCount: 0, codeVersion: "1", hostsById: new Map<string, string>() };

  function killNode(host: string): void {
    const server = cluster.servers.get(host);
    if (!server) return;
    state.deathCount++;
    cluster.killServer(server);
    cluster.runtime.setTimeout(restartDelayMs, () => startNode(host));
  }

  async function storeReport({ process, inspector }: SimulatedServer, id: string, cause: FaultCause) {
    const handlers = [{ type: "account", id, composite: false, method: "withdraw", deathCount: 0 }];
    const record = { node: process.host, codeVersion: "1", at: cluster.runtime.wallNow(), cause, handlers };
    await writeCrashRecord(store, getCrashRecordKey(inspector!.getIncarnationId()!, "report"), record);
  }

  /** Code version 2 has the fix, and version 3 has a migration that kills its node. */
  const createEntity = (codeVersion: string, nodeName: string): EntityDefinition =>
    defineEntity({
      name: "account",
      initial: () => ({ count: 0 }),
      ...(codeVersion === "3" && { version: 2, migrate: () => (killNode(nodeName), { count: 0 }) }),
      commands: {
        async withdraw(ctx, input?: FaultCause | number) {
          const host = ctx.use(hostResource);
          state.hostsById.set(ctx.id, host);
          if (typeof input === "number") await ctx.use(sleepResource)(input);
          if (typeof input !== "string" || codeVersion !== "1") return ++ctx.state.count;
          if (input !== "crash") await storeReport(cluster.servers.get(host)!, ctx.id, input);
          killNode(host);
          return new Promise<number>(() => {});
        },
        sendWithdrawals(ctx, inputs: (FaultCause | number)[]) {
          for (const [index, input] of inputs.entries())
            (ctx.send(createEntity(codeVersion, nodeName), `target-${index}`) as any).withdraw(input);
        },
        schedule: (ctx, input?: FaultCause | number) =>
          ctx.schedule("timer", { method: "withdraw", input, afterMs: 1000 }),
      },
    });

  function startNode(name: string) {
    const entities = [createEntity(state.codeVersion, name)];
    const codeVersion = hasDistinctVersions ? name : state.codeVersion;
    return cluster.startNode({ name, codeVersion, entities, resources: [[hostResource, name]] });
  }

  for (let number = 1; number <= nodeCount; number++)
    await cluster.runUntil(startNode(`node-${number}`).started);
  await cluster.advance(5000);
  const getAccount = (id: string) => cluster.client.entity<any>("account", id);
  /** Resolves to the reply or the error code. */
  const sendWithdrawal = (id: string, input?: FaultCause | number, timeoutMs = 60_000): Promise<unknown> =>
    getAccount(id)
      .withdraw(input, { timeoutMs })
      .catch((error: { code: string }) => error.code);
  const listEntries = async () => (await cluster.runAdminOperation("listQuarantine")).bans;
  /** Waits for the next run of the entity's handler, and returns its host. */
  async function waitForRun(id: string): Promise<string> {
    for (state.hostsById.delete(id); !state.hostsById.has(id);) await cluster.advance(10);
    return state.hostsById.get(id)!;
  }
  return {
    cluster,
    state,
    startNode,
    killNode,
    storeReport,
    getAccount,
    sendWithdrawal,
    listEntries,
    waitForRun,
  };
}

test.for([
  { cause: "blocked", deathCount: 1, until: "released" },
  { cause: "heap", deathCount: 2, until: "released" },
  { cause: "crash", deathCount: 3, until: "cooled" },
] as const)("cause $cause is quarantined after $deathCount deaths, among other calls", async (expected) => {
  const { cluster, state, sendWithdrawal, listEntries } = await startSupervisedCluster();
  const others = Promise.all(createArray(60, (index) => sendWithdrawal(`other-${index}`, 20)));
  await cluster.advance(10);
  expect(await cluster.runUntil(sendWithdrawal("alice", expected.cause))).toBe("quarantined");
  expect(new Set(await cluster.runUntil(others))).toEqual(new Set([1]));
  await cluster.advance(1000);
  expect(state.deathCount).toBe(expected.deathCount);
  expect(await listEntries()).toMatchObject([
    { id: "alice", scope: "entity", cause: expected.cause, until: expected.until },
  ]);
});

test("a single supervised node learns from the records of its predecessors", async () => {
  const { cluster, state, sendWithdrawal } = await startSupervisedCluster(1);
  expect(await cluster.runUntil(sendWithdrawal("alice", "crash"))).toBe("quarantined");
  expect(state.deathCount).toBe(3);
});

test("a migration that crashes nodes is quarantined", async () => {
  const { cluster, state, startNode, sendWithdrawal, listEntries } = await startSupervisedCluster(1);
  await cluster.runUntil(sendWithdrawal("alice"));
  state.codeVersion = "3";
  await cluster.stopNode();
  await cluster.runUntil(startNode("node-1").started);
  expect(await cluster.runUntil(sendWithdrawal("alice"))).toBe("unreadable");
  await cluster.advance(1000);
  expect(await listEntries()).toMatchObject([{ id: "alice", method: "(migrate)" }]);
  expect(state.deathCount).toBe(3);
});

test("a timer that crashes nodes gets 1 cooldown, and then stays quarantined", async () => {
  const { cluster, state, getAccount, listEntries } = await startSupervisedCluster();
  await cluster.runUntil(getAccount("alice").schedule("crash"));
  await cluster.advance(20_000);
  expect(await listEntries()).toMatchObject([{ id: "alice", until: "cooled" }]);
  await cluster.advance(2 * COOLDOWN_MS + 30_000);
  expect(await listEntries()).toMatchObject([{ id: "alice", until: "released" }]);
  expect(state.deathCount).toBeLessThanOrEqual(6);
});

test("a client that times out before each failover is stopped too", async () => {
  const { cluster, state, sendWithdrawal } = await startSupervisedCluster();
  while (
    state.deathCount < 10 &&
    (await cluster.runUntil(sendWithdrawal("alice", "crash", 300))) !== "quarantined"
  );
  expect(state.deathCount).toBeLessThanOrEqual(7);
});

test("a slow call whose node is killed twice in a row is not quarantined", async () => {
  const { cluster, killNode, sendWithdrawal, listEntries, waitForRun } = await startSupervisedCluster();
  const reply = sendWithdrawal("alice", 5000);
  killNode(await waitForRun("alice"));
  killNode(await waitForRun("alice"));
  expect(await cluster.runUntil(reply)).toBe(1);
  expect(await listEntries()).toEqual([]);
});

test("a slow call is not quarantined for the crashes that another entity causes", async () => {
  const { cluster, state, sendWithdrawal, listEntries } = await startSupervisedCluster(1);
  const otherEntityReply = sendWithdrawal("bob", 3000);
  await cluster.advance(100);
  expect(await cluster.runUntil(sendWithdrawal("alice", "crash"))).toBe("quarantined");
  expect(await cluster.runUntil(otherEntityReply)).toBe(1);
  expect(await listEntries()).toMatchObject([{ id: "alice" }]);
  expect(state.deathCount).toBeLessThanOrEqual(4);
});

test("a hung suspect, 500 resent calls and 1,000 due timers do not delay a failover", async () => {
  const { cluster, killNode, getAccount, sendWithdrawal, waitForRun } = await startSupervisedCluster(1);
  await cluster.runUntil(Promise.all(createArray(1000, (index) => getAccount(`timer-${index}`).schedule())));
  void sendWithdrawal("hung", 1e6);
  const replies = Promise.all(createArray(500, (index) => sendWithdrawal(`other-${index}`, 50)));
  killNode(await waitForRun("hung"));
  const killedAt = cluster.runtime.now();
  await cluster.runUntil(replies);
  // The replacement starts after 500 ms, and must then observe the dead node for a whole lease.
  expect(cluster.runtime.now() - killedAt).toBeLessThan(3300);
  await cluster.advance(1000);
  const records = cluster.records.readEntities<{ count: number }>("account");
  expect(
    records
      .values()
      .filter(({ state }) => state?.count === 1)
      .toArray(),
  ).toHaveLength(1500);
});

test("a report that is stored after its node's eviction quarantines the handler", async () => {
  const { cluster, storeReport, sendWithdrawal } = await startSupervisedCluster(2);
  const server = cluster.servers.get("node-1")!;
  server.process.pause();
  await cluster.advance(6000);
  await cluster.runUntil(storeReport(server, "alice", "blocked"));
  await cluster.advance(1100);
  expect(await cluster.runUntil(sendWithdrawal("alice"))).toBe("quarantined");
});

test("a node that returns after its eviction withdraws the quarantine", async () => {
  const { cluster, state, storeReport, sendWithdrawal, listEntries } = await startSupervisedCluster();
  await cluster.runUntil(sendWithdrawal("alice"));
  const server = cluster.servers.get(state.hostsById.get("alice")!)!;
  await cluster.runUntil(storeReport(server, "alice", "blocked"));
  const resume = server.process.pause();
  expect(await cluster.runUntil(sendWithdrawal("alice"))).toBe("quarantined");
  resume();
  await cluster.advance(2000);
  expect(await listEntries()).toEqual([]);
  expect(cluster.records.listKeys("crash/")).toEqual([]);
  expect(await cluster.runUntil(sendWithdrawal("alice"))).toBe(2);
});

test("the third entity widens the quarantine to the type until a cooldown ends", async () => {
  const { cluster, sendWithdrawal, listEntries } = await startSupervisedCluster();
  for (const [index, id] of ["alice", "bob", "carol"].entries()) {
    expect(await cluster.runUntil(sendWithdrawal("other"))).toBe(index + 1);
    expect(await cluster.runUntil(sendWithdrawal(id, "exit"))).toBe("quarantined");
    await cluster.advance(3000);
  }
  expect(await cluster.runUntil(sendWithdrawal("other"))).toBe("quarantined");
  await cluster.advance(COOLDOWN_MS);
  expect(await cluster.runUntil(sendWithdrawal("other"))).toBe(4);
  expect(await listEntries()).toMatchObject(createArray(3, () => ({ scope: "entity", until: "released" })));
});

test("in a rolling upgrade an entry is removed some minutes after the last node with the old code has left", async () => {
  const { cluster, state, startNode, sendWithdrawal, listEntries } = await startSupervisedCluster();
  expect(await cluster.runUntil(sendWithdrawal("alice", "exit"))).toBe("quarantined");
  state.codeVersion = "2";
  for (const name of ["node-1", "node-2", "node-3"]) {
    await cluster.advance(5000);
    expect(await listEntries()).toHaveLength(1);
    await cluster.stopNode(name);
    await cluster.runUntil(startNode(name).started);
  }
  expect(await cluster.runUntil(sendWithdrawal("alice", "exit"))).toBe(1);
  await cluster.advance(ABSENT_CODE_RETENTION_MS - 10_000);
  expect(await listEntries()).toHaveLength(1);
  await cluster.advance(15_000);
  expect(await listEntries()).toEqual([]);
  expect(state.deathCount).toBe(1);
});

test("the wait behind other suspects does not count against the timeout of a send", async () => {
  const { cluster, killNode, getAccount, waitForRun } = await startSupervisedCluster(1);
  await cluster.runUntil(getAccount("source").sendWithdrawals(createArray(20, () => 29_500)));
  killNode(await waitForRun("target-19"));
  killNode(await waitForRun("target-19"));
  await cluster.advance(45_000);
  expect(await cluster.listDeadLetters()).toEqual([]);
  const records = [...cluster.records.readEntities<{ count: number }>("account").values()];
  expect(records.filter(({ state }) => state?.count === 1)).toHaveLength(20);
});

test("the wait behind other suspects does not cost a timer an attempt", async () => {
  const { cluster, killNode, getAccount, waitForRun } = await startSupervisedCluster(1);
  await cluster.runUntil(
    Promise.all(createArray(20, (index) => getAccount(`timer-${index}`).schedule(29_500))),
  );
  for (let index = 0; index < 2; index++) {
    const host = await waitForRun("timer-19");
    await cluster.advance(100);
    killNode(host);
  }
  await cluster.advance(45_000);
  const records = [...cluster.records.readEntities<{ count: number }>("account").values()];
  expect(records.filter(({ state }) => state?.count === 1)).toHaveLength(20);
});

test("a timer that crashes nodes with 3 code versions causes a bounded number of deaths", async () => {
  const options = { restartDelayMs: 5000, hasDistinctVersions: true };
  const { cluster, state, getAccount, listEntries } = await startSupervisedCluster(3, options);
  await cluster.runUntil(getAccount("alice").schedule("crash"));
  await cluster.advance(60_000);
  expect(state.deathCount).toBeLessThanOrEqual(5);
  await cluster.advance(3 * COOLDOWN_MS);
  const { deathCount } = state;
  expect(deathCount).toBeLessThanOrEqual(10);
  expect(await listEntries()).toContainEqual(expect.objectContaining({ id: "alice", until: "released" }));
  await cluster.advance(COOLDOWN_MS);
  expect(state.deathCount).toBe(deathCount);
});

test.for(["timer", "send"])(
  "a death does not count against a %s that is created after it",
  async (origin) => {
    const { cluster, killNode, getAccount, sendWithdrawal, listEntries, waitForRun } =
      await startSupervisedCluster(1);
    await cluster.runUntil(sendWithdrawal("target-0"));
    killNode("node-1");
    await cluster.advance(10_000);
    await cluster.runUntil(
      origin === "timer"
        ? getAccount("target-0").schedule(3000)
        : getAccount("source").sendWithdrawals([3000]),
    );
    killNode(await waitForRun("target-0"));
    killNode(await waitForRun("target-0"));
    await cluster.advance(10_000);
    expect(await listEntries()).toEqual([]);
    expect(await cluster.runUntil(sendWithdrawal("target-0"))).toBe(3);
  },
);

test("a timer that exhausts the heap after an unrelated death is quarantined at its second report", async () => {
  const { cluster, state, killNode, getAccount, sendWithdrawal, listEntries, waitForRun } =
    await startSupervisedCluster();
  void sendWithdrawal("alice");
  killNode(await waitForRun("alice"));
  await cluster.advance(10_000);
  state.deathCount = 0;
  await cluster.runUntil(getAccount("alice").schedule("heap"));
  await cluster.advance(20_000);
  expect(await listEntries()).toMatchObject([{ id: "alice", cause: "heap", until: "released" }]);
  expect(state.deathCount).toBe(2);
});

test.for([1, 3])(
  "a send that crashes nodes is quarantined after 3 deaths, with nodeCount %i",
  async (nodeCount) => {
    const { cluster, state, getAccount, listEntries } = await startSupervisedCluster(nodeCount);
    await cluster.runUntil(getAccount("source").sendWithdrawals(["crash"]));
    await cluster.advance(30_000);
    expect(await listEntries()).toMatchObject([{ id: "target-0", cause: "crash" }]);
    expect(state.deathCount).toBe(3);
  },
);

test("the attempts that a gracefully stopped node leaves in the store are discarded", async () => {
  const { cluster, listEntries } = await startSupervisedCluster(2);
  const { store } = cluster.startProcess("writer").environment;
  const key = getCrashRecordKey(cluster.servers.get("node-1")!.inspector!.getIncarnationId()!, "attempts");
  const handlers = [{ type: "account", id: "alice", composite: false, method: "(onEvent)", deathCount: 2 }];
  const record = { node: "node-1", codeVersion: "1", at: cluster.runtime.wallNow(), handlers };
  await cluster.runUntil(writeCrashRecord(store, key, { ...record, cause: "crash" }));
  await cluster.stopNode("node-1");
  await cluster.advance(3000);
  expect(await listEntries()).toEqual([]);
  expect(cluster.records.listKeys("crash/")).toEqual([]);
});

test("a failed removal of the stored attempts is retried until it succeeds", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 0 });
  const attemptCounts: number[] = [];
  const attemptLog = new AttemptLog(cluster.runtime, {
    storeAttempts: async (attempts) => attemptCounts.push(attempts.length) !== 2,
    onSurvived() {},
  });
  const run = { entity: {}, method: { name: "withdraw" }, hasEnded: true } as InterceptedHandler;
  void attemptLog.admitRun("key", run, 1);
  await cluster.advance(5000);
  expect(attemptCounts).toEqual([1, 0, 0]);
});
