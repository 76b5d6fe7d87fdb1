import { expect, test } from "vitest";
import { defineEntity, type QueryContext, RetryableError } from "../../../entity/index.ts";
import { MAX_METADATA_BYTES } from "../../../rpc/call-metadata.ts";
import { createTestCluster } from "../../../testing/index.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { HOUR_MS } from "../../support/durations.ts";

const getContext = ({ method, caller, metadata }: QueryContext<unknown, unknown>) => ({
  method,
  caller,
  metadata,
});
let failureMode: "transient" | "permanent" | undefined;

const probe = defineEntity({
  name: "probe",
  id: ["name"],
  initial: () => [] as unknown[],
  commands: {
    start(ctx) {
      ctx
        .send(probe, { name: "b" })
        .receive(undefined, { replyTo: "record", metadata: { secret: undefined } });
      ctx.schedule("later", { method: "record", afterMs: 60_000 });
    },
    add: (ctx) => ctx.state.push(0),
    addWithDefault: (ctx, { idempotencyKey, note }: Record<string, string> = {}) =>
      ctx.state.push(idempotencyKey, note),
  },
  internalCommands: {
    receive(ctx) {
      if (failureMode === "transient") throw new RetryableError("injected failure");
      ctx.state.push(getContext(ctx));
    },
    record(ctx) {
      if (failureMode === "permanent") throw new Error("injected failure");
      ctx.state.push(getContext(ctx));
    },
  },
  queries: {
    list: (ctx) => ctx.state,
    getContext,
    callOther: (ctx, metadata?: Record<string, string>): Promise<unknown> =>
      ctx.call(probe, { name: "b" }).getContext(undefined, { metadata }),
  },
});
const FROM_ENTITY = { kind: "entity", type: "probe", id: { name: "a" } };
const metadata = { userId: "Müller" };

test("metadata follows a send and its reply across a restart, but not a timer", async () => {
  await using cluster = await createTestCluster({ entities: [probe], onBackgroundFailure() {} });
  const getProbe = (name: string) => cluster.client.entity(probe, { name });
  failureMode = "transient";
  await getProbe("a").start(undefined, { metadata: { ...metadata, secret: "x" } });
  await cluster.restart();
  failureMode = undefined;
  await cluster.advance(2 * 60_000);
  expect(await getProbe("b").list()).toEqual([{ method: "receive", caller: FROM_ENTITY, metadata }]);
  expect(await getProbe("a").list()).toEqual([
    { method: "record", caller: { kind: "reply" }, metadata },
    { method: "record", caller: { kind: "timer", name: "later" }, metadata: {} },
  ]);
});

test("a replayed dead letter keeps its caller's kind and its metadata", async () => {
  const cluster = await startFastForwardCluster({ entities: [probe] });
  const entity = cluster.client.entity(probe, { name: "a" });
  failureMode = "permanent";
  await cluster.runUntil(entity.start(undefined, { metadata }));
  await cluster.advance(HOUR_MS / 4);
  failureMode = undefined;
  await cluster.runAdminOperation("resolveDeadLetters", {
    type: "probe",
    id: { name: "a" },
    action: "replay",
  });
  await cluster.advance(1000);
  expect(new Set(await cluster.runUntil(entity.list()))).toEqual(
    new Set([
      { method: "record", caller: { kind: "reply" }, metadata },
      { method: "record", caller: { kind: "timer" }, metadata: {} },
    ]),
  );
});

test("ctx.call inherits metadata, and its option overrides entries", async () => {
  await using cluster = await createTestCluster({ entities: [probe] });
  const entity = cluster.client.entity(probe, { name: "a" });
  expect(await entity.callOther(undefined, { metadata })).toEqual({
    method: "getContext",
    caller: FROM_ENTITY,
    metadata,
  });
  expect(await entity.callOther({ hop: "2" }, { metadata })).toHaveProperty("metadata", {
    ...metadata,
    hop: "2",
  });
});

test("metadata is limited to strings and to 4,096 bytes", async () => {
  await using cluster = await createTestCluster({ entities: [probe] });
  const callWithValue = (value: unknown) =>
    cluster.client.entity(probe, { name: "a" }).getContext(undefined, { metadata: value as never });
  const key = "x".repeat(MAX_METADATA_BYTES - '{"key":""}'.length);
  expect(await callWithValue({ key })).toHaveProperty("metadata", { key });
  await expect(callWithValue({ key: `é${key.slice(1)}` })).rejects.toMatchObject({ code: "too_large" });
  for (const invalid of [{ key: 1 }, "text", null, ["a"], new Map([["a", "b"]])])
    await expect(callWithValue(invalid)).rejects.toMatchObject({ code: "invalid_input" });
});

test("call options in place of an argument that the command does not take are refused", async () => {
  await using cluster = await createTestCluster({ entities: [probe] });
  const entity = cluster.client.entity(probe, { name: "a" });
  await expect(entity.add({ idempotencyKey: "k" } as never)).rejects.toThrow(
    "add(undefined, { idempotencyKey })",
  );
  expect(await entity.addWithDefault({ idempotencyKey: "k", note: "data" })).toBe(2);
});
