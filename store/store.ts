/**
 * The interface of a database: text values under text keys, changed by compare-and-set.
 *
 * A key is segments joined by "/". A segment is any well-formed text without "/", and is never empty.
 * Build one from users' text with `encodeKeySegment`.
 */
import { hash } from "node:crypto";
import { ShardlingError } from "../core/errors.ts";
import { exceedsBytes, quote } from "../core/text.ts";

export const MAX_KEY_BYTES = 1500;
export const MAX_STORED_BYTES = 10 * 1024 * 1024;
/** Below the 1,000 messages of a NATS atomic batch. */
export const MAX_COMMIT_OPERATIONS = 900;
export const MAX_COMMIT_BYTES = 14 * 1024 * 1024;
/** A page ends early once its values reach this total length. */
export const MAX_PAGE_LENGTH = 8 * 1024 * 1024;
const LIST_PAGE_SIZE = 1000;

/** The prefix that matches every key. */
export const ALL_KEYS = "";

/** Opaque. A key never has the same revision twice, even after it was removed and created again. */
export type Revision = number;

/** The revision to expect of a key that does not exist. */
export const ABSENT: Revision = 0;

export interface StoredValue {
  value: string;
  revision: Revision;
  /** Set if release 0.1 wrote the record. `value` is already converted to the current format. */
  isFormat1?: true;
}

export interface ListedEntry extends StoredValue {
  key: string;
}

/** A record that exists, but whose value cannot be trusted. */
export interface DamagedRecord {
  key: string;
  /** A write that expects it replaces the record. Undefined if the adapter cannot read it. */
  revision: Revision | undefined;
  reason: string;
}

export class DamagedRecordError extends ShardlingError {
  readonly record: DamagedRecord;

  constructor(record: DamagedRecord) {
    super(
      "unreadable",
      `stored record ${quote(record.key)} is damaged and was not modified: ${record.reason}`,
    );
    this.record = record;
  }
}

export interface Page {
  entries: ListedEntry[];
  /** Records that are omitted from `entries`. Absent if there are none. */
  damaged?: DamagedRecord[];
  /** Pass it to `list` for the next page. Absent on the last. */
  cursor?: string;
}

/**
 * accepted: synced to disk.
 * conflict: the key was not at the expected revision. The cause may be an earlier attempt at this same write.
 * unknown:  the write may have committed, or may commit at any later time while the revision still matches.
 */
export type WriteResult =
  | { outcome: "accepted"; revision: Revision }
  | { outcome: "conflict" }
  | { outcome: "unknown"; cause: unknown };

/** `check` modifies nothing: it only makes the commit conditional on the key's revision. */
export type Operation =
  | { kind: "put"; key: string; value: string; expected: Revision }
  | { kind: "remove" | "check"; key: string; expected: Revision };

/** As `WriteResult`, for all operations together. `revisions[i]` is the revision of operation i's key after the commit. */
export type CommitResult =
  { outcome: "accepted"; revisions: Revision[] } | Exclude<WriteResult, { outcome: "accepted" }>;

/** Puts that do not depend on each other. The arrays are parallel and not empty, and a key may occur twice. */
export interface PutGroup {
  readonly keys: readonly string[];
  readonly values: readonly string[];
  readonly expected: readonly Revision[];
  /** Set by `ChecksummedStore`: the adapter adds the envelopes of checksum.ts to `values`, on any thread. */
  readonly needsEnvelopes?: boolean;
}

export const CONFLICT = -1;
export const UNKNOWN = -2;

export interface GroupResult {
  /** For each put: its new revision, `CONFLICT` or `UNKNOWN`, which mean the same as in `WriteResult`. */
  revisions: readonly number[];
  /** Of the first `UNKNOWN`. */
  cause?: unknown;
}

export interface CommitOptions {
  /** The caller can recover if a storage failure applies only a prefix of the operations, as on a NATS stream with 1 replica. */
  toleratesPrefix?: boolean;
}

export interface Store {
  /** Whether `readSnapshot` succeeds while other connections write. */
  readonly supportsLiveSnapshot: boolean;
  /** If false, `list` reflects every write that was committed before it started. */
  readonly listingsMayLag: boolean;
  /**
   * Linearizable, and returns only what survives a power failure or failover.
   * Rejects with `DamagedRecordError` for a damaged record, and with another error if the store is unavailable.
   */
  get(key: string): Promise<StoredValue | undefined>;
  /** A cheaper read for polling. It may lag. */
  peek(key: string): Promise<StoredValue | undefined>;
  /** Never rejects. Concurrent writes are batched by the adapter. */
  put(key: string, value: string, expected: Revision): Promise<WriteResult>;
  /** As a `put` of each key: some may be accepted and others not. Never rejects. */
  putGroup(group: PutGroup): Promise<GroupResult>;
  /** Never rejects. When accepted, the revision is `ABSENT`. */
  remove(key: string, expected: Revision): Promise<WriteResult>;
  /** Applies every operation or none, serializably with all other writes. Keys must be distinct. Never rejects. */
  commit(operations: readonly Operation[], options?: CommitOptions): Promise<CommitResult>;
  /**
   * Each record under `prefix` exactly once, in unspecified order, as of one instant after the iteration starts and before
   * its first page. The iteration throws rather than complete with any other result. Pages have no cursor.
   */
  readSnapshot(prefix: string): AsyncIterable<Page>;
  /** Describes damage that is not attributable to a key, such as a corrupt index or lost messages. May scan the whole store. */
  checkIntegrity(): Promise<string[]>;
  /** Throws if the storage is full. For a store that can tell before a write fails, such as one in local files. */
  checkFreeSpace?(): void;
  /** Throws if `commit` refuses to change several keys without `toleratesPrefix`. */
  checkAtomicCommits?(): void;
  /**
   * Keys under `prefix`, which ends with "/" or is `ALL_KEYS`, in unspecified order. See `listingsMayLag`.
   * A key that exists throughout is listed; one that is rewritten concurrently may be listed twice.
   */
  list(prefix: string, limit: number, cursor?: string): Promise<Page>;
  /** Calls `onChange` when `key` may have changed. Notifications can be lost, so callers also poll. Returns `unwatch`. */
  watch(key: string, onChange: () => void): () => void;
  close(): Promise<void>;
}

const MAX_SEGMENT_BYTES = 600;
const HASH_PREFIX = "%h";

/** Distinct texts give distinct segments. A segment above `MAX_SEGMENT_BYTES` is replaced by a hash. */
export function encodeKeySegment(text: string): string {
  const escaped = /[%/]/.test(text) ? text.replaceAll("%", "%25").replaceAll("/", "%2F") : text;
  if (!exceedsBytes(escaped, MAX_SEGMENT_BYTES)) return escaped;
  return HASH_PREFIX + hash("sha256", text, "base64url");
}

/** Returns undefined for a hash. */
export function decodeKeySegment(text: string): string | undefined {
  return text.startsWith(HASH_PREFIX) ? undefined : text.replaceAll("%2F", "/").replaceAll("%25", "%");
}

export async function* listPages(store: Pick<Store, "list">, prefix: string): AsyncGenerator<Page> {
  let cursor: string | undefined;
  do {
    const page = await store.list(prefix, LIST_PAGE_SIZE, cursor);
    yield page;
    cursor = page.cursor;
  } while (cursor !== undefined);
}

/** For prefixes that hold few keys. Omits damaged records. */
export async function listAll(store: Pick<Store, "list">, prefix: string): Promise<ListedEntry[]> {
  const entriesByKey = new Map<string, ListedEntry>();
  for await (const { entries } of listPages(store, prefix))
    for (const entry of entries) entriesByKey.set(entry.key, entry);
  return [...entriesByKey.values()];
}
