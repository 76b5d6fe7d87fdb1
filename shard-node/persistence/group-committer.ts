import type { Runtime } from "../../core/runtime.ts";
import type { Invocation } from "../activation/invocation.ts";
import type { ChangeSet } from "./change-set.ts";
import type { CommitListener } from "./committer.ts";
import type { LoadedRecord, CapturedRecord } from "./loaded-record.ts";

/**
 * Group commit, for both committers. At most 1 write is in flight, and the next one holds every change that was applied
 * meanwhile, so the cost per command falls as an entity gets busier.
 */
export abstract class GroupCommitter {
  readonly record: LoadedRecord;
  protected readonly runtime: Runtime;
  protected readonly listener: CommitListener;
  /** The invocations that wait for the next write. It is set, perhaps to an empty array, whenever one is needed. */
  protected nextBatch: Invocation[] | undefined;
  protected inFlightBatch: Invocation[] | undefined;
  protected isDiscarded = false;

  constructor(runtime: Runtime, record: LoadedRecord, listener: CommitListener) {
    this.runtime = runtime;
    this.record = record;
    this.listener = listener;
  }

  get isSettled(): boolean {
    return this.nextBatch === undefined && this.inFlightBatch === undefined;
  }

  commit(changes: ChangeSet, invocation?: Invocation): void {
    if (this.isDiscarded) return;
    this.record.applyChanges(changes, this.runtime);
    if (!this.nextBatch) {
      this.nextBatch = [];
      if (!this.inFlightBatch) this.scheduleWrite();
    }
    if (invocation) this.nextBatch.push(invocation);
  }

  commitLazily(changes: ChangeSet): void {
    if (this.isDiscarded || !this.isSettled) return this.commit(changes);
    const { record } = this;
    record.applyChanges(changes, this.runtime);
    this.listener.onCommitted(record.markCommitted(record.captureRecord()));
  }

  waitForCommit(invocation: Invocation): void {
    const batch = this.nextBatch ?? this.inFlightBatch;
    if (batch) batch.push(invocation);
    else this.listener.onInvocationCommitted(invocation);
  }

  discard(): Invocation[] {
    const { inFlightBatch = [], nextBatch = [] } = this;
    for (const invocation of inFlightBatch) invocation.isInDoubt = true;
    this.isDiscarded = true;
    this.record.pageSet?.close();
    this.inFlightBatch = this.nextBatch = undefined;
    return [...inFlightBatch, ...nextBatch];
  }

  /** Arranges for `nextBatch` to be written, but not before the caller has returned. It may be called repeatedly. */
  protected abstract scheduleWrite(): void;

  protected get canStartWrite(): boolean {
    return this.nextBatch !== undefined && this.inFlightBatch === undefined;
  }

  /** Unless `completeWrite` follows, the committer is discarded. */
  protected beginWrite(): CapturedRecord {
    this.inFlightBatch = this.nextBatch ?? [];
    this.nextBatch = undefined;
    return this.record.captureRecord();
  }

  protected completeWrite(capturedRecord: CapturedRecord): void {
    const batch = this.inFlightBatch!;
    this.inFlightBatch = undefined;
    if (this.nextBatch) this.scheduleWrite();
    const hasNewState = this.record.markCommitted(capturedRecord);
    for (const invocation of batch) this.listener.onInvocationCommitted(invocation);
    this.listener.onCommitted(hasNewState);
  }
}
