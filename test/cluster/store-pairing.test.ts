import { expect, test } from "vitest";
import { adoptStateStore, checkStateStore } from "../../cluster/store-pairing.ts";
import { ShardlingError } from "../../core/errors.ts";
import type { Store } from "../../store/store.ts";
import { StoreSpy } from "../support/store-spy.ts";
import { createEmptyStore, importFromText, SAMPLE_BACKUP, createStores } from "../support/backups.ts";

const createEmptyStores = (count: number) =>
  Promise.all(Array.from({ length: count }, async () => (await createEmptyStore()).store));
const checkPairing = (store: Store, stateStore?: Store) => checkStateStore(createStores(store, stateStore));
const getOutcomes = (checks: Promise<void>[]) =>
  Promise.all(
    checks.map((check) =>
      check.then(
        () => true,
        () => false,
      ),
    ),
  );

test("the check fails for a different state store, a missing one, or one that another cluster uses", async () => {
  const [store, stateStore, otherStore, secondClusterStore] = await createEmptyStores(4);
  expect(
    await getOutcomes([
      checkPairing(store, stateStore),
      checkPairing(store, stateStore),
      checkPairing(store, stateStore),
    ]),
  ).toEqual([true, true, true]);
  await expect(checkPairing(store, otherStore)).rejects.toThrow(
    "does not keep its state in that --state-store",
  );
  await expect(checkPairing(store)).rejects.toThrow("keeps its state in another store");
  await expect(checkPairing(secondClusterStore, stateStore)).rejects.toThrow(
    "belongs to a cluster with another --store",
  );
  await expect(checkPairing(stateStore)).rejects.toThrow("the state in --store belongs to a cluster");
  await checkPairing(store, stateStore);
  await checkPairing(secondClusterStore, otherStore);
});

test("a cluster with no separate state store accepts only its own store as --state-store", async () => {
  const [store, otherStore] = await createEmptyStores(2);
  await checkPairing(store);
  await checkPairing(store, store);
  await expect(checkPairing(store, otherStore)).rejects.toThrow("does not keep its state");
  await expect(checkPairing(otherStore, store)).rejects.toThrow("belongs to a cluster");
});

test("of 2 concurrent first processes with different pairings, exactly 1 starts", async () => {
  const [a, b, c, d, e, f] = await createEmptyStores(6);
  expect((await getOutcomes([checkPairing(a, b), checkPairing(a, c)])).filter(Boolean)).toHaveLength(1);
  expect((await getOutcomes([checkPairing(d, f), checkPairing(e, f)])).filter(Boolean)).toHaveLength(1);
});

test("the next process completes a pairing that a crash interrupted", async () => {
  const [store, stateStore] = await createEmptyStores(2);
  const crashingStore = new StoreSpy().wrapStore(stateStore, "first");
  crashingStore.put = async (...write) => (
    await stateStore.put(...write),
    { outcome: "unknown", cause: new ShardlingError("internal", "crash") }
  );
  await expect(checkPairing(store, crashingStore)).rejects.toThrow("crash");
  await checkPairing(store, stateStore);
  await expect(checkPairing(store)).rejects.toThrow("another store");
});

test("adoption invalidates the previous pairing of either store", async () => {
  const [store, stateStore, newStateStore, newStore] = await createEmptyStores(4);
  await checkPairing(store, stateStore);
  await adoptStateStore(createStores(store, newStateStore), { allowEmpty: true });
  expect(await getOutcomes([checkPairing(store, newStateStore), checkPairing(store, stateStore)])).toEqual([
    true,
    false,
  ]);
  await adoptStateStore(createStores(newStore, newStateStore));
  await checkPairing(newStore, newStateStore);
  await expect(checkPairing(store, newStateStore)).rejects.toThrow(
    "belongs to a cluster with another --store",
  );
});

test("after adopting an empty state store, servers do not start until an import or --allow-empty", async () => {
  const [{ store }, first, second] = [
    await createEmptyStore(),
    await createEmptyStore(),
    await createEmptyStore(),
  ];
  await importFromText(createStores(store, first.store), SAMPLE_BACKUP);
  const movedStores = createStores(store, second.store);
  await adoptStateStore(movedStores);
  await expect(checkStateStore(movedStores)).rejects.toThrow("has not finished");
  await adoptStateStore(movedStores, { allowEmpty: true });
  await checkStateStore(movedStores);
  await adoptStateStore(createStores(store, first.store));
  await checkStateStore(createStores(store, first.store));
});
