/** Writes 1 snapshot of the state store as a backup. The index of pending work is omitted: import rebuilds it. */
import { observeMembers } from "../../cluster/membership/cluster-liveness.ts";
import { decodeTable, TABLE_KEY } from "../../cluster/shard-table-record.ts";
import { checkStateStore, getStateStore, type Stores } from "../../cluster/store-pairing.ts";
import { ShardlingError } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { BACKUP_PREFIXES, ENTITY_DATA_PREFIXES, hasPrefix, IMPORT_KEY } from "../../store/records/keys.ts";
import { ALL_KEYS, type Page } from "../../store/store.ts";
import { type BackupHeader, type BackupRecord, encodeBackup } from "./file-format.ts";
import { RetryingStore } from "./retrying-store.ts";

/** Damage under any other prefix may be an entity's record with a corrupt key. */
const NON_ENTITY_PREFIXES = [
  "wake/",
  "expiry/",
  "state/",
  "cluster/",
  "member/",
  "report/",
  "crash/",
  "demand/",
  "history/",
];

export interface ExportOptions {
  onRecord?: (key: string) => void;
  /** If set, damage is reported here and a damaged record is exported as unreadable. Otherwise it fails the export. */
  onDamage?: ((description: string) => void) | undefined;
}

function reportDamage(description: string, { onDamage }: ExportOptions): void {
  if (onDamage) return onDamage(description);
  throw new ShardlingError(
    "unreadable",
    `${description}; run \`shardling verify\` to list all damage, or pass --allow-damaged to export the other records`,
  );
}

function* getBackupRecords({ entries, damaged = [] }: Page, options: ExportOptions): Generator<BackupRecord> {
  for (const { key, reason } of damaged) {
    if (hasPrefix(NON_ENTITY_PREFIXES, key)) continue;
    reportDamage(`${quote(key)} is damaged: ${reason}`, options);
    // No decoder accepts this value, so the restored entity is unreadable rather than absent.
    if (hasPrefix(ENTITY_DATA_PREFIXES, key)) yield [key, "damaged before the export"];
  }
  for (const { key, value } of entries) {
    if (key === IMPORT_KEY) throw new ShardlingError("unavailable", "an import started during the export");
    if (hasPrefix(BACKUP_PREFIXES, key)) yield [key, value];
  }
}

async function readTypeCatalog({ runtime, store }: Stores): Promise<BackupHeader["types"]> {
  const stored = await new RetryingStore(runtime, store).get(TABLE_KEY);
  if (stored) return decodeTable(stored.value).types;
  throw new ShardlingError("invalid_input", "no node has run on this store; check --store and --cluster");
}

/** Yields the backup's text. It throws before the end marker unless the backup is a complete point-in-time snapshot. */
export async function* exportBackup(stores: Stores, options: ExportOptions = {}): AsyncGenerator<string> {
  await readTypeCatalog(stores);
  await checkStateStore(stores);
  const wasRunning = (await observeMembers(stores)).liveMember !== undefined;
  if (wasRunning && !getStateStore(stores).supportsLiveSnapshot) {
    throw new ShardlingError(
      "unavailable",
      "the cluster is running, and NATS cannot take a point-in-time snapshot; stop its nodes and routers first, " +
        "or keep its entities in PostgreSQL with --state-store",
    );
  }
  const takenAt = new Date(stores.runtime.wallNow()).toISOString();
  const pages = getStateStore(stores).readSnapshot(ALL_KEYS)[Symbol.asyncIterator]();
  try {
    const firstPage = await pages.next();
    // Types are only ever added, so a catalog that is read after the snapshot began has all of its types.
    const types = await readTypeCatalog(stores);
    async function* readRecords(): AsyncGenerator<BackupRecord> {
      for (let page = firstPage; !page.done; page = await pages.next()) {
        for (const record of getBackupRecords(page.value, options)) {
          options.onRecord?.(record[0]);
          yield record;
        }
      }
      // A snapshot omits records that are missing from a corrupt index.
      for (const problem of await getStateStore(stores).checkIntegrity())
        reportDamage(`the store is damaged: ${problem}`, options);
    }
    yield* encodeBackup({ takenAt, wasRunning, types }, readRecords());
  } finally {
    await pages.return?.();
  }
}
