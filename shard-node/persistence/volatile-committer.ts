import { isReplyEntryName } from "../../store/records/dedup-entry.ts";
import type { Invocation } from "../activation/invocation.ts";
import { eraseStoredReply } from "../dedup/stored-reply.ts";
import type { ChangeSet } from "./change-set.ts";
import type { Committer } from "./committer.ts";
import { GroupCommitter } from "./group-committer.ts";

/** For `durable: false`: the record exists only in memory. */
export class VolatileCommitter extends GroupCommitter implements Committer {
  get indexEntry(): undefined {
    return undefined;
  }

  /** It commits before it returns, unless there is pending work or there are pages, which each commit scans and so are worth batching. */
  override commit(changes: ChangeSet, invocation?: Invocation): void {
    const { record, listener } = this;
    if (
      record.pendingWork ||
      record.pageSet ||
      changes.pendingWork ||
      changes.purgePhase ||
      record.purgePhase ||
      !this.isSettled
    )
      return super.commit(changes, invocation);
    record.applyChanges(changes, this.runtime);
    const hasNewState = record.markCommitted(record.captureRecord());
    if (invocation) listener.onInvocationCommitted(invocation);
    if (hasNewState) listener.onCommitted(true);
  }

  /**
   * There is no store to spill to, so it evicts the oldest entries. Large replies go first: without its reply a resent
   * command fails, but without its caller's entry it would run again.
   */
  reclaimDedupSpace(): void {
    const { dedupTable } = this.record;
    for (const { name } of dedupTable.entries)
      if (dedupTable.isFull && isReplyEntryName(name)) dedupTable.deleteEntry(name);
    for (const { name } of dedupTable.entries) if (dedupTable.isFull) dedupTable.deleteEntry(name);
  }

  eraseDedupEntries(): void {
    const { dedupTable } = this.record;
    for (const entry of Array.from(dedupTable.entries))
      dedupTable.insertEntry(entry.copy(entry.name, eraseStoredReply));
  }

  protected scheduleWrite(): void {
    void Promise.resolve().then(() => this.canStartWrite && this.completeWrite(this.beginWrite()));
  }
}
