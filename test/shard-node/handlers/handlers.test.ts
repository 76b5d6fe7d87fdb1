import { deepStrictEqual } from "node:assert";
import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineEntity } from "../../../entity/index.ts";
import { arbitraryValue } from "../../fixtures/arbitrary-value.ts";
import { box } from "../../fixtures/box.ts";
import { counter, line } from "../../fixtures/counter.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { captureRejection } from "../../support/outcomes.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";

const INITIAL_STATE = { list: [1], map: new Map([["k", 1]]), date: new Date(0), bytes: new Uint8Array([1]) };
const ORIGINAL_STATE = structuredClone(INITIAL_STATE);

function mutateEveryField(state: any): void {
  state.map.set("k", 2);
  state.date.setTime(2);
  state.bytes[0] = 2;
  state.list.push(2);
}

let leaked: any;
const mutator = defineEntity({
  name: "mutator",
  initial: () => INITIAL_STATE,
  commands: {
    doNothing: () => {},
    change: (ctx) => mutateEveryField(ctx.state),
    changeAndThrow(ctx) {
      mutateEveryField(ctx.state);
      ctx.delete();
      throw new Error("no");
    },
    async changeAndReject(ctx) {
      mutateEveryField(ctx.state);
      await setImmediate();
      throw new Error("no");
    },
    throwValue(_ctx, thrown: unknown) {
      throw thrown;
    },
    throwWithFields() {
      throw Object.assign(new RangeError("over\nthe limit"), {
        limit: 5n,
        retry() {},
        url: new URL("file:///"),
      });
    },
    leakContext: (ctx) => void (leaked = { ctx, state: ctx.state }),
    log: (ctx) => ctx.log.info({ amount: 1 }, "paid"),
  },
  queries: {
    get: (ctx) => ctx.state,
    mutate: (ctx) => mutateEveryField(ctx.state),
    replace: (ctx: any) => (ctx.state = 1),
    erase: (ctx: any) => ctx.delete(),
  },
});

const validated = defineEntity({
  name: "validated",
  initial: () => 0,
  commands: {
    add: {
      input: z.object({ amounts: z.array(z.string().transform(Number)) }),
      run: (ctx, { amounts }) => (ctx.state += amounts[0]),
    },
    addEven: {
      input: z.number().refine(async (amount) => amount % 2 === 0, "it is odd"),
      run: (ctx, amount) => (ctx.state += amount),
    },
    async slowAdd(ctx) {
      const previousCount = ctx.state;
      await setImmediate();
      return (ctx.state = previousCount + 1);
    },
  },
  queries: { above: { input: z.number(), run: (ctx, threshold) => ctx.state > threshold } },
});

const cluster = useSharedCluster({ entities: [box, counter, line, mutator, validated] });

test("values round-trip through a real node", async () => {
  const values = await fc.sample(arbitraryValue, { seed: 2, numRuns: 400 });
  await Promise.all(
    values.map(async (value, index) => {
      const entity = cluster.client.entity(box, `${index}`);
      deepStrictEqual(await entity.put(value), value);
      deepStrictEqual(await entity.get(), value);
    }),
  );
});

test("a handler sees a composite id as strings", async () => {
  expect(await cluster.client.entity(line, { line: 7, order: "o" }).id()).toEqual({ order: "o", line: "7" });
});

test("async commands run one at a time, across clients", async () => {
  const clients = [cluster.client, await cluster.connect()];
  const replies = await runConcurrently(100, (ordinal) =>
    clients[ordinal % 2].entity(validated, "serial").slowAdd(),
  );
  expect(replies.sort((left, right) => left - right)).toEqual(createSequence(100));
});

test("entities do not share state when initial() returns the same object", async () => {
  await cluster.client.entity(mutator, "one").change();
  expect(await cluster.client.entity(mutator, "other").get()).toEqual(ORIGINAL_STATE);
});

test("a ctx that is used after its command has finished changes nothing", async () => {
  const entity = cluster.client.entity(mutator, "leak");
  await entity.leakContext();
  mutateEveryField(leaked.state);
  expect(() => leaked.ctx.delete()).toThrow("no longer valid");
  await entity.doNothing();
  expect(await entity.get()).toEqual(ORIGINAL_STATE);
});

test("ctx.log adds the entity's type and id", async () => {
  await cluster.client.entity(mutator, "a").log();
  expect(cluster.logs.find(({ message }) => message === "paid")?.fields).toEqual({
    type: "mutator",
    id: "a",
    amount: 1,
  });
});

describe("a command that throws", () => {
  test.for(["changeAndThrow", "changeAndReject"] as const)(
    "%s discards its changes and does not block later commands",
    async (method) => {
      const entity = cluster.client.entity(mutator, method);
      const [, error] = await Promise.all([
        entity.doNothing(),
        captureRejection(entity[method]()),
        entity.doNothing(),
      ]);
      expect(error).toMatchObject({ code: "rejected", applied: "no" });
      expect(await entity.get()).toEqual(ORIGINAL_STATE);
    },
  );

  test("returns the error's name, message and serializable fields to the caller, without the stack", async () => {
    const error = await captureRejection(cluster.client.entity(mutator, "a").throwWithFields());
    expect(error.cause).toStrictEqual({ name: "RangeError", message: "over\nthe limit", limit: 5n });
    expect(error.message).toBe('throwWithFields on mutator "a" threw: over\\u000athe limit');
  });

  test.for<[unknown, object]>([
    ["text", { name: "Error", message: "text" }],
    [null, { name: "Error", message: "null" }],
    [
      { message: "plain", code: 7 },
      { name: "Error", message: "plain", code: 7 },
    ],
  ])("may throw %j", async ([thrown, cause]) => {
    expect((await captureRejection(cluster.client.entity(mutator, "a").throwValue(thrown))).cause).toEqual(
      cause,
    );
  });

  test("gets a reply even if its error is very large", async () => {
    const fields = { message: "m".repeat(200_000), body: "b".repeat(200_000), status: 502 };
    const error = await captureRejection(cluster.client.entity(box, "a").fail(fields));
    expect(error).toMatchObject({ code: "rejected", cause: { status: 502 } });
    expect(error.message.length).toBeLessThan(5000);
  });
});

test.for(["mutate", "replace", "erase"] as const)("a query cannot %s", async (method) => {
  const entity = cluster.client.entity(mutator, method);
  await entity.doNothing();
  expect(await captureRejection(entity[method]())).toMatchObject({
    code: "rejected",
    cause: { name: "TypeError" },
  });
  expect(await entity.get()).toEqual(ORIGINAL_STATE);
});

test("an entity exists from its first completed command until delete()", async () => {
  const entity = cluster.client.entity(counter, "lifecycle");
  const writes = cluster.storeSpy.recordOperations("put", "entity/counter/lifecycle");
  expect([await entity.count(), await entity.exists(), writes.keys]).toEqual([0, false, []]);
  await captureRejection(entity.add(1n as never));
  expect(await entity.exists()).toBe(false);
  await entity.add(5);
  expect(await entity.exists()).toBe(true);
  await entity.remove();
  expect([await entity.count(), await entity.exists()]).toEqual([0, false]);
  expect(await entity.add(1)).toBe(1);
});

describe("a Standard Schema", () => {
  test("passes its output to the handler", async () => {
    const entity = cluster.client.entity(validated, "good");
    expect([await entity.add({ amounts: ["3"] }), await entity.addEven(2), await entity.above(4)]).toEqual([
      3,
      5,
      true,
    ]);
  });

  test.for<[string, unknown, string]>([
    ["add", { amounts: ["1", 2] }, "amounts.1: "],
    ["addEven", 1, "it is odd"],
    ["above", undefined, "expected number"],
  ])("rejects an invalid argument of %s and reports the issue", async ([method, input, issue]) => {
    const entity: any = cluster.client.entity(validated, "bad");
    expect(await captureRejection(entity[method](input))).toMatchObject({
      code: "invalid_input",
      applied: "no",
      message: expect.stringContaining(issue),
    });
    expect(await entity.above(0)).toBe(false);
  });
});
