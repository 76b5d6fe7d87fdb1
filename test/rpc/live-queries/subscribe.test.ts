import { describe, expect, test } from "vitest";
import type { SubscribeOptions } from "../../../client/index.ts";
import { defineEntity, defineList, type Middleware } from "../../../entity/index.ts";
import { SUBSCRIBE_METHOD } from "../../../rpc/live-queries/list-batch.ts";
import { chatRoom } from "../../fixtures/chat-room.ts";
import { startFixedLatencyCluster, type StartOptions } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { captureRejection } from "../../support/outcomes.ts";

/** `getReadCount` counts the runs of the subscription's query. */
async function startRoom({ middleware = [], ...options }: StartOptions = {}) {
  let readCount = 0;
  const countReads: Middleware = (ctx, _, next) => {
    if (ctx.method === SUBSCRIBE_METHOD) readCount++;
    return next();
  };
  const cluster = await startFixedLatencyCluster({
    entities: [chatRoom],
    middleware: [countReads, ...middleware],
    ...options,
  });
  const room = cluster.client.entity(chatRoom, "a");
  const subscribe = (subscribeOptions?: SubscribeOptions, listName = "messages") => {
    const entries = cluster.client.subscribe(chatRoom, "a", listName as "messages", subscribeOptions);
    const readEntries = async (count: number) => {
      const results = [];
      while (results.length < count) results.push((await entries.next()).value);
      return results;
    };
    const read = (count: number) => cluster.runUntil(readEntries(count));
    const readValues = async (count: number) => (await read(count)).map(({ value }) => value);
    return { entries, read, readEntries, readValues };
  };
  const post = (...values: unknown[]) => cluster.runUntil(room.post(values));
  return { cluster, room, subscribe, post, getReadCount: () => readCount };
}

test("a subscriber gets stored and new entries once and in order, across a handoff and a node's death", async () => {
  const { cluster, subscribe, post } = await startRoom();
  const values = createArray(3000, (index) => `message ${index}`);
  await post(...values.slice(0, 2500));
  const { read } = subscribe({ start: 7 });
  const entries = await read(1200);
  await cluster.replaceNode();
  await post(...values.slice(2500, 2990));
  entries.push(...(await read(1783)));
  const lastEntries = read(10);
  const [owner] = cluster.listServers("node");
  await cluster.addNode();
  cluster.killServer(owner!);
  for (const value of values.slice(2990)) await post(value);
  entries.push(...(await lastEntries));
  expect(entries.map(({ index, value }) => [index, value])).toEqual([...values.entries()].slice(7));
});

test("entries keep their types, and may have the maximum size", async () => {
  const { subscribe, post } = await startRoom();
  const values = [
    undefined,
    5n,
    new Map([["a\nb", new Date(0)]]),
    '"'.repeat(130_000),
    "€".repeat(87_000),
    null,
  ];
  const { readValues } = subscribe();
  for (const value of values) {
    const next = readValues(1);
    await post(value);
    expect(await next).toEqual([value]);
  }
  expect(await subscribe().readValues(values.length)).toEqual(values);
});

test("entries of an older version are migrated", async () => {
  const { cluster, subscribe, post } = await startRoom();
  await post("old");
  const upgraded = defineEntity({
    name: chatRoom.name,
    version: 2,
    initial: () => 0,
    migrate: () => 0,
    collections: { messages: defineList({ subscribable: true, migrate: (text) => ({ text }) }) },
  });
  await cluster.replaceNode({ entities: [upgraded] });
  expect(await subscribe().readValues(1)).toEqual([{ text: "old" }]);
});

test("a consumer that stops reading causes no further reads, and misses nothing", async () => {
  const { cluster, subscribe, post, getReadCount } = await startRoom();
  const values = createArray(100, (index) => String(index).padEnd(4000));
  await post(...values);
  const { readValues } = subscribe();
  await readValues(1);
  await post("last");
  await cluster.advance(30_000);
  expect(getReadCount()).toBe(1);
  expect(await readValues(100)).toEqual([...values.slice(1), "last"]);
});

test("subscribers that have caught up share 1 read per commit", async () => {
  const { cluster, subscribe, post, getReadCount } = await startRoom();
  const results = Promise.all(createArray(50, () => subscribe().readEntries(10)));
  await cluster.advance(1000);
  const initialCount = getReadCount();
  for (let index = 0; index < 10; index++) {
    await post(index);
    await cluster.advance(100);
  }
  for (const entries of await cluster.runUntil(results))
    expect(entries.map(({ value }) => value)).toEqual(createArray(10, (index) => index));
  expect(getReadCount() - initialCount).toBe(10);
});

test("aborting the signal ends the iteration, also in the middle of a batch", async () => {
  const { cluster, subscribe, post } = await startRoom();
  await post("a", "b");
  const controller = new AbortController();
  const { entries, read } = subscribe({ signal: controller.signal });
  await read(1);
  controller.abort();
  expect((await cluster.runUntil(entries.next())).done).toBe(true);
});

describe("a gap is an error", () => {
  test("if the next entry has been trimmed", async () => {
    const { cluster, room, subscribe, post } = await startRoom();
    await post("a");
    const { read } = subscribe();
    await read(1);
    await post("b", "c");
    await cluster.runUntil(room.trim(2));
    expect(await captureRejection(read(1))).toMatchObject({
      code: "out_of_range",
      message: 'cannot read list "messages" of room "a" from index 1: the entries below 2 have been trimmed',
    });
    expect(await subscribe().read(1)).toMatchObject([{ index: 2, value: "c" }]);
    expect((await captureRejection(subscribe({ start: 4 }).read(1))).message).toMatch("length is 3");
  });

  test.for([false, true])(
    "if the entity has been deleted (purge: %s), even if a new list is longer",
    async (purge) => {
      const { cluster, room, subscribe, post } = await startRoom();
      await post("a");
      const [waiting, paused] = [subscribe(), subscribe()];
      const [{ cursor }] = await waiting.read(1);
      await paused.read(1);
      const expected = { code: "out_of_range", message: expect.stringContaining("deleted") };
      const failure = captureRejection(waiting.readEntries(1));
      await cluster.advance(100);
      await cluster.runUntil(room.remove(purge));
      expect(await cluster.runUntil(failure)).toMatchObject(expected);
      await post("x", "y");
      expect(await captureRejection(paused.read(1))).toMatchObject(expected);
      expect(await captureRejection(subscribe({ after: cursor }).read(1))).toMatchObject(expected);
    },
  );
});

test("a cursor resumes after its entry on another node", async () => {
  const { cluster, subscribe, post } = await startRoom();
  await post("a", "b");
  const [{ cursor }] = await subscribe().read(1);
  await cluster.replaceNode();
  expect(await subscribe({ after: cursor, start: 0 }).readValues(1)).toEqual(["b"]);
});

test("an invalid position, or a list that is not subscribable, is refused", async () => {
  const { subscribe } = await startRoom();
  for (const options of [{ start: -1 }, { start: 0.5 }, { after: "3" }])
    expect((await captureRejection(subscribe(options).read(1))).code).toBe("invalid_input");
  expect(await captureRejection(subscribe({}, "auditLog").read(1))).toMatchObject({
    code: "unknown_method",
    message: 'room has no subscribable list "auditLog"; it has messages',
  });
});

test("middleware authorizes each subscriber, and can end a running subscription", async () => {
  const members = new Set(["alice", "bob"]);
  const authorize: Middleware = (ctx, input, next) => {
    if (ctx.method !== SUBSCRIBE_METHOD || members.has(ctx.metadata.user!)) return next();
    if (ctx.metadata.user) throw new Error(`may not read ${(input as { list: string }).list}`);
    return "returned without next()";
  };
  const { cluster, subscribe, post } = await startRoom({ middleware: [authorize] });
  const subscribeAs = (user: string) => subscribe({ metadata: { user } });
  const [alice, bob] = [
    subscribeAs("alice").readEntries(1),
    captureRejection(subscribeAs("bob").readEntries(1)),
  ];
  await cluster.advance(100);
  members.delete("bob");
  await post("secret");
  expect(await cluster.runUntil(alice)).toMatchObject([{ value: "secret" }]);
  expect((await cluster.runUntil(bob)).message).toMatch("may not read messages");
  expect((await captureRejection(subscribeAs("eve").read(1))).code).toBe("rejected");
  expect((await captureRejection(subscribe().read(1))).code).toBe("forbidden");
});
