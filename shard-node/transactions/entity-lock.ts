/**
 * A transaction round's lock on 1 entity, at its owner. It waits in the mailbox, and then excludes other commands as a
 * running command does. It is released as soon as the round's changes are applied, before they are committed.
 *
 *   queued ──▶ granted ──▶ linking ──▶ linked
 *      └──────────┴───────────┴──▶ released
 */
import type { Failure } from "../../core/errors.ts";
import type { EntityDefinition, Method } from "../../entity/definition.ts";
import { Status } from "../../proto/frames.ts";
import { createRetryReply, decodeFailure } from "../../rpc/replies.ts";
import type { Operation } from "../../store/store.ts";
import type { Activation } from "../activation/activation.ts";
import { LockInvocation } from "../activation/invocation.ts";
import type { Mailbox } from "../activation/mailbox.ts";
import { replaceUndeliveredUpdate } from "../indexes/row-changes.ts";
import type { PageSet } from "../pages/page-set.ts";
import type { PendingWorkChange } from "../pending-work/pending-work.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import type { Committer } from "../persistence/committer.ts";
import type { OutcomeCallback, WriteLink } from "../persistence/linked-write.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";
import { createRecordView, type RecordView } from "./record-view.ts";

const CANCELLED_REPLY = createRetryReply("the transaction no longer waits for the lock");

/** Metrics have 1 series per method object. */
const lockMethods = new WeakMap<EntityDefinition, Method>();
const createLockMethod = (): Method => ({
  name: "(transaction)",
  kind: "command",
  schema: undefined,
  run: () => {},
});

const needsPendingWork = ({ state, pendingWork }: ChangeSet) => pendingWork !== undefined || state === null;

/** Completes what the handlers left to the owner, because their `RecordView` had no pending work. */
function* adaptChanges(record: LoadedRecord, changeSets: readonly ChangeSet[]): Generator<ChangeSet> {
  for (const changes of changeSets) {
    if (!record.pendingWork || !needsPendingWork(changes)) {
      yield changes;
      continue;
    }
    const pendingWork = (changes.pendingWork ?? []).flatMap((change): PendingWorkChange[] =>
      change.kind === "add" && change.item.kind === "index"
        ? replaceUndeliveredUpdate(record.pendingWork, change.item)
        : [change],
    );
    if (changes.state === null) pendingWork.push({ kind: "cancel-all-timers" });
    yield { ...changes, pendingWork };
  }
}

export interface LockListener {
  onGranted(lock: EntityLock, view: RecordView): void;
  /** It was refused or, later, its entity was unloaded. */
  onLost(lock: EntityLock, failure: Failure): void;
  /** The lock's changes are about to be applied. Returning false cancels them. */
  confirmWrite(lock: EntityLock): boolean;
  onWriteStarted(lock: EntityLock): void;
  submitOperation(lock: EntityLock, operation: Operation, onOutcome: OutcomeCallback): void;
}

export class EntityLock extends LockInvocation implements WriteLink {
  /** Its position in its session. */
  readonly index: number;
  phase: "queued" | "granted" | "linking" | "linked" | "released" = "queued";
  private readonly listener: LockListener;
  private grant: { committer: Committer; mailbox: Mailbox; resumeCommands: () => void } | undefined;
  private pinned: { pageSet: PageSet; version: number } | undefined;
  private changes: readonly ChangeSet[] = [];

  constructor(activation: Activation, listener: LockListener, index: number, now: number) {
    super(activation, lockMethods.getOrInsertComputed(activation.entity.definition, createLockMethod), now);
    this.listener = listener;
    this.index = index;
  }

  acquire(committer: Committer, mailbox: Mailbox, resumeCommands: () => void): void {
    if (this.phase === "released") {
      mailbox.refuse(this, CANCELLED_REPLY);
      return resumeCommands();
    }
    this.phase = "granted";
    this.grant = { committer, mailbox, resumeCommands };
    const { record } = committer;
    const { pageSet } = record;
    if (pageSet) {
      this.pinned = { pageSet, version: pageSet.version };
      pageSet.pinVersion(pageSet.version);
    }
    this.listener.onGranted(this, createRecordView(record));
  }

  /** Without changes, the write only checks that the record is still the one that was read. */
  linkWrite(changes: readonly ChangeSet[]): void {
    this.phase = "linking";
    this.changes = changes;
    this.grant!.committer.linkNextWrite!(this);
  }

  /** It does nothing once the changes are applied. */
  release(): void {
    const { phase, grant } = this;
    if (phase === "linked" || phase === "released") return;
    this.phase = "released";
    this.unpinPages();
    grant?.mailbox.reply(this);
    grant?.resumeCommands();
  }

  takeChanges(): Iterable<ChangeSet> | undefined {
    if (this.phase !== "linking" || !this.listener.confirmWrite(this)) return undefined;
    const { record } = this.grant!.committer;
    return this.changes.some(needsPendingWork) ? adaptChanges(record, this.changes) : this.changes;
  }

  onStarted(isCheck: boolean): void {
    const { committer, mailbox, resumeCommands } = this.grant!;
    this.phase = "linked";
    this.unpinPages();
    // From now on, another participant may show the commit before this owner has learned of it.
    if (!isCheck) mailbox.holdQueries();
    committer.waitForCommit(this);
    this.listener.onWriteStarted(this);
    resumeCommands();
  }

  submitOperation(operation: Operation, onOutcome: OutcomeCallback): void {
    this.listener.submitOperation(this, operation, onOutcome);
  }

  sendReply(status: Status, payload: string): void {
    if (status === Status.ok || this.phase === "released") return;
    this.phase = "released";
    this.unpinPages();
    this.listener.onLost(this, decodeFailure(payload));
  }

  private unpinPages(): void {
    const { pinned } = this;
    this.pinned = undefined;
    pinned?.pageSet.unpinVersion(pinned.version);
  }
}
