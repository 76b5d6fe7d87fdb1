import { expect, test } from "vitest";
import { defineEntity } from "../../entity/index.ts";
import { ABSENT } from "../../store/store.ts";
import { box } from "../fixtures/box.ts";
import { counter, line } from "../fixtures/counter.ts";
import { useSharedCluster } from "../harness/in-process-cluster.ts";

const scheduled = defineEntity({
  name: "scheduled",
  initial: () => ({ since: new Date(0), fireCount: 0n }),
  commands: {
    set: (ctx) => ctx.schedule("hourly", { method: "fire", everyMs: 3_600_000 }),
    fire: (ctx) => ++ctx.state.fireCount,
  },
});
const cluster = useSharedCluster({ entities: [counter, line, scheduled, box] });

test("inspect returns the stored state as JSON, and the timers", async () => {
  await cluster.client.entity(scheduled, "a/b").set();
  expect(await cluster.runAdminOperation("inspect", { type: "scheduled", id: "a/b" })).toMatchObject({
    node: "node-1",
    durable: true,
    exists: true,
    state: { since: "1970-01-01T00:00:00.000Z", fireCount: "0" },
    timers: [{ name: "hourly", method: "fire", everyMs: 3_600_000 }],
    outbox: [],
    deadLetters: [],
  });
  expect(await cluster.runAdminOperation("inspect", { type: "scheduled", id: "none" })).toMatchObject({
    exists: false,
    state: null,
  });
});

test("inspect returns the other fields of a record whose state is cyclic", async () => {
  const cyclicArray: unknown[] = [];
  cyclicArray.push(cyclicArray);
  await cluster.client.entity(box, "loop").put(cyclicArray);
  expect(await cluster.runAdminOperation("inspect", { type: "box", id: "loop" })).toMatchObject({
    exists: true,
    state: "(a value with no JSON form)",
    stateVersion: 1,
  });
});

test("pagination lists each entity once, for any id, and omits deleted entities", async () => {
  const ids = [
    "a/b",
    "a%2Fb",
    "Ünï",
    "/".repeat(400),
    ...Array.from({ length: 20 }, (_, index) => `c${index}`),
  ];
  await Promise.all([...ids, "deleted"].map((id) => cluster.client.entity(counter, id).add()));
  await cluster.client.entity(counter, "deleted").remove();
  await cluster.store.put("entity/counter/bad-json", "{", ABSENT);
  const listedEntities = [];
  let cursor;
  do {
    const page = await cluster.runAdminOperation("entities", { type: "counter", limit: 7, cursor });
    expect(page.entities.length).toBeLessThanOrEqual(7);
    listedEntities.push(...page.entities);
    cursor = page.cursor;
  } while (cursor);
  expect(listedEntities).toHaveLength(ids.length + 1);
  expect(new Set(listedEntities.filter(({ unreadable }) => !unreadable).map(({ id }) => id))).toEqual(
    new Set(ids),
  );
  await expect(cluster.runAdminOperation("inspect", { type: "counter", id: "bad-json" })).rejects.toThrow(
    "corrupt",
  );
});

test("a composite id is listed as its attributes, and a cursor is valid for 1 type only", async () => {
  await Promise.all([1, 2].map((index) => cluster.client.entity(line, { order: "o", line: index }).add()));
  const { entities, cursor } = await cluster.runAdminOperation("entities", { type: "line", limit: 1 });
  expect(entities).toMatchObject([{ id: { order: "o", line: "1" } }]);
  await expect(cluster.runAdminOperation("entities", { type: "counter", cursor })).rejects.toThrow(
    "not from a listing",
  );
});
