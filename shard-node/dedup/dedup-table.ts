/**
 * Makes a command take effect once: it holds the entity's replies, and commits atomically with the state they belong to.
 *
 * A command with an idempotency key has an entry under that key. Any other is identified by its caller and sequence
 * number, and shares its caller's entry. The caller's low watermark (`call.mark` on the wire) is its oldest call that
 * still awaits a reply, so replies below it are pruned and calls below it never run.
 *
 * Entries are inline in the record until it grows, and then overflow into pages (spiller.ts). This file
 * does no I/O: a lookup that needs an overflow entry asks for a fetch.
 */
import type { Call } from "../../proto/frames.ts";
import { MAX_CALLS_PAST_WATERMARK } from "../../rpc/validation.ts";
import { DedupEntry, getEntryName, getReplyEntryName } from "../../store/records/dedup-entry.ts";
import { computeFingerprint, matchFingerprint } from "./fingerprint.ts";
import type { DedupGeneration } from "../../store/records/dedup-pages.ts";

/** Beyond this, a caller's replies get entries of their own, so that spilling can always shrink the table. */
const MAX_CALLER_ENTRY_BYTES = 64 * 1024;
/** Beyond this, no command runs until entries have been spilled. */
const MAX_INLINE_BYTES = 192 * 1024;
/** Stored in place of a reply that has an entry of its own. No encoded value starts with it. */
export const EXTERNAL_REPLY_MARKER = "@";
/** In a table with more entries than this, each entry retains its JSON for the next write. */
const MAX_UNCACHED_ENTRIES = 4;
const MAX_FETCHED_ENTRIES = 1024;

export type DedupLookup =
  | { kind: "new" }
  | { kind: "fetch"; entryName: string }
  | { kind: "duplicate"; reply: string }
  /** The same command, with other metadata or another token. */
  | { kind: "other-caller"; reply: string }
  | { kind: "key-reused" | "too-many-replies" | "out-of-order" | "below-watermark" | "reply-expired" };

export interface DedupChange {
  /** Replaces all of them. */
  readonly generations: readonly DedupGeneration[];
  /** The inline entries that they now hold, and the `entryVersion` of each copy. */
  readonly spilledVersions?: ReadonlyMap<DedupEntry, number> | undefined;
}

const NO_GENERATIONS: readonly DedupGeneration[] = [];
const NEW_CALL: DedupLookup = { kind: "new" };

export class DedupTable {
  /** Of the inline entries. */
  sizeBytes = 0;
  /** Until this wall time, entries may exist under `SPILL_PREFIX`. */
  spilledUntil: number;
  /** The pages of its overflow entries, newest first. Each change replaces the array. */
  generations: readonly DedupGeneration[];
  /** The inline entries. Most entities have 1, and a Map would add about 180 bytes to each activation. */
  private onlyEntry: DedupEntry | undefined;
  private entriesByName: Map<string, DedupEntry> | undefined;
  /** Overflow entries that are unchanged since they were read. Null: the store has none of that name. */
  private fetchedEntries: Map<string, DedupEntry | null> | undefined;
  /** Retained from `lookupCall` to `recordReply`, since a spill may remove it while its command runs. */
  private lookedUpEntry: DedupEntry | null | undefined;
  /** The wall time, in minutes, at which it last deleted its expired entries. */
  private sweptMinute = 0;

  constructor(entries: readonly DedupEntry[], spilledUntil: number, generations = NO_GENERATIONS) {
    this.generations = generations;
    this.spilledUntil = spilledUntil;
    for (const entry of entries) this.insertEntry(entry);
  }

  /** The inline entries, oldest first. */
  get entries(): Iterable<DedupEntry> {
    return this.entriesByName?.values() ?? (this.onlyEntry ? [this.onlyEntry] : []);
  }

  get entryCount(): number {
    return this.entriesByName?.size ?? (this.onlyEntry ? 1 : 0);
  }

  get isFull(): boolean {
    return this.sizeBytes > MAX_INLINE_BYTES;
  }

  /** The wall time at which its last entry, inline or not, expires. */
  get expiresAt(): number {
    return [...this.entries, ...this.generations].reduce(
      (latest, { expiresAt }) => Math.max(latest, expiresAt),
      this.spilledUntil,
    );
  }

  getInlineEntry(name: string): DedupEntry | undefined {
    return this.onlyEntry?.name === name ? this.onlyEntry : this.entriesByName?.get(name);
  }

  /** Returns null if there is no such entry, and undefined if only a fetch can tell. */
  findEntry(name: string, wallNow: number): DedupEntry | null | undefined {
    const entry =
      this.getInlineEntry(name) ??
      (this.spilledUntil < wallNow && this.generations.length === 0 ? null : this.fetchedEntries?.get(name));
    return entry?.isExpired(wallNow) ? null : entry;
  }

  /** Also advances the caller's low watermark. */
  lookupCall(call: Call, wallNow: number): DedupLookup {
    const { sequence, mark: lowWatermark, after: predecessorSequence } = call;
    const entryName = getEntryName(call);
    const entry = (this.lookedUpEntry = this.findEntry(entryName, wallNow));
    if (entry === undefined) return { kind: "fetch", entryName };
    if (entry === null) return predecessorSequence === 0 ? NEW_CALL : { kind: "out-of-order" };
    if (call.idempotencyKey !== "") {
      const kind = matchFingerprint(call, entry.fingerprint);
      return kind === "key-reused" ? { kind } : { kind, reply: entry.oldestReply! };
    }
    if (sequence < entry.lowWatermark) return { kind: "below-watermark" };
    if (lowWatermark > entry.lowWatermark) this.pruneReplies(entry, call);

    const reply = entry.getReply(sequence);
    if (reply === undefined) {
      const awaitsPredecessor =
        predecessorSequence > 0 &&
        predecessorSequence >= entry.lowWatermark &&
        entry.getReply(predecessorSequence) === undefined;
      if (awaitsPredecessor) return { kind: "out-of-order" };
      return entry.replyCount < MAX_CALLS_PAST_WATERMARK ? NEW_CALL : { kind: "too-many-replies" };
    }
    if (reply !== EXTERNAL_REPLY_MARKER) return { kind: "duplicate", reply };
    const replyEntryName = getReplyEntryName(call.caller, sequence);
    const replyEntry = this.findEntry(replyEntryName, wallNow);
    if (replyEntry === undefined) return { kind: "fetch", entryName: replyEntryName };
    return replyEntry === null
      ? { kind: "reply-expired" }
      : { kind: "duplicate", reply: replyEntry.oldestReply! };
  }

  /** `call` must be the call that was looked up last, with the result "new", unless its `entry` has been retained since. */
  recordReply(
    call: Call,
    reply: string,
    wallNow: number,
    entry = this.lookedUpEntry ?? new DedupEntry(getEntryName(call)),
  ): void {
    if (call.idempotencyKey !== "") {
      entry.fingerprint = computeFingerprint(call);
      return this.addReply(entry, 0, reply, wallNow);
    }
    if (call.mark > entry.lowWatermark) entry.advanceLowWatermark(call.mark);
    const fitsInEntry = entry.sizeBytes + reply.length <= MAX_CALLER_ENTRY_BYTES;
    if (!fitsInEntry)
      this.addReply(new DedupEntry(getReplyEntryName(call.caller, call.sequence)), 0, reply, wallNow);
    this.addReply(entry, call.sequence, fitsInEntry ? reply : EXTERNAL_REPLY_MARKER, wallNow);
  }

  /** An entry that has changed since it was copied stays inline, where it hides that copy. */
  applyChange({ generations, spilledVersions }: DedupChange): void {
    this.generations = generations;
    for (const [entry, version] of spilledVersions ?? [])
      if (this.getInlineEntry(entry.name) === entry && entry.entryVersion === version)
        this.deleteEntry(entry.name);
  }

  deleteEntry(name: string): void {
    this.sizeBytes -= this.getInlineEntry(name)?.sizeBytes ?? 0;
    if (this.onlyEntry?.name === name) this.onlyEntry = undefined;
    this.entriesByName?.delete(name);
  }

  addFetchedEntries(entries: [name: string, entry: DedupEntry | null][]): void {
    if (!this.fetchedEntries || this.fetchedEntries.size > MAX_FETCHED_ENTRIES)
      this.fetchedEntries = new Map();
    for (const [name, entry] of entries) this.fetchedEntries.set(name, entry);
  }

  clearFetchedEntries(): void {
    this.fetchedEntries = undefined;
  }

  /** Encodes the inline entries for the next write. At most once per minute, it first deletes the expired ones. */
  toJson(wallNow: number): string {
    if (this.spilledUntil < wallNow) this.spilledUntil = 0;
    const minute = Math.floor(wallNow / 60_000);
    if (minute !== this.sweptMinute) {
      this.sweptMinute = minute;
      for (const entry of this.entries) if (entry.isExpired(wallNow)) this.deleteEntry(entry.name);
    }
    if (!this.entriesByName) return `[${this.onlyEntry?.toJson() ?? ""}]`;
    const shouldCache = this.entriesByName.size > MAX_UNCACHED_ENTRIES;
    const texts: string[] = [];
    for (const entry of this.entriesByName.values()) texts.push(entry.toJson(shouldCache));
    return `[${texts.join()}]`;
  }

  private addReply(entry: DedupEntry, sequence: number, reply: string, wallNow: number): void {
    if (this.getInlineEntry(entry.name) !== entry) this.insertEntry(entry);
    this.sizeBytes -= entry.sizeBytes;
    entry.addReply(sequence, reply, wallNow);
    this.sizeBytes += entry.sizeBytes;
  }

  insertEntry(entry: DedupEntry): void {
    this.deleteEntry(entry.name);
    this.fetchedEntries?.delete(entry.name);
    if (this.onlyEntry) this.entriesByName = new Map([[this.onlyEntry.name, this.onlyEntry]]);
    this.entriesByName?.set(entry.name, entry);
    this.onlyEntry = this.entriesByName ? undefined : entry;
    this.sizeBytes += entry.sizeBytes;
  }

  private pruneReplies(entry: DedupEntry, call: Call): void {
    const previousSizeBytes = entry.sizeBytes;
    entry.advanceLowWatermark(call.mark);
    for (;;) {
      const isExternal = entry.oldestReply === EXTERNAL_REPLY_MARKER;
      const sequence = entry.pruneOldestReply();
      if (sequence === undefined) break;
      if (isExternal) this.deleteEntry(getReplyEntryName(call.caller, sequence));
    }
    if (this.getInlineEntry(entry.name) === entry) this.sizeBytes += entry.sizeBytes - previousSizeBytes;
  }
}
