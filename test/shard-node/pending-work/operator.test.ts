import { expect, test } from "vitest";
import { defineEntity, type DomainEvent } from "../../../entity/index.ts";
import { reporter } from "../../fixtures/reporter.ts";
import { type FastForwardCluster, startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { DAY_MS, MINUTE_MS } from "../../support/durations.ts";

const getReportRows = (cluster: FastForwardCluster) =>
  cluster.listServers("node").flatMap(({ inspector }) => inspector!.getPendingWorkRows());

const listRows = async (cluster: FastForwardCluster, input = {}): Promise<any[]> =>
  (await cluster.runAdminOperation("listPendingWork", input)).rows;

/** `receiveName` is the method that timers, sends and replies name. The sender's code may lag behind the target's. */
function defineRelease(receiveName: string, sentName = receiveName): any[] {
  const defineMailbox = (name: string): any =>
    defineEntity({
      name: "mailbox",
      id: ["owner"],
      idleMs: 1000,
      initial: () => [] as unknown[],
      commands: {
        [name]: (ctx: any, item: unknown) => (ctx.state.push(item), `reply to ${String(item)}`),
        schedule: (ctx: any, afterMs: number) => ctx.schedule("t", { afterMs, method: name, input: "timer" }),
        send(ctx: any, items: string[]) {
          for (const item of items)
            ctx.send(defineMailbox(sentName), { owner: "target" })[sentName](item, { replyTo: name });
        },
      },
      queries: { listItems: (ctx: any) => ctx.state },
    } as any);
  return [defineMailbox(receiveName)];
}

test("the timers of a renamed method are listed and redirected, whether they are due or not", async () => {
  const cluster = await startFastForwardCluster({ entities: defineRelease("remind") });
  const getMailbox = (owner: string) => cluster.client.entity<any>("mailbox", { owner });
  const redirectMethod = (from: string, to: string) =>
    cluster.runAdminOperation("redirectPendingWork", { type: "mailbox", from, to });
  await getMailbox("due").schedule(MINUTE_MS);
  await getMailbox("distant").schedule(DAY_MS);
  expect([await listRows(cluster), getReportRows(cluster)]).toEqual([[], []]);
  await expect(redirectMethod("remind", "send")).rejects.toThrow('still has the command "remind"');

  await cluster.replaceNode({ entities: defineRelease("notify") });
  await cluster.advance(3 * MINUTE_MS);
  const expectedRow = { type: "mailbox", method: "remind", kind: "timer", isMethodMissing: true };
  const rows = await listRows(cluster);
  expect(rows).toMatchObject([
    { ...expectedRow, count: 2, examples: [{ id: { owner: "due" } }, { id: { owner: "distant" } }] },
  ]);
  expect(getReportRows(cluster)).toMatchObject([
    { ...expectedRow, count: 1, oldestAgeMs: rows[0].oldestAgeMs },
  ]);
  await expect(redirectMethod("remind", "listItems")).rejects.toThrow('has no command "listItems"');

  expect(await redirectMethod("remind", "notify")).toEqual({ count: 2, entityCount: 2, failures: [] });
  expect(await redirectMethod("remind", "notify")).toMatchObject({ count: 0 });
  await cluster.advance(MINUTE_MS);
  expect([await listRows(cluster), getReportRows(cluster)]).toEqual([[], []]);
  expect([await getMailbox("due").listItems(), await getMailbox("distant").listItems()]).toEqual([
    ["timer"],
    [],
  ]);
  await cluster.advance(DAY_MS);
  expect(await getMailbox("distant").listItems()).toEqual(["timer"]);
  expect([...cluster.records.readEntities("mailbox").keys()]).toHaveLength(2);
});

test("redirected sends keep their order, and their replies reach the redirected replyTo", async () => {
  const cluster = await startFastForwardCluster({ entities: defineRelease("confirm", "deliver") });
  const getMailbox = (owner: string) => cluster.client.entity<any>("mailbox", { owner });
  const redirectMethod = (from: string) =>
    cluster.runAdminOperation("redirectPendingWork", { type: "mailbox", from, to: "receive" });
  await getMailbox("sender").send(["a", "b", "c"]);
  await cluster.replaceNode({ entities: defineRelease("receive") });
  await getMailbox("sender").send(["d"]);
  await cluster.advance(MINUTE_MS);
  expect(await listRows(cluster)).toMatchObject(
    [
      { kind: "send", method: "deliver", count: 3, isMethodMissing: true },
      { kind: "send", method: "receive", count: 1, isMethodMissing: false },
      { kind: "replyTo", method: "confirm", count: 3, isMethodMissing: true },
    ].sort((left, right) => Number(left.method === "receive") - Number(right.method === "receive")),
  );
  expect(getReportRows(cluster)[0]).toMatchObject({ kind: "send", method: "deliver", isMethodMissing: true });
  const dropSend = { type: "mailbox", id: { owner: "sender" }, action: "drop", sequence: 1 };
  await expect(cluster.runAdminOperation("resolvePendingItem", dropSend)).rejects.toThrow("may have applied");

  await redirectMethod("confirm");
  await redirectMethod("deliver");
  await cluster.advance(1000);
  expect(await getMailbox("target").listItems()).toEqual(["a", "b", "c", "d"]);
  expect(await getMailbox("sender").listItems()).toEqual(
    ["a", "b", "c", "d"].map((item) => `reply to ${item}`),
  );
});

test("a refused event is listed, and later events wait until an operator skips or drops it", async () => {
  const refusedEvents = new Set<unknown>([2, 4]);
  const attempts: DomainEvent[] = [];
  const published: unknown[] = [];
  const onEvent = (envelope: DomainEvent) => {
    attempts.push(envelope);
    if (refusedEvents.has(envelope.event)) throw new Error(`schema violation in ${String(envelope.event)}`);
    published.push(envelope.event);
  };
  const cluster = await startFastForwardCluster({ entities: [reporter], onEvent });
  const entity = { type: "reporter", id: "a" };
  const resolveItem = (action: string, sequence: unknown) =>
    cluster.runAdminOperation("resolvePendingItem", { ...entity, action, sequence });
  await cluster.client.entity(reporter, "a").report([1, 2, 3, 4, 5]);
  await cluster.advance(10 * MINUTE_MS);
  const expectedRow = { type: "reporter", kind: "event", count: 4, lastError: "schema violation in 2" };
  expect(await listRows(cluster)).toMatchObject([{ ...expectedRow, examples: [{ ...entity, sequence: 2 }] }]);
  expect([getReportRows(cluster), published]).toMatchObject([[expectedRow], [1]]);
  await expect(resolveItem("replay", 2)).rejects.toThrow('action must be "skip" or "drop"');
  await expect(resolveItem("drop", undefined)).rejects.toThrow("sequence must be an integer");

  await resolveItem("skip", 2);
  await expect(resolveItem("skip", 2)).rejects.toThrow("has no pending event, task or timer 2");
  await resolveItem("drop", 4);
  await cluster.advance(100);
  expect(published).toEqual([1, 3, 5]);

  // The next owner never activates the entity, and still reports its dead letter.
  await cluster.advance(DAY_MS);
  await cluster.replaceNode();
  await cluster.advance(MINUTE_MS);
  expect(getReportRows(cluster)).toMatchObject([{ kind: "event", count: 0, deadLetterCount: 1 }]);
  expect(await cluster.listDeadLetters()).toMatchObject([
    { kind: "event", input: 2, error: "skipped by an operator: schema violation in 2" },
  ]);
  refusedEvents.clear();
  await cluster.runAdminOperation("resolveDeadLetters", { ...entity, action: "replay" });
  await cluster.advance(MINUTE_MS);
  expect([published, getReportRows(cluster)]).toEqual([[1, 3, 5, 2], []]);
  expect(new Set(attempts.filter(({ event }) => event === 2).map(({ id }) => id)).size).toBe(1);
});

test("the timers of a type that no node hosts are reported", async () => {
  const cluster = await startFastForwardCluster({ entities: defineRelease("remind") });
  await cluster.client.entity<any>("mailbox", { owner: "a" }).schedule(MINUTE_MS);
  await cluster.replaceNode({ entities: [reporter] });
  await cluster.advance(3 * MINUTE_MS);
  expect(getReportRows(cluster)).toMatchObject([
    { type: "mailbox", method: "", count: 1, isMethodMissing: true },
  ]);
  expect(await listRows(cluster)).toMatchObject([
    { type: "mailbox", method: "remind", isMethodMissing: null },
  ]);
});

test("skipping a repeating timer skips 1 tick, and dropping it ends it", async () => {
  const ticker = defineEntity({
    name: "ticker",
    initial: () => ({ tickCount: 0 }),
    commands: {
      start: (ctx) => ctx.schedule("tick", { method: "tick", everyMs: MINUTE_MS, jitterMs: 0 }),
      tick: (ctx) => ++ctx.state.tickCount,
    },
    queries: { getTickCount: (ctx) => ctx.state.tickCount },
  });
  const cluster = await startFastForwardCluster({ entities: [ticker] });
  const entity = cluster.client.entity(ticker, "t");
  const resolveTimer = (action: string) =>
    cluster.runAdminOperation("resolvePendingItem", { type: "ticker", id: "t", action, sequence: 1 });
  await entity.start();
  await resolveTimer("skip");
  await cluster.advance(3.5 * MINUTE_MS);
  expect(await entity.getTickCount()).toBe(2);
  await resolveTimer("drop");
  await cluster.advance(3 * MINUTE_MS);
  expect(await entity.getTickCount()).toBe(2);
});
