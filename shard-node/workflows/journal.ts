/** Reads and changes one loaded run's record outside its mailbox. */
import type { RunStatus } from "../../entity/workflow-status.ts";
import type { Activation } from "../activation/activation.ts";
import { createEntryChange, type EntryChange } from "../collections/changes.ts";
import { type CollectionChange, formatListKey } from "../collections/collection-set.ts";
import { scanEntries } from "../collections/tree-search.ts";
import { PageReader, type PageServices } from "../pages/page-reader.ts";
import { MIN_COMPACTION_GAIN_MS } from "../pending-work/compaction-scheduler.ts";
import { getItemSize } from "../pending-work/limits.ts";
import type { PendingWorkChange } from "../pending-work/pending-work.ts";
import type { Committer } from "../persistence/committer.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";
import {
  decodeJournalEntry,
  decodeRunState,
  encodeJournalEntry,
  encodeRunState,
  JOURNAL,
  type JournalEntry,
  REQUESTS,
  type RunState,
} from "./stored-run.ts";
import { FIRST_HEARTBEAT_MS, getTimerChanges, getWakeupTime } from "./wakeup-timer.ts";

/** Of the entries of 1 commit, and of 1 read of the requests. */
const MAX_BATCH_BYTES = 512 * 1024;

export type StatusUpdate = Pick<
  RunState,
  "status" | "pendingSteps" | "wakeAt" | "failingSince" | "failure" | "outcome" | "retryFrom"
>;

export class Journal {
  readonly committer: Committer;
  /** As of the last `commit`. */
  state: RunState;
  /** These 2 include the entries that await `commit`. */
  entryCount: number;
  sizeBytes: number;
  private readonly services: PageServices;
  private readonly activation: Activation;
  private stateText: string;
  private stepCount: number;
  private updatedAt: number;
  private nextRequestIndex: number;
  private bufferedEntries: EntryChange[] = [];
  private bufferedWork: PendingWorkChange[] = [];
  private bufferedBytes = 0;

  /** The run must exist. Throws `unreadable` if its state is invalid. */
  constructor(services: PageServices, activation: Activation, committer: Committer) {
    this.services = services;
    this.activation = activation;
    this.committer = committer;
    this.stateText = committer.record.state!;
    const state = (this.state = decodeRunState(this.stateText));
    this.entryCount = this.findList(JOURNAL)!.size;
    this.sizeBytes = state.journalBytes;
    this.stepCount = state.stepCount;
    this.updatedAt = state.updatedAt;
    this.nextRequestIndex = this.findList(REQUESTS)?.firstIndex ?? 0;
  }

  get record(): LoadedRecord {
    return this.committer.record;
  }

  get status(): RunStatus {
    return this.state.status;
  }

  /** True once a command has replaced or deleted the state. This object must then be discarded. */
  get isStale(): boolean {
    return this.record.state !== this.stateText;
  }

  /** While it is true, appending must wait for a commit, or the record could outgrow the store's limit. */
  get isBufferFull(): boolean {
    return this.bufferedBytes > MAX_BATCH_BYTES || this.record.isCollectionBufferFull;
  }

  get committedEntryCount(): number {
    if (this.committer.isSettled) return this.findList(JOURNAL)!.size;
    const { state, collections } = this.record.getSnapshot();
    // It may still be that of an expired run with the same id.
    return state?.includes(this.state.runId + '"') ? collections!.findCollection(JOURNAL)!.size : 0;
  }

  get hasUnreadRequests(): boolean {
    return (this.findList(REQUESTS)?.size ?? 0) > this.nextRequestIndex;
  }

  get timerDueAt(): number | undefined {
    return getWakeupTime(this.record.pendingWork);
  }

  readEntries(): Promise<JournalEntry[]> {
    return this.readList(JOURNAL, 0, Infinity);
  }

  /** Returns the oldest unread requests. Call `removeRequest` for each. */
  readRequests(): Promise<JournalEntry[]> {
    return this.readList(REQUESTS, this.nextRequestIndex, MAX_BATCH_BYTES);
  }

  removeRequest(): void {
    this.nextRequestIndex++;
  }

  /** Returns the entry's index. */
  appendEntry(entry: JournalEntry): number {
    const change = createEntryChange(formatListKey(this.entryCount), encodeJournalEntry(entry));
    this.bufferedEntries.push(change);
    this.sizeBytes += change.sizeBytes;
    this.bufferedBytes += change.sizeBytes;
    this.updatedAt = entry.at;
    if (entry.event === "completed" || entry.event === "failed") this.stepCount++;
    return this.entryCount++;
  }

  /** It commits atomically with the buffered entries. */
  changePendingWork(change: PendingWorkChange): void {
    this.bufferedWork.push(change);
    if (change.kind === "add") this.bufferedBytes += getItemSize(change.item);
  }

  /** Commits the buffered changes and `update`. It starts no write if nothing has changed, unless `mustWrite`. */
  commit(update: StatusUpdate, mustWrite = false): void {
    const wallNow = this.services.runtime.wallNow();
    const { runId, version, startedAt } = this.state;
    const { stepCount, updatedAt, sizeBytes: journalBytes } = this;
    const { status, pendingSteps, wakeAt, failingSince, failure, outcome, retryFrom } = update;
    // prettier-ignore
    const state = {
      status, runId, version, startedAt, updatedAt, stepCount, journalBytes, pendingSteps, wakeAt, failingSince, failure, outcome, retryFrom,
    };
    const { retentionMs } = this.activation.entity.definition.workflow!;
    const pendingWork = getTimerChanges(this.record.pendingWork, this.state, state, retentionMs, wallNow);
    for (const change of this.bufferedWork) pendingWork.push(change);
    const collections = this.takeListChanges();
    const isChanged = pendingWork.length > 0 || collections.length > 0 || status !== this.status;
    // The first step starts without a write, so a listing shows it only if it is slow.
    const isUnlisted =
      !this.state.pendingSteps && !!pendingSteps && wallNow - startedAt >= FIRST_HEARTBEAT_MS;
    if (!isChanged && !isUnlisted && !mustWrite) return;
    this.state = state;
    this.stateText = encodeRunState(state);
    this.bufferedWork.length = 0;
    this.bufferedBytes = 0;
    this.committer.commit({ state: this.stateText, collections, pendingWork });
    this.activation.updateSize();
    // Otherwise the run would be loaded and written again, only to postpone its entry in the pending-work index.
    if ((this.timerDueAt ?? 0) - wallNow >= MIN_COMPACTION_GAIN_MS)
      this.committer.indexEntry!.compactWithNextWrite();
  }

  private findList(name: string) {
    return this.record.collections?.findCollection(name);
  }

  private takeListChanges(): CollectionChange[] {
    const changes: CollectionChange[] = [];
    const { bufferedEntries, entryCount, nextRequestIndex } = this;
    if (bufferedEntries.length > 0) {
      changes.push({
        kind: "write",
        draft: { name: JOURNAL, kind: "list", size: entryCount, firstIndex: 0, changes: bufferedEntries },
      });
      this.bufferedEntries = [];
    }
    const requests = this.findList(REQUESTS);
    if (requests && requests.firstIndex < nextRequestIndex)
      changes.push({ kind: "write", draft: { ...requests, firstIndex: nextRequestIndex, changes: [] } });
    return changes;
  }

  private async readList(name: string, startIndex: number, maxLength: number): Promise<JournalEntry[]> {
    const { root, changes } = this.findList(name)!;
    const { pageSet } = this.record;
    // A list without pages never uses the reader.
    using reader = pageSet && new PageReader(this.services, this.activation.entity, pageSet, pageSet.version);
    const entries: JournalEntry[] = [];
    const range = { start: formatListKey(startIndex), end: undefined, isReverse: false };
    let length = 0;
    await scanEntries(reader!, root, changes, range, (_, text) => {
      entries.push(decodeJournalEntry(text));
      return (length += text.length) < maxLength;
    });
    return entries;
  }
}
