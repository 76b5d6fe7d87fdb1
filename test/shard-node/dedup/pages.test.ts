import { expect, test } from "vitest";
import { ALL_KEYS } from "../../../store/store.ts";
import { chatRoom } from "../../fixtures/chat-room.ts";
import { counter } from "../../fixtures/counter.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { captureRejection } from "../../support/outcomes.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";

const HOUR_MS = 3_600_000;
const NO_PAGE_FAULTS = { missingKeys: [], leakedKeys: [] };

async function startCounter() {
  const cluster = await startFastForwardCluster({ entities: [counter, chatRoom] });
  const entity = cluster.client.entity(counter, "a");
  const addWithKey = (batch: string, ordinal: number) =>
    entity.add(1, { idempotencyKey: `${batch}-${ordinal}`.padEnd(200) });
  const addBatch = async (batch: string, count = 100) => {
    const replies = await runConcurrently(count, (ordinal) => addWithKey(batch, ordinal));
    await cluster.advance(1000);
    return replies;
  };
  return { cluster, entity, addWithKey, addBatch };
}

test("2,000 idempotency keys of 200 bytes take under 100 store keys, and all survive a restart", async () => {
  const { cluster, addBatch } = await startCounter();
  await addBatch("key", 2000);
  expect(cluster.records.listKeys(ALL_KEYS).length).toBeLessThan(100);
  expect(await cluster.records.auditPages()).toEqual(NO_PAGE_FAULTS);
  await cluster.replaceNode();
  expect(await addBatch("key", 2000)).toEqual(createSequence(2000));
});

test("pages are kept for 24 hours, and then removed although the entity is never called again", async () => {
  const { cluster, addBatch } = await startCounter();
  await addBatch("old", 1500);
  await cluster.advance(23.9 * HOUR_MS);
  expect(await addBatch("old")).toEqual(createSequence(100));
  await addBatch("new");
  const pageCount = cluster.records.listKeys("child/").length;
  await cluster.replaceNode();
  await cluster.advance(HOUR_MS);
  expect(cluster.records.listKeys("child/").length).toBeLessThan(pageCount / 4);
  expect(await addBatch("new")).toEqual(createSequence(100).map((ordinal) => 1500 + ordinal));

  await cluster.advance(24 * HOUR_MS);
  expect(cluster.records.listKeys("child/")).toEqual([]);
  expect(cluster.records.listPendingWorkIndex()).toEqual([]);
  expect((await addBatch("old"))[0]).toBe(1601);
});

test("a deleted entity honors the keys in its pages, and leaves nothing once they have expired", async () => {
  const { cluster, entity, addBatch } = await startCounter();
  await addBatch("key");
  await entity.remove();
  await cluster.replaceNode();
  expect(await addBatch("key")).toEqual(createSequence(100));
  await cluster.advance(28 * HOUR_MS);
  expect(cluster.records.listKeys(ALL_KEYS).filter((key) => key.includes("counter/a"))).toEqual([]);
});

test("a key in a missing segment fails as unreadable, while new keys still work", async () => {
  const { cluster, entity, addWithKey, addBatch } = await startCounter();
  await addBatch("key", 30);
  const segment = cluster.database
    .list("child/", Infinity)
    .entries.find(({ value }) => value.includes("key-1 "))!;
  cluster.database.write(segment.key, undefined, segment.revision);
  await cluster.replaceNode();
  const [, error] = await Promise.all([
    addWithKey("before", 1),
    captureRejection(addWithKey("key", 1)),
    addWithKey("after", 1),
  ]);
  expect(error.code).toBe("unreadable");
  await addBatch("new", 1000);
  expect(await entity.count()).toBe(1032);
});

test("a collection and the idempotency keys share an entity's pages", async () => {
  const { cluster } = await startCounter();
  const postAll = () =>
    runConcurrently(300, (ordinal) =>
      cluster.client
        .entity(chatRoom, "a")
        .post(["x".repeat(500)], { idempotencyKey: `${ordinal}`.padEnd(200) }),
    );
  await postAll();
  await cluster.replaceNode();
  await postAll();
  await cluster.advance(25 * HOUR_MS);
  expect(cluster.records.readEntity("room", "a").collections![0]!.size).toBe(300);
  expect(await cluster.records.auditPages()).toEqual(NO_PAGE_FAULTS);
});
