import { expect, test, vi } from "vitest";
import type { BackupRecord } from "../../../admin/backup/file-format.ts";
import { checkStateStore } from "../../../cluster/store-pairing.ts";
import { listAll, type Store } from "../../../store/store.ts";
import { wallet } from "../../fixtures/data/entities.ts";
import { defineMember, MEMBER_INDEXES } from "../../fixtures/member.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { StoreSpy } from "../../support/store-spy.ts";
import {
  createBackup,
  exportToText,
  createEmptyStore,
  parseHeader,
  importFromText,
  readRecords,
  SAMPLE_BACKUP,
  createStores,
  createStoresWithStoppedClock,
} from "../../support/backups.ts";

const createRecordValue = (state: number) => `{"write":"w","version":1,"dedup":[]}\n${state}`;
const createRecords = (count: number, state = 1) =>
  Array.from({ length: count }, (_, index): BackupRecord => [
    `entity/wallet/${1000 + index}`,
    createRecordValue(state),
  ]);
const countEntities = async (store: Store) => (await listAll(store, "entity/")).length;

async function createPartialImport() {
  const target = await createEmptyStore();
  const backup = await createBackup(createRecords(1500));
  await expect(importFromText(target.stores, backup.replace("wallet/2400", "wallet/240O"))).rejects.toThrow(
    "damaged",
  );
  return { ...target, backup };
}

test("an interrupted import writes no damaged record, blocks servers from starting, and can be resumed", async () => {
  const { store, stores, backup } = await createPartialImport();
  expect(await countEntities(store)).toBe(1000);
  await expect(checkStateStore(stores)).rejects.toThrow("has not finished");
  await expect(exportToText(stores)).rejects.toThrow("has not finished");
  await importFromText(stores, backup);
  await checkStateStore(stores);
  expect(await readRecords(await exportToText(stores))).toEqual(createRecords(1500));
});

test("a different backup can finish an interrupted import only with `replace`", async () => {
  const { stores } = await createPartialImport();
  await expect(importFromText(stores, await createBackup(createRecords(1, 2)))).rejects.toThrow(
    '"entity/wallet/1000" in the store differs from the backup',
  );
  await expect(importFromText(stores, await createBackup(createRecords(999)))).rejects.toThrow(
    "not in this backup",
  );
  await expect(checkStateStore(stores)).rejects.toThrow("has not finished");
  await importFromText(stores, await createBackup(createRecords(1, 2)), { replace: true });
  expect(await readRecords(await exportToText(stores))).toEqual(createRecords(1, 2));
});

test("an import changes no existing entity, and with `replace` removes all dedup and index entries", async () => {
  const { store, stores } = await createEmptyStore();
  await importFromText(stores, SAMPLE_BACKUP);
  await expect(importFromText(stores, await createBackup(createRecords(1)))).rejects.toThrow(
    "already has entities",
  );
  const conflictingHeader = {
    ...parseHeader(SAMPLE_BACKUP),
    types: { wallet: { id: ["x"], shardKey: ["x"], root: "wallet" } },
  };
  await expect(
    importFromText(stores, await createBackup([], conflictingHeader), { replace: true }),
  ).rejects.toThrow("never change");
  expect(await readRecords(await exportToText(stores))).toEqual(await readRecords(SAMPLE_BACKUP));
  await importFromText(stores, await createBackup(createRecords(1)), { replace: true });
  for (const prefix of ["ledger/", "wake/", "expiry/"]) expect(await listAll(store, prefix)).toEqual([]);
  expect(await countEntities(store)).toBe(1);
});

test("an import into a running cluster fails", async () => {
  const { store } = await startCluster({
    entities: [wallet],
    routerCount: 0,
    nodeOptions: { leaseMs: 3000 },
  });
  await expect(importFromText(createStoresWithStoppedClock(store), SAMPLE_BACKUP)).rejects.toThrow(
    'running (node "node-1" is renewing its lease)',
  );
  expect(await countEntities(store)).toBe(0);
});

test("an import resolves writes whose outcome is unknown", async () => {
  const { store, stores } = await createEmptyStore();
  const affectedKeys = new Set<string>();
  const lossyStore = new StoreSpy().wrapStore(store, "import");
  lossyStore.put = async (key, value, expected) => {
    const result = await store.put(key, value, expected);
    return key.startsWith("entity/") && !affectedKeys.has(key) && affectedKeys.add(key)
      ? { outcome: "unknown", cause: 0 }
      : result;
  };
  await importFromText(createStores(lossyStore), SAMPLE_BACKUP);
  expect(await readRecords(await exportToText(stores))).toEqual(await readRecords(SAMPLE_BACKUP));
});

test("a corrupt record is imported unchanged with a warning, and a membership key is rejected", async () => {
  const { stores } = await createEmptyStore();
  const records: BackupRecord[] = [
    ["entity/wallet/a", "{corrupt"],
    ["ledger/wallet/a/k1", "[]"],
  ];
  const onUnindexed = vi.fn();
  await importFromText(stores, await createBackup(records), { onUnindexed });
  expect(onUnindexed.mock.calls).toEqual([["entity/wallet/a", expect.stringContaining("corrupt")]]);
  expect(await readRecords(await exportToText(stores))).toEqual(records);
  await expect(
    importFromText((await createEmptyStore()).stores, await createBackup([["member/x", "{}"]])),
  ).rejects.toThrow("is not entity data");
});

test("an import restores indexes, and backfills those that the backup predates", async () => {
  const member = defineMember();
  const source = await startCluster({
    entities: [defineMember({ indexes: { byEmail: MEMBER_INDEXES.byEmail } })],
  });
  await source.client.entity(member, "a").update({ team: "red", email: "x" });
  const backup = await exportToText(createStores(source.store));
  const { url, stores } = await createEmptyStore();
  const replaced = await startCluster({ entities: [member], storeUrl: url });
  await replaced.client.entity(member, "b").update({ team: "red", email: "y" });
  await replaced.stop();

  await importFromText(stores, backup, { replace: true });
  const { client } = await startCluster({ entities: [member], storeUrl: url });
  await expect(client.entity(member, "c").update({ email: "x" })).rejects.toThrow("unique index byEmail");
  expect(await client.queryIndex(member, "byTeam", { key: "red" })).toEqual({ items: [{ id: "a" }] });
  await client.entity(member, "c").update({ email: "y" });
});
