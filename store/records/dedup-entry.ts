/**
 * An entry of an entity's dedup table. The first character of its name is its kind:
 *
 *   kKEY               the reply to the command with that idempotency key
 *   cCALLER            a caller's low watermark, and its replies at or above it
 *   rCALLER:SEQUENCE   one reply that is too large for its caller's entry
 */
import { LRUCache } from "lru-cache";
import { ENTITY_CALLER_PREFIX, splitCallerId } from "../../core/ids.ts";
import { decodeOrThrowUnreadable } from "../unreadable-error.ts";

/** 24 hours, plus a margin for skew between the clock that stamps an entry and the clock that deletes it. */
const RETENTION_MS = 24 * 3_600_000 + 10 * 60_000;
/** A send is retried for this long. Its target retains the entry for `RETENTION_MS` longer. */
export const MESSAGE_TTL_MS = 7 * 24 * 3_600_000;
/** Estimates of the JSON around a name and around a reply. */
const ENTRY_OVERHEAD_BYTES = 40;
const REPLY_OVERHEAD_BYTES = 12;

/** Entities share the name of a caller's entry, so comparing it reads no string of their own. That saves about 3% of a call. */
const callerEntryNames = new LRUCache<string, string>({
  max: 1024,
  memoMethod: (caller) => `c${splitCallerId(caller).storedId}`,
});
let lastCaller = { caller: "", entryName: "c" };

export function getEntryName({ caller, idempotencyKey }: { caller: string; idempotencyKey: string }): string {
  if (idempotencyKey !== "") return `k${idempotencyKey}`;
  if (caller !== lastCaller.caller) lastCaller = { caller, entryName: callerEntryNames.memo(caller) };
  return lastCaller.entryName;
}

export const getReplyEntryName = (caller: string, sequence: number) =>
  `r${splitCallerId(caller).storedId}:${sequence}`;

export const isReplyEntryName = (name: string) => name[0] === "r";

export function getRetentionMs(name: string): number {
  const isSenderEntry = name[0] !== "k" && name[1] === ENTITY_CALLER_PREFIX;
  return RETENTION_MS + (isSenderEntry ? MESSAGE_TTL_MS : 0);
}

const appendItem = <Item>(items: Item[] | undefined, item: Item) => (items ? items.concat(item) : [item]);

export class DedupEntry {
  readonly name: string;
  /** The wall time of the last added reply. */
  updatedAt = 0;
  /** Increases with each added reply, so that 2 copies of the entry can be ordered. */
  entryVersion = 0;
  /** The caller's highest low watermark. No call below it may run, which is why its reply can be pruned. */
  lowWatermark = 0;
  /** For an idempotency key: a hash of the call that first used it. */
  fingerprint = "";
  sizeBytes: number;
  /** Most entries only ever hold 1 reply, and the arrays would add about 400 bytes to each. */
  private newestSequence = 0;
  private newestReply: string | undefined;
  /** Parallel arrays in ascending order of sequence. Never empty. */
  private older: { sequences: number[]; replies: string[] } | undefined;
  /** Null if the entry has been encoded once since it changed. */
  private cachedJson: string | null | undefined;

  constructor(name: string) {
    this.name = name;
    this.sizeBytes = ENTRY_OVERHEAD_BYTES + name.length;
  }

  get expiresAt(): number {
    return this.updatedAt + getRetentionMs(this.name);
  }

  get replyCount(): number {
    return (this.older?.replies.length ?? 0) + (this.newestReply === undefined ? 0 : 1);
  }

  get oldestReply(): string | undefined {
    return this.older ? this.older.replies[0] : this.newestReply;
  }

  isExpired(wallNow: number): boolean {
    return this.expiresAt < wallNow;
  }

  /** For 2 copies of 1 entry. An entry that is created again after it expired restarts its version. */
  isNewerThan(other: DedupEntry): boolean {
    return (this.updatedAt - other.updatedAt || this.entryVersion - other.entryVersion) > 0;
  }

  copy(name: string, mapReply = (reply: string) => reply): DedupEntry {
    const fields = JSON.parse(this.toJson()) as StoredFields;
    fields[0] = name;
    fields[6] = fields[6].map(mapReply);
    return decodeDedupEntry(fields);
  }

  getReply(sequence: number): string | undefined {
    if (sequence >= this.newestSequence)
      return sequence === this.newestSequence ? this.newestReply : undefined;
    return this.older?.replies[this.older.sequences.indexOf(sequence)];
  }

  addReply(sequence: number, reply: string, wallNow: number): void {
    if (this.newestReply !== undefined && sequence < this.newestSequence) {
      const { sequences, replies } = (this.older ??= { sequences: [], replies: [] });
      const index = sequences.findLastIndex((other) => other < sequence) + 1;
      sequences.splice(index, 0, sequence);
      replies.splice(index, 0, reply);
    } else {
      if (this.newestReply !== undefined) {
        this.older ??= { sequences: [], replies: [] };
        this.older.sequences.push(this.newestSequence);
        this.older.replies.push(this.newestReply);
      }
      this.newestSequence = sequence;
      this.newestReply = reply;
    }
    this.sizeBytes += REPLY_OVERHEAD_BYTES + reply.length;
    this.updatedAt = Math.max(this.updatedAt, wallNow);
    this.entryVersion++;
    this.cachedJson = undefined;
  }

  /** If the oldest reply is below `lowWatermark`, deletes it and returns its sequence. */
  pruneOldestReply(): number | undefined {
    const { older, oldestReply } = this;
    const sequence = older ? older.sequences[0]! : this.newestSequence;
    if (oldestReply === undefined || sequence >= this.lowWatermark) return undefined;
    this.sizeBytes -= REPLY_OVERHEAD_BYTES + oldestReply.length;
    older?.sequences.shift();
    older?.replies.shift();
    if (!older) this.newestReply = undefined;
    else if (older.replies.length === 0) this.older = undefined;
    return sequence;
  }

  advanceLowWatermark(lowWatermark: number): void {
    this.lowWatermark = lowWatermark;
    this.cachedJson = undefined;
  }

  /** `shouldCache` retains the text for the next write, as does a second call without a change. */
  toJson(shouldCache = false): string {
    if (this.cachedJson) return this.cachedJson;
    const { name, updatedAt, entryVersion, lowWatermark, fingerprint, older, newestReply } = this;
    const hasReply = newestReply !== undefined;
    const sequences = hasReply ? appendItem(older?.sequences, this.newestSequence) : [];
    const replies = hasReply ? appendItem(older?.replies, newestReply) : [];
    const json = JSON.stringify([
      name,
      updatedAt,
      entryVersion,
      lowWatermark,
      fingerprint,
      sequences,
      replies,
    ]);
    this.cachedJson = shouldCache || this.cachedJson === null ? json : null;
    return json;
  }

  /** A segment has the name as the entry's key, so this omits it. */
  toSegmentJson(): string {
    return `[${this.toJson().slice(JSON.stringify(this.name).length + 2)}`;
  }
}

type StoredFields = [string, number, number, number, string, number[], string[]];

export function decodeDedupEntry(fields: unknown): DedupEntry {
  const [name, updatedAt, entryVersion, lowWatermark, fingerprint, sequences, replies] =
    fields as StoredFields;
  const isValid =
    [name, fingerprint, ...replies].every((text) => typeof text === "string") &&
    [updatedAt, entryVersion, lowWatermark, ...sequences].every(Number.isFinite) &&
    sequences.length === replies.length;
  if (!isValid) throw new Error("a dedup entry is incomplete");
  const entry = new DedupEntry(name);
  for (const [index, reply] of replies.entries()) entry.addReply(sequences[index]!, reply, updatedAt);
  entry.updatedAt = updatedAt;
  entry.entryVersion = entryVersion;
  entry.lowWatermark = lowWatermark;
  entry.fingerprint = fingerprint;
  return entry;
}

/** `subject` names its page in errors. */
export function decodeSegmentEntry(name: string, text: string, subject: string): DedupEntry {
  return decodeOrThrowUnreadable(`a dedup entry of ${subject}`, () =>
    decodeDedupEntry([name, ...(JSON.parse(text) as unknown[])]),
  );
}

/** Decodes an entry that has a key of its own. `subject` names the entity's record in errors. */
export function decodeSpilledEntry(text: string, subject: string): DedupEntry {
  return decodeOrThrowUnreadable(`a dedup entry of ${subject}`, () => decodeDedupEntry(JSON.parse(text)));
}
