import { expect, test } from "vitest";
import { z } from "zod";
import { defineEntity } from "../../../entity/index.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { createRange } from "../../support/create-array.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../support/durations.ts";
import { captureRejection } from "../../support/outcomes.ts";

type SendBatch = {
  to: string;
  items: unknown[];
  method?: string;
  options?: unknown;
  finalAction?: "throw" | "delete";
};

const inbox = defineEntity({
  name: "inbox",
  initial: () => ({ items: [] as unknown[], acceptsPoison: false }),
  commands: {
    addItem(ctx, item: unknown) {
      if (item === "poison" && !ctx.state.acceptsPoison)
        throw Object.assign(new Error("poison message"), { detail: 2 });
      return ctx.state.items.push(item);
    },
    addNumber: { input: z.number(), run() {} },
    hang: () => new Promise(() => {}),
    createString: (_ctx, length: number) => "x".repeat(length),
    acceptPoison: (ctx) => void (ctx.state.acceptsPoison = true),
  },
  queries: { items: (ctx) => ctx.state.items },
});

const senderSpec = {
  initial: () => ({ results: [] }),
  commands: {
    sendItems(ctx: any, { to, items, method = "addItem", options, finalAction }: SendBatch) {
      for (const item of items) ctx.send(inbox, to)[method](item, options);
      if (finalAction === "throw") throw new Error("injected failure");
      if (finalAction === "delete") ctx.delete();
    },
    recordResult: (ctx: any, result: unknown) => void ctx.state.results.push([ctx.exists, result]),
    rejectResult() {
      throw new Error("injected failure");
    },
  },
  queries: { results: (ctx: any) => ctx.state.results, exists: (ctx: any) => ctx.exists },
};
const sender = defineEntity({ name: "sender", ...senderSpec });
const senderWithHook = defineEntity({
  name: "senderWithHook",
  ...senderSpec,
  onSendFailed: senderSpec.commands.recordResult,
});
const entities = [inbox, sender, senderWithHook];
/** A release whose inbox has no methods, so every send to it is retried. */
const releaseWithoutMethods = [defineEntity({ name: "inbox", initial: () => ({}) }), sender, senderWithHook];

async function setUpCluster(hostedEntities: any[] = entities) {
  const cluster = await startFastForwardCluster({ entities: hostedEntities });
  const { client } = cluster;
  const getItems = (id = "x") => client.entity(inbox, id).items();
  return {
    cluster,
    getItems,
    plainSender: client.entity(sender, "a"),
    hookSender: client.entity(senderWithHook, "h"),
  };
}

test("sends run once and in order while their senders and targets move", async () => {
  const { cluster, getItems } = await setUpCluster();
  const ids = ["a", "b"];
  for (const round of [0, 1, 2]) {
    const calls = ids.flatMap((from) =>
      ids.map((to) =>
        cluster.client
          .entity(sender, from)
          .sendItems({ to, items: createRange(300).map((index) => `${from}${300 * round + index}`) }),
      ),
    );
    await cluster.runUntil(Promise.all(calls));
    await (round === 0 ? cluster.addNode() : cluster.replaceNode());
  }
  await cluster.advance(MINUTE_MS);
  for (const to of ids) {
    const receivedItems = (await getItems(to)) as string[];
    for (const from of ids)
      expect(receivedItems.filter((item) => item[0] === from)).toEqual(
        createRange(900).map((index) => from + index),
      );
  }
  expect(cluster.records.listPendingWorkIndex()).toEqual([]);
});

test("a command that throws sends nothing, and a repeated idempotency key sends once", async () => {
  const { cluster, plainSender, getItems } = await setUpCluster();
  await captureRejection(plainSender.sendItems({ to: "x", items: [1], finalAction: "throw" }));
  for (const _ of [1, 2]) await plainSender.sendItems({ to: "x", items: [2] }, { idempotencyKey: "k" });
  await cluster.runtime.settle();
  expect(await getItems()).toEqual([2]);
});

test("replyTo receives each result, and onSendFailed each rejection", async () => {
  const { cluster, hookSender } = await setUpCluster();
  await hookSender.sendItems({ to: "x", items: ["a", "poison", "b"], options: { replyTo: "recordResult" } });
  await hookSender.sendItems({ to: "x", items: [new Date(5)], method: "addNumber" });
  await cluster.runtime.settle();
  const target = { type: "inbox", id: "x" };
  const cause = { name: "Error", message: "poison message", detail: 2 };
  expect((await hookSender.results()).map(([, result]: unknown[]) => result)).toMatchObject([
    1,
    { ...target, method: "addItem", input: "poison", error: { code: "rejected", cause } },
    2,
    { ...target, method: "addNumber", input: new Date(5), error: { code: "invalid_input" } },
  ]);
  expect(await cluster.listDeadLetters()).toEqual([]);
});

test("a poison message does not block later sends, and its dead letter survives a move and is replayed once", async () => {
  const { cluster, plainSender, getItems } = await setUpCluster();
  await plainSender.sendItems({ to: "x", items: [1, "poison", 3] });
  await cluster.advance(DAY_MS);
  await cluster.replaceNode();
  expect(await getItems()).toEqual([1, 3]);
  const deadLetters = await cluster.listDeadLetters();
  expect(deadLetters).toMatchObject([{ type: "sender", id: "a", subject: 'inbox "x"', input: "poison" }]);

  await cluster.client.entity(inbox, "x").acceptPoison();
  const replay = { type: "sender", id: "a", action: "replay", sequence: deadLetters[0].sequence };
  expect(await cluster.runAdminOperation("resolveDeadLetters", replay)).toEqual({ count: 1 });
  await expect(cluster.runAdminOperation("resolveDeadLetters", replay)).rejects.toThrow("has no dead letter");
  await cluster.advance(MINUTE_MS);
  expect([await getItems(), cluster.records.listPendingWorkIndex()]).toEqual([[1, 3, "poison"], []]);
});

test("a send whose handler hangs times out, and the next send runs", async () => {
  const { cluster, hookSender, getItems } = await setUpCluster();
  await hookSender.sendItems({ to: "x", items: [1], method: "hang" });
  await hookSender.sendItems({ to: "x", items: [2] });
  await cluster.advance(5 * MINUTE_MS);
  expect(await getItems()).toEqual([2]);
  expect(await hookSender.results()).toMatchObject([[true, { method: "hang", error: { code: "timeout" } }]]);
});

test("the sends of a deleted entity are still delivered, and a result becomes a dead letter", async () => {
  const { cluster, plainSender, hookSender, getItems } = await setUpCluster();
  await plainSender.sendItems({ to: "x", items: [1, "poison"], finalAction: "delete" });
  await hookSender.sendItems({ to: "y", items: ["poison"], finalAction: "delete" });
  await cluster.advance(10 * DAY_MS);
  expect([await getItems(), await plainSender.exists()]).toEqual([[1], false]);
  expect(await hookSender.exists()).toBe(false);

  expect(await cluster.listDeadLetters()).toHaveLength(2);
  await cluster.runAdminOperation("resolveDeadLetters", { type: "sender", id: "a", action: "drop" });
  expect(await plainSender.exists()).toBe(false);
  await cluster.advance(2 * DAY_MS);
  expect(cluster.records.readRawEntity("sender", "a")).toBeUndefined();
  // The target's dedup table still has sequence 1 from the sender's previous record epoch.
  await plainSender.sendItems({ to: "x", items: [2] });
  await cluster.runtime.settle();
  expect(await getItems()).toEqual([1, 2]);
});

test("a send waits for a release that has its method, and becomes a dead letter after 7 days", async () => {
  const { cluster, plainSender, hookSender, getItems } = await setUpCluster(releaseWithoutMethods);
  await hookSender.sendItems({ to: "x", items: ["old"] });
  await cluster.advance(6 * DAY_MS);
  await plainSender.sendItems({ to: "x", items: ["new"] });
  await cluster.advance(2 * DAY_MS);
  expect(cluster.logEntries[0]).toMatchObject({
    id: "h",
    reason: expect.stringContaining('no method "addItem"'),
  });
  await cluster.replaceNode({ entities });
  await cluster.advance(MINUTE_MS);
  expect(await getItems()).toEqual(["new"]);
  // The command may have been applied, so onSendFailed, which might issue a refund, must not run.
  expect(await hookSender.results()).toEqual([]);
  expect(await cluster.listDeadLetters()).toMatchObject([
    { input: "old", error: expect.stringContaining("may have") },
  ]);
});

test("a full outbox fails the command without changes, and its idempotency key can be retried", async () => {
  const { cluster, plainSender, getItems } = await setUpCluster(releaseWithoutMethods);
  const createLargeBatch = (count: number) => ({
    to: "x",
    method: "addNumber",
    items: Array(count).fill("x".repeat(400_000)),
  });
  for (const _ of [1, 2, 3]) await plainSender.sendItems(createLargeBatch(1));
  const outboxBefore = cluster.records.readEntity("sender", "a").outbox;
  const batch = { to: "x", items: ["y".repeat(200_000)] };
  // With a longer timeout the client would retry until the outbox has capacity.
  expect(
    await captureRejection(plainSender.sendItems(batch, { idempotencyKey: "k", timeoutMs: 100 })),
  ).toMatchObject({
    code: "overloaded",
    applied: "no",
    message: expect.stringContaining('on sender "a": the outbox is full'),
  });
  expect(
    await captureRejection(plainSender.sendItems({ to: "x", items: createRange(10_001) })),
  ).toMatchObject({
    code: "too_large",
  });
  expect(cluster.records.readEntity("sender", "a").outbox).toEqual(outboxBefore);

  await cluster.replaceNode({ entities });
  await cluster.advance(MINUTE_MS);
  // Dead letters also count towards the quota.
  await cluster.runAdminOperation("resolveDeadLetters", { type: "sender", id: "a", action: "drop" });
  await plainSender.sendItems(batch, { idempotencyKey: "k" });
  await cluster.runtime.settle();
  expect(await getItems()).toEqual(batch.items);
});

test("an outbox full of self-sends whose handlers also send still drains, in order", async () => {
  const padding = "x".repeat(100_000);
  const relay: any = defineEntity({
    name: "relay",
    initial: () => ({ finishedIndexes: [] as number[] }),
    commands: {
      start(ctx) {
        for (const index of createRange(13)) ctx.send(relay, ctx.id).forward([index, padding]);
      },
      forward: (ctx, input) => ctx.send(relay, ctx.id).finish(input),
      finish: (ctx, [index]) => void ctx.state.finishedIndexes.push(index),
    },
    queries: { finishedIndexes: (ctx) => ctx.state.finishedIndexes },
  });
  const cluster = await startFastForwardCluster({ entities: [relay] });
  const entity: any = cluster.client.entity(relay, "a");
  await entity.start();
  await cluster.advance(MINUTE_MS);
  expect(await entity.finishedIndexes()).toEqual(createRange(13));
});

test("large results whose replyTo handler fails do not grow the record without bound", async () => {
  const { cluster, plainSender } = await setUpCluster();
  await plainSender.sendItems({
    to: "x",
    method: "createString",
    items: Array(6).fill(500_000),
    options: { replyTo: "rejectResult" },
  });
  await cluster.advance(HOUR_MS);
  expect(cluster.records.readEntity("sender", "a").deadLetters).toHaveLength(3);
  await cluster.runAdminOperation("resolveDeadLetters", { type: "sender", id: "a", action: "drop" });
  await cluster.advance(MINUTE_MS);
  expect(cluster.records.readEntity("sender", "a").outbox).toEqual([]);
});

test("an invalid send rejects the command", async () => {
  const { cluster, plainSender } = await setUpCluster();
  const cases = [
    [{ to: "" }, "id is empty"],
    [{ to: { a: "b" } }, "inbox"],
    [{ method: "items" }, "needs a command"],
    [{ options: { replyTo: "nobody" } }, 'none named "nobody"'],
    [{ options: { timeoutMs: 5 } }, 'no send option "timeoutMs"; there are replyTo'],
    [{ options: 5 }, "then { replyTo }"],
  ] as const;
  for (const [overrides, message] of cases) {
    const error = await captureRejection(
      plainSender.sendItems({ to: "x", items: [1], ...overrides } as SendBatch),
    );
    expect([error.code, error.message]).toEqual(["invalid_input", expect.stringContaining(message)]);
  }
  expect(cluster.records.readRawEntity("sender", "a")).toBeUndefined();
  const withoutInbox = await setUpCluster([sender]);
  expect(await captureRejection(withoutInbox.plainSender.sendItems({ to: "x", items: [1] }))).toMatchObject({
    code: "unknown_type",
  });
});

test("an unreadable record or an unserializable input does not hide other dead letters", async () => {
  const { cluster, plainSender } = await setUpCluster();
  const cyclicArray: unknown[] = [];
  cyclicArray.push(cyclicArray);
  await plainSender.sendItems({ to: "x", items: [cyclicArray], method: "addNumber" });
  await cluster.client.entity(sender, "b").sendItems({ to: "x", items: ["poison"] });
  await cluster.advance(MINUTE_MS);
  cluster.database.write("entity/sender/b", "{", cluster.records.readRawEntity("sender", "b")!.revision);
  expect(await cluster.listDeadLetters()).toMatchObject([{ id: "a", input: "(a value with no JSON form)" }]);
  await expect(cluster.runAdminOperation("listDeadLetters", { cursor: "5" })).rejects.toThrow("cursor must");
});
