/** Store keys. docs/stored-format.md describes their values. */
import { encodeKeySegment } from "../store.ts";

/** `entity/TYPE/ID`: an entity's record. */
export const RECORD_PREFIX = "entity/";
/** `ledger/TYPE/ID/NAME`: a dedup entry that release 0.1 moved out of its record, or that a purge has erased. */
export const SPILL_PREFIX = "ledger/";
/** `child/TYPE/ID/NAME`: data that belongs to one record and is committed atomically with it. */
export const CHILD_PREFIX = "child/";
/** `unique/TYPE/INDEX/HASH`: the claim of a unique index's key, committed atomically with the record that holds it. */
export const UNIQUE_PREFIX = "unique/";
/** `purged/TYPE` and `purged/TYPE/HASH`: see purge-marker.ts. */
export const PURGED_PREFIX = "purged/";
/** `expiry/HOUR/ID`: a list of keys that expire in that hour. */
export const EXPIRY_PREFIX = "expiry/";
/** `wake/BUCKET/TYPE/ID`: an entry of the index of pending work, which the records determine. */
export const PENDING_WORK_INDEX_PREFIX = "wake/";

/** The data of entities, which nothing can rebuild. */
export const ENTITY_DATA_PREFIXES = [RECORD_PREFIX, SPILL_PREFIX, CHILD_PREFIX, UNIQUE_PREFIX, PURGED_PREFIX];
export const BACKUP_PREFIXES = [...ENTITY_DATA_PREFIXES, EXPIRY_PREFIX];

/** `member/INCARNATION`: a lease, in the cluster's store. */
export const MEMBER_PREFIX = "member/";
export const isLeaseKey = (key: string) => key.startsWith(MEMBER_PREFIX);

/** Exists from an import's first write to its last. */
export const IMPORT_KEY = "state/import";
/** In every store. Exists once all records that release 0.1 wrote have been rewritten in format 2. */
export const FORMAT_KEY = "state/format";
export const FORMAT_VALUE = "2";

export const hasPrefix = (prefixes: readonly string[], key: string) =>
  prefixes.some((prefix) => key.startsWith(prefix));

/** An entity's part of every store key. Records are stored by id, never by shard, so no move copies data. */
export function getEntityPath(type: string, idText: string): string {
  return `${type}/${encodeKeySegment(idText)}`;
}
