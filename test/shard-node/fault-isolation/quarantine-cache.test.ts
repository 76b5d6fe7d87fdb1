import { expect, onTestFinished, test } from "vitest";
import { listQuarantine, releaseQuarantine } from "../../../admin/quarantine.ts";
import { addEntry, COOLDOWN_MS, updateQuarantineEntries } from "../../../cluster/quarantine.ts";
import { silentLog, systemRuntime } from "../../../core/runtime.ts";
import { EntityIdentity } from "../../../shard-node/activation/entity-identity.ts";
import { QuarantineCache } from "../../../shard-node/fault-isolation/quarantine-cache.ts";
import { counter } from "../../fixtures/counter.ts";
import { createQuarantineEntry } from "../../fixtures/quarantine-entry.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { waitUntil } from "../../support/wait-until.ts";

const createIdentity = (id: string) => new EntityIdentity(counter, id, id, 0);

test("a quarantine entry with a cooldown expires, and one without lasts until an operator releases it", async () => {
  const { store } = await startCluster({ entities: [], nodeCount: 0, routerCount: 0 });
  let clockOffsetMs = 0;
  const cache = new QuarantineCache(
    { ...systemRuntime, now: () => systemRuntime.now() + clockOffsetMs },
    store,
    silentLog,
  );
  onTestFinished(() => cache.close());
  await updateQuarantineEntries(store, addEntry({ ...createQuarantineEntry("carol"), method: "(migrate)" }));
  await updateQuarantineEntries(
    store,
    addEntry(createQuarantineEntry("alice", { scope: "entity", until: "cooled" })),
  );
  await waitUntil(() => cache.getQuarantineError(createIdentity("alice"), "add"));
  expect(cache.getQuarantineError(createIdentity("bob"), "add")).toBeUndefined();
  expect(cache.getQuarantineError(createIdentity("alice"), "count")).toBeUndefined();

  clockOffsetMs = COOLDOWN_MS;
  await waitUntil(() => !cache.getQuarantineError(createIdentity("alice"), "add"));
  expect(cache.getQuarantineError(createIdentity("bob"), "(migrate)")).toMatchObject({ code: "quarantined" });

  await expect(
    releaseQuarantine({ store, runtime: systemRuntime }, { type: "counter", method: "add" }),
  ).rejects.toThrow('"counter add" is not quarantined; quarantined methods: counter (migrate)');
  await releaseQuarantine({ store, runtime: systemRuntime }, { type: "counter", method: "(migrate)" });
  await waitUntil(() => !cache.getQuarantineError(createIdentity("carol"), "(migrate)"));
  expect(await listQuarantine({ store })).toEqual({ bans: [] });
});
