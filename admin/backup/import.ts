/**
 * Writes a backup into a stopped cluster that has no entities.
 *
 * It never merges: an entity record combined with dedup entries from another time would return replies for commands
 * that it has not applied. A marker in the state store (`IMPORT_KEY`) prevents nodes and routers from starting until the
 * last write. Each write is a create that also succeeds if the value is already there, so a rerun resumes the import.
 */
import { assertClusterStopped } from "../../cluster/membership/cluster-liveness.ts";
import { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import { getStateStore, pairStores, type Stores } from "../../cluster/store-pairing.ts";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { silentLog } from "../../core/runtime.ts";
import { quote } from "../../core/text.ts";
import { mergeTypeCatalogs } from "../../placement/type-catalog.ts";
import { upgradeStores } from "../../server/upgrade-stores.ts";
import {
  BACKUP_PREFIXES,
  ENTITY_DATA_PREFIXES,
  hasPrefix,
  IMPORT_KEY,
  PENDING_WORK_INDEX_PREFIX,
  RECORD_PREFIX,
} from "../../store/records/keys.ts";
import { ABSENT, ALL_KEYS, type Store } from "../../store/store.ts";
import type { BackupBlock, BackupHeader, BackupRecord } from "./file-format.ts";
import { createIndexRecord } from "./index-record.ts";
import { RetryingStore } from "./retrying-store.ts";

const REPLACE_HINT =
  "import into an empty store or another --cluster, or delete the existing entities with --replace";

export interface ImportOptions {
  /** Deletes the cluster's entities first. */
  replace?: boolean | undefined;
  onRecord?: (key: string) => void;
  /** The record was stored unchanged, with no entry in the pending-work index. */
  onUnindexed?: (key: string, reason: string) => void;
}

const createNotEmptyError = (problem: string) =>
  new ShardlingError("invalid_input", `${problem}; ${REPLACE_HINT}`);

async function exceedsRecordCount(stateStore: RetryingStore, maxRecordCount: number): Promise<boolean> {
  let recordCount = 0;
  for (const prefix of ENTITY_DATA_PREFIXES)
    for await (const { entries, damaged = [] } of stateStore.listPages(prefix))
      if ((recordCount += entries.length + damaged.length) > maxRecordCount) return true;
  return false;
}

async function addTypes({ runtime, store }: Stores, { types }: BackupHeader): Promise<void> {
  const tableCache = new ShardTableCache(runtime, store, silentLog);
  await tableCache
    // The backup may predate an index, so every index is backfilled again.
    .update((table) => ({ ...table, indexes: undefined, types: mergeTypeCatalogs(table.types, types) }))
    .finally(() => tableCache.close());
}

/** Damage to the store's structure would abort the deletion after readable records have been deleted. */
async function assertReplaceable(store: Store, stateStore: RetryingStore): Promise<void> {
  const problems = await store.checkIntegrity();
  for await (const { damaged = [] } of problems.length > 0 ? [] : stateStore.listPages(ALL_KEYS))
    for (const { key, revision } of damaged)
      if (revision === undefined) problems.push(`${quote(key)} cannot be deleted`);
  if (problems.length === 0) return;
  throw new ShardlingError(
    "unreadable",
    `the store is damaged and was not modified: ${problems[0]}; import into a new store or another --cluster instead`,
  );
}

/** Returns whether it resumes an earlier import. Every check precedes the first write of entity data. */
async function beginImport(
  stores: Stores,
  stateStore: RetryingStore,
  header: BackupHeader,
  replace: boolean,
) {
  await assertClusterStopped(stores);
  await pairStores(stores);
  await upgradeStores(stores, silentLog);
  const marker = await stateStore.get(IMPORT_KEY);
  if (!replace && !marker && (await exceedsRecordCount(stateStore, 0)))
    throw createNotEmptyError("the cluster already has entities");
  if (replace) await assertReplaceable(getStateStore(stores), stateStore);
  await addTypes(stores, header);
  if (!marker) await stateStore.create(IMPORT_KEY, header.takenAt);
  if (!replace) return marker !== undefined;
  for await (const { entries, damaged = [] } of stateStore.listPages(ALL_KEYS)) {
    // Whatever its prefix, a damaged key may be an entity's, and would keep that entity unreadable.
    const obsoleteEntries = [
      ...entries.filter(({ key }) => hasPrefix([...BACKUP_PREFIXES, PENDING_WORK_INDEX_PREFIX], key)),
      ...damaged,
    ];
    await Promise.all(
      obsoleteEntries.map(({ key, revision = ABSENT }) => stateStore.remove(key, { revision })),
    );
  }
  return false;
}

function getRecordsToWrite(
  record: BackupRecord,
  header: BackupHeader,
  { onUnindexed }: ImportOptions,
): BackupRecord[] {
  const [key] = record;
  if (!hasPrefix(BACKUP_PREFIXES, key))
    throw new ShardlingError(
      "unreadable",
      `the backup contains the key ${quote(key)}, which is not entity data`,
    );
  if (!key.startsWith(RECORD_PREFIX)) return [record];
  try {
    const indexRecord = createIndexRecord(record, header.types);
    return indexRecord ? [record, indexRecord] : [record];
  } catch (error) {
    onUnindexed?.(key, getErrorMessage(error));
    return [record];
  }
}

export async function importBackup(
  stores: Stores,
  blocks: AsyncIterable<BackupBlock>,
  options: ImportOptions = {},
) {
  const stateStore = new RetryingStore(stores.runtime, getStateStore(stores));
  let isResumed: boolean | undefined;
  let isSnapshot = true;
  let recordCount = 0;
  for await (const block of blocks) {
    const { header, records } = block;
    ({ isSnapshot } = block);
    isResumed ??= await beginImport(stores, stateStore, header, options.replace ?? false);
    const writes = records.flatMap((record) => getRecordsToWrite(record, header, options));
    const createResults = await Promise.all(writes.map(([key, value]) => stateStore.create(key, value)));
    const conflictingRecord = writes[createResults.indexOf(false)];
    if (conflictingRecord)
      throw createNotEmptyError(
        `the value of ${quote(conflictingRecord[0])} in the store differs from the backup`,
      );
    for (const [key] of records) {
      if (hasPrefix(ENTITY_DATA_PREFIXES, key)) recordCount++;
      options.onRecord?.(key);
    }
  }
  if (isResumed && (await exceedsRecordCount(stateStore, recordCount)))
    throw createNotEmptyError("the store has entities that are not in this backup");
  // A server that passed `checkStateStore` just before the marker was written has joined by now.
  await assertClusterStopped(stores);
  await stateStore.remove(IMPORT_KEY, await stateStore.get(IMPORT_KEY));
  return { isSnapshot };
}
