import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createSequence } from "../../support/sequence.ts";

test("a handler that hangs is logged, and blocks neither other entities, its own entity after the deadline, nor a drain", async () => {
  let startedCount = 0;
  const { promise: unblocked, resolve: unblock } = Promise.withResolvers<void>();
  const hangingEntity = defineEntity({
    name: "hangingEntity",
    initial: () => ({ count: 0 }),
    commands: {
      hang(ctx) {
        ctx.state.count = -1;
        startedCount++;
        return unblocked;
      },
      add: (ctx) => ++ctx.state.count,
    },
  });
  const cluster = await startFixedLatencyCluster({ entities: [hangingEntity] });
  const getEntity = (id: string) => cluster.client.entity(hangingEntity, id);
  const findLogEntries = (pattern: RegExp) =>
    cluster.logEntries.filter(({ message }) => pattern.test(message));
  async function hangPastDeadline(ids: string[]) {
    startedCount = 0;
    const calls = ids.map((id) => getEntity(id).hang(undefined, { timeoutMs: 2000 }));
    const outcomes = await cluster.runUntil(Promise.allSettled(calls));
    await cluster.advance(100);
    return outcomes;
  }

  expect(await hangPastDeadline(["alice"])).toMatchObject([
    { reason: { code: "timeout", message: expect.stringContaining('hang on hangingEntity "alice"') } },
  ]);
  expect(await cluster.runUntil(getEntity("alice").add())).toBe(1);
  expect(findLogEntries(/past its deadline/)).toMatchObject([
    { type: "hangingEntity", id: "alice", method: "hang" },
  ]);

  const ids = createSequence(100).map(String);
  await hangPastDeadline(ids);
  expect(await cluster.runUntil(Promise.all(ids.map((id) => getEntity(id).add())))).toEqual(ids.map(() => 1));
  expect(startedCount).toBe(100);
  expect(findLogEntries(/past its deadline/).length).toBeLessThanOrEqual(40);

  startedCount = 0;
  const pendingCall = getEntity("alice").hang();
  expect(await cluster.runUntil(getEntity("bob").add())).toBe(1);
  expect(startedCount).toBe(1);
  await cluster.replaceNode();
  await cluster.advance(1000);
  expect(findLogEntries(/before every shard/)).toEqual([]);
  expect(startedCount).toBe(2);
  unblock();
  await cluster.runUntil(pendingCall);
});
