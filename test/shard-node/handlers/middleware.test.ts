import { expect, test } from "vitest";
import { defineCache, defineEntity, type Middleware } from "../../../entity/index.ts";
import { createTestCluster } from "../../../testing/index.ts";
import { captureRejection } from "../../support/outcomes.ts";

const note = defineEntity({
  name: "note",
  initial: () => ({ count: 0 }),
  commands: {
    add: (ctx) => ++ctx.state.count,
    addAndThrow(ctx) {
      ctx.state.count++;
      throw new Error("injected failure");
    },
    async addAndReject(ctx) {
      ctx.state.count++;
      await Promise.resolve();
      throw new Error("injected failure");
    },
    start(ctx) {
      ctx.schedule("later", { method: "tick", afterMs: 1000 });
      ctx.send(note, ctx.id).tick(undefined, { replyTo: "tick" });
      ctx.send(note, ctx.id).addAndThrow();
    },
  },
  internalCommands: { tick: () => {} },
  queries: {
    count: (ctx) => ctx.state.count,
    cachedUser: { cache: { ttlMs: 60_000 }, run: (ctx) => ctx.metadata.userId },
  },
  onSendFailed() {},
});
const prices = defineCache({ name: "prices", ttlMs: 60_000, load: async (sku) => ({ sku }) });
const startCluster = (...middleware: Middleware[]) =>
  createTestCluster({ entities: [note, prices], middleware });

const authorizeOwner: Middleware = (ctx, _input, next) => {
  if (ctx.caller.kind === "client" && ctx.metadata.userId !== ctx.id) throw new Error("access denied");
  return next();
};
const AS_ALICE = { metadata: { userId: "alice" } };
const AS_BOB = { metadata: { userId: "bob" } };
const DENIED = { code: "rejected", applied: "no", cause: { message: "access denied" } };

test("the option's middleware wraps the module's, in order, and can change the reply", async () => {
  const wrapReply =
    (label: string): Middleware =>
    async (_ctx, input, next) => [label, input, await next()];
  await using cluster = await createTestCluster({
    entities: { note, prices, middleware: [wrapReply("module")] },
    middleware: [wrapReply("option")],
  });
  expect(await cluster.client.entity(prices, "a").get(7 as never)).toEqual([
    "option",
    7,
    ["module", 7, { sku: "a" }],
  ]);
  expect(await cluster.client.entity(note, "a").add(7 as never)).toEqual(["option", 7, ["module", 7, 1]]);
});

test("middleware runs around timers, sends, replies and onSendFailed, but not around locks", async () => {
  const calls: string[] = [];
  await using cluster = await startCluster((ctx, _input, next) => {
    calls.push(`${ctx.caller.kind} ${ctx.type}.${ctx.method}`);
    return next();
  });
  await cluster.client.entity(note, "a").start();
  await cluster.advance(1000);
  await (await cluster.client.lock("job")).release();
  expect(calls.toSorted()).toEqual([
    "client note.start",
    "entity note.addAndThrow",
    "entity note.tick",
    "reply note.(onSendFailed)",
    "reply note.tick",
    "timer note.tick",
  ]);
});

test("no cached, coalesced or live result reaches a caller that middleware refuses", async () => {
  await using cluster = await startCluster(authorizeOwner);
  const { client } = cluster;
  const aliceNote = client.entity(note, "alice");
  expect(await aliceNote.cachedUser(undefined, AS_ALICE)).toBe("alice");
  await expect(aliceNote.cachedUser(undefined, AS_BOB)).rejects.toMatchObject(DENIED);
  await expect(aliceNote.cachedUser()).rejects.toMatchObject(DENIED);

  const watchCount = (options: object) => client.watch(note, "alice", "count", options).next();
  const getPrice = (options: object) => client.entity(prices, "alice").get(undefined, options);
  for (const read of [watchCount, getPrice]) {
    const outcomes = await Promise.allSettled(
      [AS_ALICE, AS_BOB, AS_ALICE, AS_BOB].map((options) => read(options)),
    );
    expect(outcomes.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled", "rejected"]);
  }
});

test("a denial does not occupy an idempotency key, and a stored reply is not replayed to other metadata", async () => {
  await using cluster = await startCluster(authorizeOwner);
  const callAdd = (options: object) =>
    cluster.client.entity(note, "alice").add(undefined, { ...options, idempotencyKey: "k" });
  await expect(callAdd(AS_BOB)).rejects.toMatchObject(DENIED);
  expect(await callAdd(AS_ALICE)).toBe(1);
  await expect(callAdd(AS_BOB)).rejects.toMatchObject({ code: "already_applied" });
  expect(await callAdd(AS_ALICE)).toBe(1);
});

test("a repeat with another requestId gets the stored reply, unless its other metadata differs", async () => {
  await using cluster = await startCluster(authorizeOwner);
  const callAdd = (metadata: Record<string, string>) =>
    cluster.client.entity(note, "alice").add(undefined, { metadata, idempotencyKey: "k" });
  expect(await callAdd({ userId: "alice", requestId: "1" })).toBe(1);
  expect(await callAdd({ userId: "alice", requestId: "2" })).toBe(1);
  expect(await callAdd({ userId: "alice" })).toBe(1);
  await expect(callAdd({ userId: "bob", requestId: "1" })).rejects.toMatchObject({ code: "already_applied" });
});

test("a repeat with other metadata gets the first call's outcome, without its reply or error", async () => {
  await using cluster = await startCluster();
  const entity = cluster.client.entity(note, "a");
  // Like every entry of release 0.1, these have no metadata.
  await entity.add(undefined, { idempotencyKey: "applied" });
  await captureRejection(entity.addAndThrow(undefined, { idempotencyKey: "failed" }));
  const errors = [
    await captureRejection(entity.add(undefined, { ...AS_BOB, idempotencyKey: "applied" })),
    await captureRejection(entity.addAndThrow(undefined, { ...AS_BOB, idempotencyKey: "failed" })),
    await captureRejection(entity.add(undefined, { ...AS_BOB, idempotencyKey: "failed" })),
  ];
  expect(errors.map(({ code, applied, cause }) => [code, applied, cause])).toEqual([
    ["already_applied", "unknown", undefined],
    ["rejected", "no", undefined],
    ["invalid_input", "no", undefined],
  ]);
  expect(errors[1]!.message).not.toContain("injected failure");
  expect(await entity.count()).toBe(1);
});

test.for<[string, Middleware]>([
  ["before next()", authorizeOwner],
  ["after next()", (ctx, input, next) => [next(), authorizeOwner(ctx, input, () => {})]],
  ["asynchronously", async (ctx, input, next) => [await next(), authorizeOwner(ctx, input, () => {})]],
])("an error that a middleware throws %s cannot be turned into a reply", async ([, innerMiddleware]) => {
  await using cluster = await startCluster(
    (_ctx, _input, next) => Promise.try(next).catch(() => "failed"),
    (ctx, input, next) => (ctx.method === "add" ? innerMiddleware(ctx, input, next) : next()),
  );
  const entity = cluster.client.entity(note, "alice");
  await expect(entity.add(undefined, AS_BOB)).rejects.toMatchObject(DENIED);
  expect(await entity.count()).toBe(0);
});

test.for<[string, Middleware]>([
  ["catches the error", (_ctx, _input, next) => Promise.try(next).catch(() => 0)],
  ["does not await the handler", (_ctx, _input, next) => void next()],
])("a failed command commits nothing if its middleware %s", async ([, middleware]) => {
  await using cluster = await startCluster((ctx, input, next) =>
    ctx.method === "count" ? next() : middleware(ctx, input, next),
  );
  const entity = cluster.client.entity(note, "a");
  await expect(entity.addAndThrow()).rejects.toThrow("injected failure");
  await expect(entity.addAndReject()).rejects.toThrow("injected failure");
  expect(await entity.count()).toBe(0);
});

test("a second call of next fails the command", async () => {
  await using cluster = await startCluster((_ctx, _input, next) => [next(), next()]);
  await expect(cluster.client.entity(note, "a").add()).rejects.toThrow(
    "middleware[0] called next() more than once",
  );
});

test("a middleware export that is not an array of functions is refused", async () => {
  await expect(createTestCluster({ entities: { note, middleware: authorizeOwner } })).rejects.toThrow(
    "middleware must be an array of functions",
  );
});
