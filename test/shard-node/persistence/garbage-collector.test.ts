import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../../core/runtime.ts";
import { GarbageCollector } from "../../../shard-node/persistence/garbage-collector.ts";
import { decodeEntityRecord } from "../../../store/records/entity-record.ts";
import { ABSENT, ALL_KEYS, listAll, type ListedEntry } from "../../../store/store.ts";
import { MemoryDatabase, MemoryStore } from "../../../testing/memory-store.ts";
import { counter } from "../../fixtures/counter.ts";
import { overrideFirstNodeRuntime, startCluster } from "../../harness/in-process-cluster.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { createRuntimeWithDelays } from "../../support/runtimes.ts";
import { waitUntil } from "../../support/wait-until.ts";

const HOUR_MS = 3_600_000;

test("the garbage collector deletes tombstones after 24 hours, and nothing else", async () => {
  let elapsedHours = 0;
  const runtime = {
    // The collector's rounds are minutes apart.
    ...createRuntimeWithDelays((delayMs) => (delayMs > 5000 ? 20 : delayMs)),
    wallNow: () => Date.UTC(2030, 0, 1) + elapsedHours * HOUR_MS,
  };
  const { client, store, storeSpy } = await startCluster({
    entities: [counter],
    overrideEnvironment: overrideFirstNodeRuntime(runtime),
  });
  const listKeys = async (prefix: string) =>
    (await listAll(store, prefix)).map(({ key }) => key.slice(prefix.length)).sort();
  const getEntity = (id: string) => client.entity(counter, id);
  const addAndRemove = (id: string) => Promise.all([getEntity(id).add(), getEntity(id).remove()]);
  /** The collector never reads an expiry hint that is stored after it has processed the hint's hour. */
  const waitForExpiryHints = (...keys: string[]) =>
    waitUntil(async () => {
      const hintedKeys = (await listAll(store, "expiry/")).flatMap(({ value }) => JSON.parse(value));
      return keys.every((key) => hintedKeys.includes(key));
    });

  for (const id of ["kept", "recreated", "deleted-again", "deleted"])
    await (id === "kept" ? getEntity(id).add() : addAndRemove(id));
  await waitForExpiryHints("entity/counter/deleted");

  elapsedHours = 23.99;
  await getEntity("recreated").add(7);
  await addAndRemove("deleted-again");
  expect(await listKeys("entity/counter/")).toContain("deleted");

  const hintRemovals = storeSpy.recordOperations("remove", "expiry/", { afterExecution: true });
  elapsedHours = 27;
  await waitUntil(
    async () =>
      hintRemovals.keys.length > 0 &&
      (await listKeys(hintRemovals.keys[0].replace(/[^/]+$/, ""))).length === 0,
  );
  expect(await listKeys("entity/counter/")).toEqual(["deleted-again", "kept", "recreated"]);
  // The activation still has the revision of the collected tombstone.
  expect(await getEntity("deleted").add()).toBe(1);

  await waitForExpiryHints("entity/counter/deleted-again");
  elapsedHours = 24 * 4;
  await waitUntil(async () => !(await listKeys("entity/counter/")).includes("deleted-again"));
  expect([await getEntity("kept").count(), await getEntity("recreated").count()]).toEqual([1, 7]);
});

test("a tombstone is collected although its node is killed as soon as it is stored", async () => {
  const cluster = await startFastForwardCluster({ entities: [counter] });
  await cluster.client.entity(counter, "a").add();
  const stopObserving = cluster.database.onWrite((key) => {
    if (key !== "entity/counter/a") return;
    // A kill at this instant would leave exactly these records.
    recordsAtKill = cluster.database.list(ALL_KEYS, Infinity).entries;
    stopObserving();
  });
  let recordsAtKill: ListedEntry[] = [];
  await cluster.client.entity(counter, "a").remove();

  const database = new MemoryDatabase();
  for (const { key, value } of recordsAtKill) database.write(key, value, ABSENT);
  expect(decodeEntityRecord(database.read("entity/counter/a")!.value, "a").state).toBeUndefined();
  // 40 days later, as after a long shutdown or a restore.
  const runtime = {
    ...createRuntimeWithDelays(() => 1),
    wallNow: () => cluster.runtime.wallNow() + 40 * 24 * HOUR_MS,
  };
  const collector = new GarbageCollector(runtime, new MemoryStore(runtime, database), silentLog, () => true);
  onTestFinished(() => collector.stop());
  await waitUntil(() => database.list("expiry/", 1).entries.length === 0);
  expect(database.read("entity/counter/a")).toBeUndefined();
});
