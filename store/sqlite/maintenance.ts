/**
 * The work of a writer thread that no caller waits for: it copies the journal to the rows, checkpoints the WAL, and erases
 * what both still hold of removed records. A failure loses nothing. If its cause persists, a write fails and reports it.
 */
import { RECORD_PREFIX } from "../records/keys.ts";
import { CopierThread } from "./journal/copier-thread.ts";
import type { JournalCopier } from "./journal/journal-copier.ts";
import { REMOVE, type WriteBatch } from "./write-batch.ts";
import type { WriteConnection } from "./write-connection.ts";
import { yieldWriteLock } from "./write-lock.ts";

const TICK_INTERVAL_MS = 1000;
/** A journal that is never idle is drained this often, which also erases the removals of a process that was killed. */
const MAX_DRAIN_DELAY_MS = 60_000;

const removesEntityRecord = ({ keys, actions }: WriteBatch) =>
  actions.includes(REMOVE) &&
  keys.some((key, index) => actions[index] === REMOVE && key.startsWith(RECORD_PREFIX));

function ignoreError(action: () => void): void {
  try {
    action();
  } catch {
    // See the top of this file.
  }
}

export class Maintenance {
  private readonly connection: WriteConnection;
  private readonly getCopier: () => JournalCopier | undefined;
  private readonly copierThread: CopierThread;
  private timer: NodeJS.Timeout | undefined;
  /** Of the first write since the last drain. */
  private firstWriteAt: number | undefined;
  /** Undefined if the files have been erased since an entity record was last removed. */
  private lastRecordRemovalAt: number | undefined;
  private hasRemovals = false;
  /** The journal's published sequence number at the previous tick. */
  private previousSequence: number | undefined;
  /** While draining: the journal's last sequence number when that started. */
  private drainSequence: number | undefined;

  /** `getCopier` returns undefined while the thread has not used the journal. */
  constructor(connection: WriteConnection, getCopier: () => JournalCopier | undefined) {
    this.connection = connection;
    this.getCopier = getCopier;
    // Only this thread has the index, which it takes to continue past a damaged page.
    this.copierThread = new CopierThread(connection.path, () => ignoreError(() => getCopier()!.copySlice()));
  }

  runAfterBatches(batches: WriteBatch[]): void {
    const copier = this.getCopier();
    this.firstWriteAt ??= performance.now();
    this.hasRemovals ||= batches.some(({ actions }) => actions.includes(REMOVE));
    if (batches.some(removesEntityRecord)) this.lastRecordRemovalAt = performance.now();
    if (copier || this.hasRemovals) this.scheduleTick(TICK_INTERVAL_MS);
    ignoreError(() => {
      if (this.drainSequence === undefined) this.startCopyIfDue();
      else copier!.copySlice(this.drainSequence);
      this.connection.checkpointIfDue();
    });
  }

  /** Leaves every commit in the database file. */
  async finish(): Promise<void> {
    clearTimeout(this.timer);
    await this.copierThread.close();
    ignoreError(() => {
      const copier = this.getCopier();
      if (!copier) return;
      for (const lastSequence = copier.readLastSequence(); !copier.copySliceUpTo(lastSequence);) {
        this.connection.checkpointIfDue();
        yieldWriteLock();
      }
      copier.drain();
    });
    ignoreError(() => this.connection.emptyWal());
  }

  private startCopyIfDue(): void {
    const slice = this.copierThread.isBusy ? undefined : this.getCopier()?.planSliceIfDue();
    if (slice) this.copierThread.startCopy(slice);
  }

  private scheduleTick(delayMs: number): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      let nextDelayMs: number | undefined = TICK_INTERVAL_MS;
      ignoreError(() => (nextDelayMs = this.runTick()));
      if (nextDelayMs !== undefined) this.scheduleTick(nextDelayMs);
    }, delayMs);
  }

  /** Returns the delay until the next tick, if one is needed. */
  private runTick(): number | undefined {
    const copier = this.getCopier();
    if (copier) {
      this.drainSequence ??= this.getDrainSequenceIfDue(copier);
      if (this.drainSequence === undefined) return TICK_INTERVAL_MS;
      // 1 slice in each tick, so that writes continue in between.
      if (!copier.copySliceUpTo(this.drainSequence)) {
        this.connection.checkpointIfDue();
        return 0;
      }
      this.drainSequence = undefined;
      if (!copier.drain()) return TICK_INTERVAL_MS;
    }
    return this.shrinkFiles() ? undefined : TICK_INTERVAL_MS;
  }

  private getDrainSequenceIfDue(copier: JournalCopier): number | undefined {
    // Reading the entries would make a process that rarely writes follow the writes of all others, with the write lock.
    const sequence = copier.readPublishedSequence();
    const isIdle = sequence === this.previousSequence;
    this.previousSequence = sequence;
    const isOverdue = performance.now() >= this.firstWriteAt! + MAX_DRAIN_DELAY_MS;
    return isIdle || isOverdue || this.lastRecordRemovalAt !== undefined
      ? copier.readLastSequence()
      : undefined;
  }

  /** The database file shrinks only at a checkpoint. Returns false if this has to be repeated. */
  private shrinkFiles(): boolean {
    const { connection, lastRecordRemovalAt } = this;
    if (lastRecordRemovalAt === undefined) connection.checkpoint();
    // A checkpoint leaves old frames in the WAL. It is truncated only after a record is removed, since a WAL that has to
    // grow syncs more slowly. A purge removes the index entry shortly after the record.
    else if (!connection.emptyWal() || performance.now() < lastRecordRemovalAt + TICK_INTERVAL_MS / 2)
      return false;
    this.firstWriteAt = this.lastRecordRemovalAt = undefined;
    this.hasRemovals = false;
    return true;
  }
}
