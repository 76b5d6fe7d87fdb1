/**
 * Copies the journal's oldest writes to their rows, and so frees its space. Every method blocks its thread.
 *
 * A pass copies the writes up to some entry that no later write has superseded, and then advances the start past that entry.
 * It goes in the order of the rows, so that neighbors share a page write, and in slices of 1 transaction each, so that
 * other writes of rows can continue. Its cursor is in `journal_state`, so any process can copy the next slice. A slice is
 * planned with the journal's lock, and written without it, provided that `journal_state` has not changed (row-copier.ts).
 */
import { ABSENT } from "../../store.ts";
import { createDamagedFileError, isCorruptionError } from "../errors.ts";
import type { WriteConnection } from "../write-connection.ts";
import type { Boundary } from "./entry.ts";
import type { JournalIndex } from "./journal-index.ts";
import { type CopyCursor, encodeJournalState, type JournalState } from "./journal-state.ts";
import type { JournalWriter } from "./journal-writer.ts";
import { getOffset, RING_BYTES } from "./ring-file.ts";
import { RowCopier, type Slice } from "./row-copier.ts";

const MIB = 1024 * 1024;
/** A pass leaves this much, so that it skips the keys that are written often. */
const RETAINED_SIZE = { writeCount: 32_768, entryCount: 8192, sizeBytes: 48 * MIB };
/** A pass starts above this size, which bounds a connection's memory and the time that it takes to read the journal. */
const TARGET_SIZE = { writeCount: 98_304, entryCount: 16_384, sizeBytes: 72 * MIB };
/** Above this size, writes wait for the pass. It leaves space for the largest entry; see `MAX_BATCH_LENGTH`. */
const MAX_SIZE = { writeCount: 163_840, entryCount: 32_768, sizeBytes: 88 * MIB };
const SLICE_WRITE_COUNT = 1024;
const SLICE_BYTES = 2 * MIB;

const compareCursors = (left: CopyCursor, right: CopyCursor) =>
  left.rowId - right.rowId || (left.key < right.key ? -1 : Number(left.key > right.key));

export class JournalCopier {
  private readonly connection: WriteConnection;
  private readonly writer: JournalWriter;
  private readonly index: JournalIndex;
  private readonly rowCopier: RowCopier;
  private readonly onDamage: (error: unknown) => void;
  /** The writes that remain in a pass, last first. Some may have been superseded since. */
  private plan: { endSequence: number; remaining: CopyCursor[] } | undefined;
  private hasUncopyableWrites = false;

  /** `onDamage` is called when a damaged page keeps a write from being copied. */
  constructor(connection: WriteConnection, writer: JournalWriter, onDamage: (error: unknown) => void) {
    this.connection = connection;
    this.writer = writer;
    this.index = writer.index;
    this.onDamage = onDamage;
    this.rowCopier = new RowCopier(connection, writer.index.file);
  }

  /** As `JournalWriter.runTransaction`, once the journal has space for the largest entry. */
  runWithSpace<Result>(apply: () => Result, writesRows = false): Result {
    const applyIfSpace = () => (this.exceeds(MAX_SIZE) ? undefined : { result: apply() });
    for (;;) {
      const outcome = this.writer.runTransaction(applyIfSpace, writesRows);
      if (outcome) return outcome.result;
      this.hasUncopyableWrites = false;
      this.copySlice();
      if (this.hasUncopyableWrites)
        throw createDamagedFileError(
          this.connection.path,
          "the journal is full of writes to its corrupt pages",
        );
    }
  }

  /** Judges by this connection's last transaction. */
  planSliceIfDue(): Slice | undefined {
    if (!this.exceeds(TARGET_SIZE)) return undefined;
    const { start, end, state } = this.index;
    // Copying twice as fast as the writes arrive spreads a pass evenly. `requiredSequence` is the end at the last slice.
    const isDue = end.sequence - state.requiredSequence >= SLICE_WRITE_COUNT / 2;
    return isDue || end.position - start.position > TARGET_SIZE.sizeBytes ? this.planSlice(0) : undefined;
  }

  /** Continues the pass, or starts one if the journal is too large or has entries up to `minSequence`. */
  copySlice(minSequence = 0): void {
    const slice = this.planSlice(minSequence);
    if (!slice) return;
    try {
      this.connection.runTransaction(() => this.rowCopier.writeSlice(slice));
    } catch (error) {
      if (!isCorruptionError(error) || !this.moveUncopyableWrites(slice.keys)) throw error;
      this.hasUncopyableWrites = true;
      this.onDamage(error);
    }
  }

  /** It changes with every write of any process, and needs no lock. */
  readPublishedSequence(): number {
    return this.index.readPublishedSequence();
  }

  /** Returns the sequence number of the last write of any process. */
  readLastSequence(): number {
    return this.writer.runTransaction(() => this.index.end.sequence);
  }

  /** Works towards copying the entries up to `sequence`. Returns whether that is done. */
  copySliceUpTo(sequence: number): boolean {
    this.copySlice(sequence);
    this.index.readState();
    return this.index.start.sequence >= sequence;
  }

  /** Copies all entries in 1 transaction, and erases the file's content. Returns false if that has to be repeated. */
  drain(): boolean {
    const { index, writer } = this;
    if (this.hasUncopyableWrites) {
      // They stay in the journal, so only the space around them is erased.
      writer.runTransaction(() => index.file.erase(index.end.position, index.start.position + RING_BYTES));
      this.hasUncopyableWrites = false;
      return true;
    }
    writer.runTransaction(() => {
      if (index.start === index.end && getOffset(index.end.position) === 0) return;
      // The return to offset 0 is itself an entry. If it were only in the SQLite transaction, which can fail and still
      // take effect at a later recovery, it would discard the entries that were appended in between.
      if (getOffset(index.end.position) !== 0) writer.rewind();
      const keys = this.listWrites(index.end.sequence).map(({ key }) => key);
      this.rowCopier.writeSlice(this.createSlice(keys, index.end));
    }, true);
    return writer.runTransaction(() => {
      if (getOffset(index.start.position) !== 0 || this.exceeds(MAX_SIZE)) return false;
      index.file.truncate(index.end.position - index.start.position);
      return true;
    });
  }

  /** Whether the entries after the boundary with this index exceed `size`. */
  private exceeds(size: typeof MAX_SIZE, boundaryIndex = 0): boolean {
    const { boundaries, end } = this.index;
    const start = boundaries[boundaryIndex];
    return (
      start !== undefined &&
      (boundaries.length - boundaryIndex > size.entryCount ||
        end.sequence - start.sequence > size.writeCount ||
        end.position - start.position > size.sizeBytes)
    );
  }

  private planSlice(minSequence: number): Slice | undefined {
    const { index } = this;
    return this.writer.runTransaction(() => {
      const endSequence = index.state.pass?.endSequence ?? this.selectEndSequence(minSequence);
      if (endSequence <= index.start.sequence) return undefined;
      const keys: string[] = [];
      const cursor = this.selectSlice(endSequence, keys);
      if (cursor) return this.createSlice(keys, index.start, { endSequence, cursor });
      return this.createSlice(
        keys,
        index.boundaries.find(({ sequence }) => sequence === endSequence)!,
      );
    });
  }

  private selectEndSequence(minSequence: number): number {
    if (!this.exceeds(TARGET_SIZE)) return minSequence;
    const end = this.index.boundaries.find(
      (_, boundaryIndex) => !this.exceeds(RETAINED_SIZE, boundaryIndex),
    )!;
    return Math.max(end.sequence, minSequence);
  }

  private listWrites(endSequence: number): CopyCursor[] {
    const writes: CopyCursor[] = [];
    this.index.items.forEach(
      ({ sequence, rowId }, key) => sequence <= endSequence && writes.push({ rowId, key }),
    );
    return writes.sort(compareCursors);
  }

  /** Adds the next slice to `keys`. Returns the cursor after it, or undefined if it completes the pass. */
  private selectSlice(endSequence: number, keys: string[]): CopyCursor | undefined {
    const { items, state } = this.index;
    if (this.plan?.endSequence !== endSequence)
      this.plan = { endSequence, remaining: this.listWrites(endSequence).reverse() };
    const { remaining } = this.plan;
    // Only a committed cursor shortens the plan, because this slice can still fail.
    while (state.pass && remaining.length > 0 && compareCursors(remaining.at(-1)!, state.pass.cursor) <= 0)
      remaining.pop();
    let sizeBytes = 0;
    for (let planIndex = remaining.length - 1; planIndex >= 0; planIndex--) {
      const write = remaining[planIndex]!;
      const item = items.get(write.key);
      if (!item || item.sequence > endSequence) continue;
      sizeBytes += item.length;
      if (keys.push(write.key) === SLICE_WRITE_COUNT || sizeBytes >= SLICE_BYTES) return write;
    }
    this.plan = undefined;
    return undefined;
  }

  /** `start` and `pass` are those of the state after the copy. */
  private createSlice(keys: string[], start: Boundary, pass?: JournalState["pass"]): Slice {
    const { index } = this;
    const items = keys.map((key) => index.items.get(key)!);
    return {
      keys,
      revisions: items.map((item) => item.revision),
      positions: items.map((item) => item.position),
      lengths: items.map((item) => item.length),
      rowIds: items.map((item) => item.rowId),
      expectedState: index.encodedState,
      nextState: encodeJournalState({ start, requiredSequence: index.end.sequence, pass }),
    };
  }

  /**
   * A damaged page fails its whole transaction, so each write gets its own. Those that fail are appended again with the
   * same revision: they stay readable, and the pass can continue without them. Returns whether any failed.
   */
  private moveUncopyableWrites(keys: string[]): boolean {
    const { index, writer } = this;
    const failedKeys = keys.filter((key) => {
      try {
        writer.runTransaction(() => {
          if (index.items.has(key))
            this.rowCopier.writeSlice(this.createSlice([key], index.start, index.state.pass));
        }, true);
        return false;
      } catch (error) {
        if (!isCorruptionError(error)) throw error;
        return true;
      }
    });
    writer.runTransaction(() => {
      for (const key of failedKeys) {
        const item = index.items.get(key);
        if (!item) continue;
        const { revision, position, length } = item;
        writer.write(key, revision === ABSENT ? undefined : index.file.read(position, length), revision);
      }
    });
    return failedKeys.length > 0;
  }
}
