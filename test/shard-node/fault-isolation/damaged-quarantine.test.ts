import { expect, test } from "vitest";
import {
  addEntry,
  COOLDOWN_MS,
  QUARANTINE_KEY,
  type QuarantineEntry,
  updateQuarantineEntries,
} from "../../../cluster/quarantine.ts";
import { EntityIdentity } from "../../../shard-node/activation/entity-identity.ts";
import { QuarantineCache } from "../../../shard-node/fault-isolation/quarantine-cache.ts";
import { DamagedRecordError } from "../../../store/store.ts";
import {
  countLogLines,
  createUnreadableMatcher,
  DAMAGE_KINDS,
  damageRecord,
  startChecksummedCluster,
  truncateRecord,
} from "../../cluster/record-damage.ts";
import { counter } from "../../fixtures/counter.ts";
import { createQuarantineEntry } from "../../fixtures/quarantine-entry.ts";
import type { SimulatedCluster } from "../../harness/simulated-cluster.ts";

const createEntry = (method: string, until: QuarantineEntry["until"] = "released") =>
  createQuarantineEntry("x", { method, incident: method, until });

async function startQuarantineCache(cluster: SimulatedCluster, host: string) {
  const { runtime, store, log } = cluster.startProcess(host).environment;
  const cache = new QuarantineCache(runtime, store, log);
  await cache.refresh();
  return () =>
    ["old", "temporary", "new"].filter((method) =>
      cache.getQuarantineError(new EntityIdentity(counter, "x", "x", 0), method),
    );
}

test.each(DAMAGE_KINDS)(
  "an invalid %s in the quarantine leaves the last entries in effect until an operator releases one",
  async (kind) => {
    const cluster = await startChecksummedCluster(1);
    await cluster.runUntil(
      updateQuarantineEntries(cluster.store, () => [createEntry("old"), createEntry("temporary", "cooled")]),
    );
    const getQuarantinedMethods = await startQuarantineCache(cluster, "running");
    damageRecord(cluster, QUARANTINE_KEY, kind);
    await cluster.advance(30_000);
    expect(getQuarantinedMethods()).toEqual(["old", "temporary"]);
    expect(countLogLines(cluster, "running", QUARANTINE_KEY)).toBe(1);
    expect((await startQuarantineCache(cluster, "starting"))()).toEqual([]);
    await cluster.advance(COOLDOWN_MS);
    expect(getQuarantinedMethods()).toEqual(["old"]);

    await expect(cluster.runAdminOperation("listQuarantine")).rejects.toMatchObject(
      createUnreadableMatcher(QUARANTINE_KEY),
    );
    expect(await cluster.runAdminOperation("releaseQuarantine", { type: "counter", method: "old" })).toEqual({
      released: [],
      wasIncomplete: true,
    });
    await cluster.advance(1000);
    expect(getQuarantinedMethods()).toEqual([]);
    expect(await cluster.runAdminOperation("listQuarantine")).toEqual({ bans: [] });
  },
);

test("an entry added while the quarantine is damaged is stored, and does not remove the earlier entries", async () => {
  const cluster = await startChecksummedCluster(1);
  await cluster.runUntil(updateQuarantineEntries(cluster.store, addEntry(createEntry("old"))));
  const getQuarantinedMethods = await startQuarantineCache(cluster, "running");
  truncateRecord(cluster, QUARANTINE_KEY);
  await cluster.runUntil(updateQuarantineEntries(cluster.store, addEntry(createEntry("new"))));
  await cluster.advance(1000);
  expect(getQuarantinedMethods()).toEqual(["old", "new"]);
  expect(await cluster.runAdminOperation("listQuarantine")).toEqual({
    bans: [createEntry("new")],
    isIncomplete: true,
  });

  await cluster.runAdminOperation("releaseQuarantine", { type: "counter", method: "old" });
  await cluster.advance(1000);
  expect(getQuarantinedMethods()).toEqual(["new"]);
});

test("an update of a damaged record without a readable revision fails with the cause", async () => {
  const error = new DamagedRecordError({
    key: QUARANTINE_KEY,
    revision: undefined,
    reason: "the page is corrupt",
  });
  await expect(
    updateQuarantineEntries({ get: () => Promise.reject(error) } as never, addEntry(createEntry("new"))),
  ).rejects.toThrow(error);
});
