/** Appends to the journal. journal-index.ts describes the protocol. Every method blocks its thread. */
import { ShardlingError } from "../../../core/errors.ts";
import { ABSENT, type Revision } from "../../store.ts";
import { getJournalPath } from "../layout.ts";
import type { WriteConnection } from "../write-connection.ts";
import type { WriteTarget } from "../write-target.ts";
import { EntryBuilder, REMOVED, UNKNOWN_ROW_ID } from "./entry.ts";
import { JournalIndex } from "./journal-index.ts";
import { JournalLock } from "./journal-lock.ts";
import { RING_BYTES } from "./ring-file.ts";

export class JournalWriter implements WriteTarget, Disposable {
  readonly index: JournalIndex;
  private readonly connection: WriteConnection;
  private readonly lock: JournalLock;
  private readonly builder = new EntryBuilder();
  /** Of the rows that the current transaction has read. */
  private readonly rowIdsByKey = new Map<string, number>();

  constructor(connection: WriteConnection) {
    using resources = new DisposableStack();
    this.connection = connection;
    this.lock = resources.use(new JournalLock(connection.path));
    this.index = new JournalIndex(getJournalPath(connection.path), connection.database);
    connection.requireFile(this.index.path);
    resources.move();
  }

  /**
   * Runs `apply` with the journal's lock, a snapshot of the rows, and an index that is complete and synced. It then
   * appends the writes as 1 entry. With `writesRows`, it also holds the write lock of the rows, and commits them last.
   */
  runTransaction<Result>(apply: () => Result, writesRows = false): Result {
    const { connection } = this;
    const run = () => this.applyAndAppend(apply);
    return this.lock.runExclusively(() =>
      writesRows ? connection.runTransaction(run) : connection.runReadTransaction(run),
    );
  }

  getRevision(key: string): Revision {
    const item = this.index.items.get(key);
    if (item) return item.revision;
    const [revision = ABSENT, rowId] = this.connection.findRow(key) ?? [];
    if (rowId !== undefined) this.rowIdsByKey.set(key, rowId);
    return revision;
  }

  write(key: string, value: string | Buffer | undefined, keptRevision?: Revision): Revision {
    return this.addWrite(key, value === undefined ? REMOVED : this.builder.appendValue(value), keptRevision);
  }

  writePayload(key: string, payload: string): Revision {
    return this.addWrite(key, this.builder.appendEnvelope(key, payload));
  }

  /** Appends an entry without writes, after which the journal continues at offset 0. */
  rewind(): void {
    this.appendEntry();
  }

  [Symbol.dispose](): void {
    this.index[Symbol.dispose]();
    this.lock[Symbol.dispose]();
  }

  private applyAndAppend<Result>(apply: () => Result): Result {
    const { builder, index } = this;
    index.readState();
    index.readNewEntries();
    index.assertNoLostEntries();
    try {
      if (index.end.sequence > index.syncedSequence) this.adoptUnsyncedEntries();
      const result = apply();
      if (builder.writeCount > 0) this.appendEntry();
      return result;
    } catch (error) {
      // The index may have writes that the file lacks.
      if (builder.writeCount > 0 || index.end.sequence > index.syncedSequence) index.clear();
      builder.clear();
      throw error;
    } finally {
      this.rowIdsByKey.clear();
    }
  }

  /**
   * For the value of `length` bytes that was appended last. The index has the write at once, so that the later commits
   * of the entry are checked against it.
   */
  private addWrite(key: string, length: number, keptRevision?: Revision): Revision {
    const { builder, index } = this;
    const position = index.end.position + builder.sizeBytes - (length === REMOVED ? 0 : length);
    const sequence = index.end.sequence + builder.writeCount + 1;
    const rowId = index.items.get(key)?.rowId ?? this.rowIdsByKey.get(key) ?? UNKNOWN_ROW_ID;
    builder.addWrite(key, length, rowId, keptRevision);
    return index.setItem(key, sequence, keptRevision ?? sequence, position, length, rowId);
  }

  /** Their writer was killed, or its sync failed. They are written again, because a failed sync marks its pages as clean. */
  private adoptUnsyncedEntries(): void {
    const { index } = this;
    const { boundaries, syncedSequence, file } = index;
    for (const [startIndex, { sequence, entryBytes }] of boundaries.slice(1).entries()) {
      const { position } = boundaries[startIndex]!;
      if (sequence > syncedSequence) file.write(position, file.read(position, entryBytes!));
    }
    index.sync();
    index.publishSyncedSequence();
  }

  private appendEntry(): void {
    const { index } = this;
    const { position } = index.end;
    const { bytes, end } = this.builder.finish(index.end);
    index.boundaries.push(end);
    if (position + bytes.length - index.start.position > RING_BYTES)
      throw new ShardlingError("unavailable", `${index.path} has no room for ${bytes.length} bytes`);
    index.file.write(position, bytes);
    index.file.preallocateAfter(end.position);
    index.sync();
    index.publishSyncedSequence();
  }
}
