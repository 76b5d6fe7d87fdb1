import { expect, test } from "vitest";
import { type Damage, verifyStore } from "../../../admin/backup/verify.ts";
import { systemRuntime } from "../../../core/runtime.ts";
import { defineEntity } from "../../../entity/index.ts";
import { ABSENT, listAll, type Store } from "../../../store/store.ts";
import { catalogDefinition, createCatalogUpdate } from "../../checker/catalog.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { createEmptyStore, createStores, exportToText, importFromText } from "../../support/backups.ts";
import { SeededRandom } from "../../support/seeded-random.ts";
import { runConcurrently } from "../../support/sequence.ts";
import { stores } from "../../support/stores.ts";
import { waitUntil } from "../../support/wait-until.ts";

const catalog = defineEntity(catalogDefinition);

async function listDamage(store: Store): Promise<Damage[]> {
  const damages: Damage[] = [];
  await verifyStore(systemRuntime, store, { onDamage: (damage) => damages.push(damage), onProgress() {} });
  return damages;
}

test.for(stores)(
  "$name: collections are stored, verified, exported and deleted with default settings",
  async ({ url }, { skip }) => {
    const random = new SeededRandom(1);
    const source = await startCluster({ entities: [catalog], storeUrl: await url(skip) });
    for (const id of ["kept", "deleted"])
      await runConcurrently(60, (index) =>
        source.client.entity(catalog, id).update(createCatalogUpdate(random, index, 500, 500)),
      );
    const expected = await source.client.entity(catalog, "kept").audit();
    expect([expected.appliedIds.length, expected.violation]).toEqual([60, undefined]);
    await waitUntil(async () => (await listAll(source.store, "child/catalog/deleted/")).length > 3);
    await source.client.entity(catalog, "deleted").remove();
    await waitUntil(async () => (await listAll(source.store, "child/catalog/deleted/")).length === 0);
    expect(await listDamage(source.store)).toEqual([]);
    await Promise.all([...source.routers, ...source.nodes].map((server) => server.stop()));

    const target = await createEmptyStore();
    await importFromText(target.stores, await exportToText(createStores(source.store)));
    const restored = await startCluster({ entities: [catalog], storeUrl: target.url });
    expect(await restored.client.entity(catalog, "kept").audit()).toEqual(expected);
  },
);

test("inspect lists the collections, and verify names a missing page and a leaked one", async () => {
  const cluster = await startCluster({ entities: [catalog] });
  const { client, store } = cluster;
  const update = { commandId: 1, setKeys: ["1"], deleteKeys: [], keptCount: 0, valueLength: 3000 };
  await client.entity(catalog, "a").update(update);
  expect((await cluster.runAdminOperation("inspect", { type: "catalog", id: "a" })).collections).toEqual([
    { name: "items", kind: "sortedMap", entryCount: 1, firstIndex: 0 },
    { name: "log", kind: "list", entryCount: 0, firstIndex: 1 },
  ]);
  const [page] = await waitUntil(async () => {
    const pages = await listAll(store, "child/");
    return pages.length > 0 && pages;
  });
  await store.remove(page!.key, page!.revision);
  await store.put("child/catalog/b/epoch.1", page!.value, ABSENT);
  expect(await listDamage(store)).toEqual(
    expect.arrayContaining([
      { key: page!.key, reason: expect.stringContaining("missing") },
      { key: "child/catalog/b/epoch.1", reason: "no record leads to this page" },
    ]),
  );
});
