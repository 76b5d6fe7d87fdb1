/**
 * One connection's view of the journal: the latest write of each key that the rows do not have yet.
 *
 * The journal is a ring of entries, which all processes share. A writer holds the journal's lock while it reads the
 * entries of the others, checks its revisions, appends 1 entry, syncs it and raises the high-water mark. Later, any writer
 * copies the oldest writes to their rows and advances the start, which is in the same database. It skips a write that a
 * newer one has superseded, which is what the journal saves. The bytes before the start can then be reused.
 *
 * - A key's value is its latest write after the start, or else its row.
 * - An entry counts as soon as it is complete. Above the high-water mark it may not be synced, because its writer is
 *   still running or was killed, so whoever uses such an entry syncs it first.
 * - A reader takes no lock. What it has read from the journal is valid if the start has not advanced in the meantime.
 */
import { closeSync } from "node:fs";
import type { DatabaseSync, StatementSync } from "node:sqlite";
import { ABSENT, type Revision } from "../../store.ts";
import { createDamagedFileError } from "../errors.ts";
import {
  getHighWaterMarkPath,
  openHighWaterMark,
  readHighWaterMark,
  writeHighWaterMark,
} from "../high-water-mark.ts";
import { type Boundary, HEADER_BYTES, readEntry, readStoredChecksum, REMOVED } from "./entry.ts";
import { decodeJournalState, type JournalState, SELECT_JOURNAL_STATE } from "./journal-state.ts";
import { KeyTree } from "./key-tree.ts";
import { RingFile } from "./ring-file.ts";

/** A key's latest write. */
export interface JournalItem {
  sequence: number;
  /** `ABSENT` for a removal. */
  revision: Revision;
  /** Of the value. */
  position: number;
  length: number;
  rowId: number;
}

export class JournalIndex implements Disposable {
  readonly path: string;
  readonly file: RingFile;
  readonly items = new Map<string, JournalItem>();
  /** From the start to the end of the journal. Empty until `readState` is called. */
  readonly boundaries: Boundary[] = [];
  /** Entries up to this sequence number are on disk. */
  syncedSequence = 0;
  private readonly selectState: StatementSync;
  private readonly highWaterMarkDescriptor: number;
  private latestState: { text: string; decoded: JournalState } | undefined;
  /** The keys of `items`. A listing creates it, and it is discarded whenever an item is. */
  private keyTree: KeyTree | undefined;

  constructor(path: string, database: DatabaseSync) {
    using resources = new DisposableStack();
    this.path = path;
    this.selectState = database.prepare(SELECT_JOURNAL_STATE);
    this.file = resources.use(new RingFile(path));
    this.highWaterMarkDescriptor = openHighWaterMark(path);
    resources.move();
  }

  /** As of the last `readState`. */
  get state(): JournalState {
    return this.latestState!.decoded;
  }

  get encodedState(): string {
    return this.latestState!.text;
  }

  get start(): Boundary {
    return this.boundaries[0]!;
  }

  get end(): Boundary {
    return this.boundaries.at(-1)!;
  }

  /** Discards the items that the rows now have. Returns whether the start has changed. */
  readState(): boolean {
    const [text] = (this.selectState.get() ?? [""]) as unknown as [string | null];
    if (text !== this.latestState?.text) {
      const decoded = decodeJournalState(text ?? "");
      if (!decoded) throw createDamagedFileError(this.path, "its row in the table journal_state is corrupt");
      this.latestState = { text: text!, decoded };
    }
    const { sequence } = this.state.start;
    const startIndex = this.boundaries.findIndex((boundary) => boundary.sequence === sequence);
    if (startIndex === 0) return false;
    if (startIndex === -1) {
      this.clear();
      this.boundaries.push(this.state.start);
      return true;
    }
    this.boundaries.splice(0, startIndex);
    this.items.forEach((item, key) => item.sequence <= sequence && this.items.delete(key));
    this.keyTree = undefined;
    return true;
  }

  /** Does nothing before the first `readState`. */
  readNewEntries(): void {
    if (this.boundaries.length === 0) return;
    // Before the entries are read, so that all of those that it covers are complete.
    const highWaterMark = this.readPublishedSequence();
    if (this.end.sequence > this.syncedSequence) this.forgetEntriesIfLastIsGone();
    this.syncedSequence = Math.max(this.syncedSequence, this.state.requiredSequence, highWaterMark);
    const readBytes = this.file.createBufferedReader();
    for (let entry; (entry = readEntry(readBytes, this.end, this.syncedSequence));) {
      const [keys, lengths, rowIds, revisions] = entry.directory;
      let { sequence, position } = this.end;
      position += HEADER_BYTES;
      for (let index = 0; index < keys.length; index++) {
        const length = lengths[index]!;
        sequence++;
        this.setItem(
          keys[index]!,
          sequence,
          revisions?.[index] ?? sequence,
          position,
          length,
          rowIds[index]!,
        );
        position += Math.max(length, 0);
      }
      this.boundaries.push(entry.end);
    }
  }

  /** Valid if the start has not changed since before `readNewEntries`. */
  assertNoLostEntries(): void {
    const { end, syncedSequence } = this;
    if (end.sequence >= syncedSequence) return;
    this.clear();
    const alternative =
      end.sequence < this.state.requiredSequence
        ? ""
        : `, or delete ${getHighWaterMarkPath(this.path)} to accept the loss`;
    throw createDamagedFileError(
      this.path,
      `it ends at write ${end.sequence} but write ${syncedSequence} was committed; restore a backup${alternative}`,
    );
  }

  /** Returns the key's new revision. */
  setItem(
    key: string,
    sequence: number,
    putRevision: Revision,
    position: number,
    length: number,
    rowId: number,
  ): Revision {
    const revision = length === REMOVED ? ABSENT : putRevision;
    const item = this.items.get(key);
    if (item) {
      // In place, so that the rewrites of a key leave no long-lived garbage.
      item.sequence = sequence;
      item.revision = revision;
      item.position = position;
      item.length = length;
      item.rowId = rowId;
    } else {
      this.items.set(key, { sequence, revision, position, length, rowId });
      this.keyTree?.addKey(key);
    }
    return revision;
  }

  /** Returns the keys of `items` under `prefix`, in the order of their UTF-8 bytes. */
  getSortedKeys(prefix: string): readonly string[] {
    return (this.keyTree ??= new KeyTree([...this.items.keys()])).getSortedKeys(prefix);
  }

  /** Syncs every entry that has been read or appended. */
  sync(): void {
    this.file.sync();
    this.syncedSequence = this.end.sequence;
  }

  /** Returns the sequence number that any process has last synced. It reads no entry. */
  readPublishedSequence(): number {
    return readHighWaterMark(this.highWaterMarkDescriptor);
  }

  /** Needs the journal's lock. */
  publishSyncedSequence(): void {
    writeHighWaterMark(this.highWaterMarkDescriptor, this.syncedSequence);
  }

  /** The next use reads the journal from its start. */
  clear(): void {
    this.items.clear();
    this.keyTree = undefined;
    this.boundaries.length = 0;
  }

  [Symbol.dispose](): void {
    closeSync(this.highWaterMarkDescriptor);
    this.file[Symbol.dispose]();
  }

  /** If an entry's sync fails, the kernel can drop it, and another entry then takes its sequence numbers. */
  private forgetEntriesIfLastIsGone(): void {
    const lastStart = this.boundaries.at(-2);
    if (!lastStart || readStoredChecksum(this.file, lastStart) === this.end.checksum) return;
    this.items.clear();
    this.keyTree = undefined;
    this.boundaries.length = 1;
  }
}
