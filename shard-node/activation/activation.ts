/**
 * The single-writer actor of one entity: its lifecycle, and the choice of the invocation that runs next.
 *
 *                      ┌─ write conflict ─┐
 *                      ▼                  │       handoff
 *   created ──▶ loading ──────────▶ active ─────────────▶ deactivating ──▶ deactivated
 *                  └──────────────────┴──── abort: passivation, eviction or an unreadable record ──▶ deactivated
 *
 * After a write conflict, the uncommitted commands run again on the reloaded record, whose dedup table says which of
 * them were applied after all.
 */
import { getErrorMessage } from "../../core/errors.ts";
import type { Timer } from "../../core/runtime.ts";
import type { Reply } from "../../proto/frames.ts";
import { createRefusedReply, createRetryReply } from "../../rpc/replies.ts";
import { DEFAULT_TIMEOUT_MS } from "../../rpc/validation.ts";
import type { StoredValue } from "../../store/store.ts";
import type { CommitListener, Committer } from "../persistence/committer.ts";
import { reportReadFailure } from "../persistence/read-failure.ts";
import type { RecordLoader } from "../persistence/record-loader.ts";
import { CommandProcessor, type CommandServices } from "./command-processor.ts";
import type { EntityIdentity } from "./entity-identity.ts";
import type { ActivationExtension, ExtensionClass, ExtensionHost } from "./extension.ts";
import type { HandlerInvocation, Invocation } from "./invocation.ts";
import { Mailbox, type MailboxServices } from "./mailbox.ts";
import type { OutputGate } from "./output-gate.ts";
import { runQuery } from "./query-processor.ts";
import type { Schedulable } from "./scheduler.ts";

/** How long a handoff waits for the running command. */
const DEACTIVATION_GRACE_MS = 1000;
/** An estimate for the objects of an activation with no state. */
const BASE_SIZE_BYTES = 700;
const NO_EXTENSIONS: readonly ActivationExtension[] = [];

/** A poll and a lock count as calls. */
export type WorkOrigin = "call" | "send" | "stored";

export interface MemoryGate {
  /** Before work that can grow `activation`. Returns a refusal if passivation does not free enough memory. */
  admitExecution(activation: Activation, origin: WorkOrigin, now: number): Reply | undefined;
}

export interface ActivationServices extends CommandServices, MailboxServices {
  readonly outputGate: OutputGate;
  readonly passivator: MemoryGate;
  readonly recordLoader: RecordLoader;
  readonly getTableVersion: () => number;
  /** Adds the extensions that the record's content needs. Called after each load and commit. */
  readonly attachExtensions: (activation: Activation, committer: Committer) => void;
  readonly onResized: (deltaBytes: number) => void;
  readonly onDeactivated: (activation: Activation) => void;
}

type ActivationState =
  | { phase: "created" | "loading" | "deactivated" }
  | { phase: "active"; committer: Committer }
  | { phase: "deactivating"; committer: Committer; graceTimer: Timer | undefined };

export class Activation implements Schedulable, CommitListener, ExtensionHost {
  readonly entity: EntityIdentity;
  isQueued = false;
  /** When it last became idle. */
  lastUsedAt = 0;
  /** An estimate, as of the last `updateSize`. */
  sizeBytes = 0;
  private readonly services: ActivationServices;
  private state: ActivationState = { phase: "created" };
  /** These 2 exist only while invocations are pending, since most activations are idle. */
  private mailbox: Mailbox | undefined;
  private commandProcessor: CommandProcessor | undefined;
  private extensions = NO_EXTENSIONS;
  private wasLastQuery = false;

  constructor(services: ActivationServices, entity: EntityIdentity) {
    this.services = services;
    this.entity = entity;
  }

  /** Undefined unless the activation is active. */
  get committer(): Committer | undefined {
    return this.state.phase === "active" ? this.state.committer : undefined;
  }

  get isLoading(): boolean {
    return this.state.phase === "loading";
  }

  get pendingCount(): number {
    return this.mailbox?.pendingCount ?? 0;
  }

  get runningCommand(): Invocation | undefined {
    return this.commandProcessor?.runningInvocation;
  }

  get nextInvocation(): Invocation | undefined {
    return this.mailbox?.commands.head ?? this.mailbox?.queries.head;
  }

  get isIdle(): boolean {
    return this.isQuiescent && !this.extensions.some((extension) => extension.isBusy);
  }

  /** Infinity unless it is in memory only for stored work, which would resume after a passivation. */
  get resumableSince(): number {
    if (!this.isQuiescent || this.isPinned) return Infinity;
    return Math.min(...this.extensions.map((extension) => extension.resumableSince ?? Infinity));
  }

  private get isPinned(): boolean {
    return this.extensions.some((extension) => extension.isPinned);
  }

  private get isQuiescent(): boolean {
    return this.pendingCount === 0 && this.committer?.isSettled === true;
  }

  findExtension<Extension extends ActivationExtension>(
    extensionClass: ExtensionClass<Extension>,
  ): Extension | undefined {
    for (const extension of this.extensions) if (extension instanceof extensionClass) return extension;
    return undefined;
  }

  getOrAddExtension<Extension extends ActivationExtension>(
    extensionClass: ExtensionClass<Extension>,
    create: () => Extension,
  ): Extension {
    const existing = this.findExtension(extensionClass);
    if (existing) return existing;
    const extension = create();
    this.extensions = [...this.extensions, extension];
    return extension;
  }

  /** Reads the record once, however many calls arrive meanwhile. */
  load(): void {
    if (this.state.phase !== "created") return;
    const loading = (this.state = { phase: "loading" });
    this.updateSize();
    const read = this.services.recordLoader.readRecord(this.entity, () => this.state !== loading);
    if (!read) return this.activate(undefined);
    read.then(
      (stored) => this.state === loading && this.activate(stored),
      (error: unknown) => this.abortOnReadFailure(error),
    );
  }

  enqueue(invocation: Invocation): void {
    const { phase } = this.state;
    const refusal =
      phase === "deactivating" || phase === "deactivated" ? this.createHandoffReply() : undefined;
    (this.mailbox ??= new Mailbox(this.services)).add(invocation, refusal);
    if (phase === "active") this.advance();
  }

  /** Takes the next step that the state allows. Call it after any change. It may run handlers before it returns. */
  advance(): void {
    const { state, mailbox, commandProcessor } = this;
    if (state.phase === "deactivating") {
      if (!this.runningCommand && state.committer.isSettled) this.abort(this.createHandoffReply());
    } else if (state.phase === "active") {
      if (!mailbox?.pendingCount) return this.enterIdleState(state.committer);
      if (commandProcessor) this.updateSize();
      commandProcessor?.resumeIfPossible();
      if (mailbox.queries.head || this.canRunCommand(mailbox)) this.services.scheduler.schedule(this);
    }
  }

  /** Only the scheduler calls it. Commands and queries alternate while both are queued. */
  runNextInvocation(now: number): void {
    const { state, mailbox, services } = this;
    if (state.phase !== "active" || !mailbox?.pendingCount) return;
    const canRunCommand = this.canRunCommand(mailbox);
    const isQuery = mailbox.queries.head !== undefined && !(this.wasLastQuery && canRunCommand);
    this.wasLastQuery = isQuery;
    if (!isQuery && !canRunCommand) return this.advance();

    const queue = isQuery ? mailbox.queries : mailbox.commands;
    const invocation = queue.head!;
    // A round frees its memory only by ending, and a lock on a loaded record adds none.
    if (invocation.kind !== "lock" && this.shedIfOutOfMemory(invocation, now)) return;
    invocation.startedAt = now;
    if (invocation.isNearDeadline(now)) {
      const message = `${invocation.method.name} on ${this.entity.label} was still queued at its deadline (timeoutMs ${invocation.timeoutMs})`;
      mailbox.refuse(queue.shift()!, createRefusedReply({ code: "timeout", message }));
      return this.advance();
    }
    // Its sender retries and then gets the stored reply, so the time in the queue need not count against its handler.
    if (invocation.kind === "send") invocation.deadline = now + DEFAULT_TIMEOUT_MS;
    queue.delayEstimator?.recordDequeue(now);
    if (isQuery)
      runQuery(
        services,
        mailbox,
        queue.shift() as HandlerInvocation,
        state.committer.record.getSnapshot(),
        this,
      );
    else
      (this.commandProcessor ??= new CommandProcessor(services, mailbox, state.committer, this)).run(
        invocation,
      );
    this.advance();
  }

  /** For a handoff: commits the commands that have started, and tells the callers of all others to retry. */
  deactivateForHandoff(): void {
    const { state } = this;
    if (state.phase === "loading") return this.abort(this.createHandoffReply());
    if (state.phase !== "active") return;
    for (const extension of this.extensions) extension.onHandoff?.();
    const graceTimer =
      this.runningCommand &&
      this.services.runtime.setTimeout(DEACTIVATION_GRACE_MS, () => {
        const aborted = this.commandProcessor?.stop("its entity is moving to another node");
        if (aborted) this.mailbox?.refuse(aborted, this.createHandoffReply());
        this.advance();
      });
    this.state = { phase: "deactivating", committer: state.committer, graceTimer };
    for (const extension of this.extensions) extension.onUnloaded?.();
    this.mailbox?.refuseQueued(this.createHandoffReply());
    this.advance();
  }

  /** Deactivates at once. Each pending invocation gets `refusal`, or an unknown outcome if it may have been committed. */
  abort(refusal: Reply): void {
    const { state } = this;
    if (state.phase === "deactivated") return;
    if (state.phase === "deactivating") state.graceTimer?.close();
    const isInterrupted = state.phase !== "deactivating" && !this.isIdle;
    for (const invocation of this.unload("deactivated")) this.mailbox?.refuse(invocation, refusal);
    this.mailbox?.refuseQueued(refusal);
    for (const extension of this.extensions) extension.onDeactivated?.(isInterrupted);
    this.services.onResized(-this.sizeBytes);
    this.services.onDeactivated(this);
  }

  updateSize(): void {
    if (this.state.phase === "deactivated") return;
    let sizeBytes = BASE_SIZE_BYTES + 4 * this.entity.idText.length;
    if ("committer" in this.state) {
      const { record, isSettled } = this.state.committer;
      sizeBytes += record.sizeBytes;
      if (!isSettled) sizeBytes += record.copySizeBytes;
      if (this.runningCommand) sizeBytes += record.decodedStateBytes;
    }
    for (const extension of this.extensions) sizeBytes += extension.sizeBytes ?? 0;
    this.services.onResized(sizeBytes - this.sizeBytes);
    this.sizeBytes = sizeBytes;
  }

  onInvocationCommitted(invocation: Invocation): void {
    this.mailbox?.reply(invocation);
  }

  onCommitted(hasNewState: boolean): void {
    const { committer } = this;
    this.mailbox?.releaseQueries();
    if (committer) this.services.attachExtensions(this, committer);
    for (const extension of this.extensions) extension.onCommitted?.(hasNewState);
    this.advance();
  }

  onWriteConflict(stored: StoredValue | undefined): void {
    if (this.state.phase === "deactivating") return this.abort(this.createHandoffReply());
    const mailbox = (this.mailbox ??= new Mailbox(this.services));
    for (const invocation of [...this.unload("loading"), ...mailbox.commands.takeAll()]) {
      // The reloaded record determines which pending work is due. A stored invocation ignores the reply's content.
      if (invocation.kind === "stored" || invocation.kind === "lock")
        mailbox.refuse(invocation, this.createHandoffReply());
      else mailbox.commands.push(invocation);
    }
    mailbox.releaseQueries();
    this.activate(stored, true);
  }

  onRecordDamaged(error: unknown): void {
    this.abortOnReadFailure(error);
  }

  onWriteTimedOut(invocation: Invocation, cause: unknown): void {
    const message = `${invocation.method.name} on ${this.entity.label} was not stored by its deadline: ${getErrorMessage(cause)}`;
    this.mailbox?.refuse(invocation, createRefusedReply({ code: "timeout", message, applied: "unknown" }));
  }

  private canRunCommand(mailbox: Mailbox): boolean {
    return this.commandProcessor?.canRunNext ?? mailbox.commands.head !== undefined;
  }

  private activate(stored: StoredValue | undefined, isReload = false): void {
    let committer: Committer;
    try {
      committer = this.services.recordLoader.openRecord(this.entity, stored, this);
    } catch (error) {
      return this.abortOnReadFailure(error);
    }
    this.state = { phase: "active", committer };
    this.updateSize();
    if (stored && !isReload && this.shedIfOutOfMemory(this.nextInvocation, this.services.runtime.now()))
      return;
    this.services.attachExtensions(this, committer);
    for (const extension of this.extensions) extension.onLoaded?.();
    this.advance();
  }

  /**
   * An activation's size is known only once it has loaded or run, so a burst that was admitted can still exceed the
   * memory limit. `invocation` is undefined for a wakeup. Returns true if the queued invocations were refused.
   */
  private shedIfOutOfMemory(invocation: Invocation | undefined, now: number): boolean {
    const kind = invocation?.kind ?? "stored";
    const refusal = this.services.passivator.admitExecution(
      this,
      kind === "poll" || kind === "lock" ? "call" : kind,
      now,
    );
    if (!refusal) return false;
    const hasStartedWork = this.commandProcessor !== undefined || !this.committer?.isSettled || this.isPinned;
    if (this.entity.definition.durable && !hasStartedWork) this.abort(refusal);
    // A volatile entity cannot be passivated, so only its timers can free its memory.
    else if (kind === "stored" && !this.entity.definition.durable) return false;
    else this.mailbox?.refuseQueued(refusal);
    this.advance();
    return true;
  }

  /** Discards the loaded record. Returns the commands that had started on it and have no reply, in order. */
  private unload(nextPhase: "loading" | "deactivated"): Invocation[] {
    const { state, commandProcessor } = this;
    this.state = { phase: nextPhase };
    this.commandProcessor = undefined;
    for (const extension of this.extensions) extension.onUnloaded?.();
    const uncommitted = "committer" in state ? state.committer.discard() : [];
    const aborted = commandProcessor?.stop("its changes will not be committed");
    return aborted ? [...uncommitted, aborted] : uncommitted;
  }

  private enterIdleState({ record }: Committer): void {
    if (this.mailbox) this.lastUsedAt = this.services.runtime.now();
    this.mailbox = this.commandProcessor = undefined;
    record.dedupTable.clearFetchedEntries();
    this.updateSize();
    for (const extension of this.extensions) extension.onIdle?.();
  }

  private abortOnReadFailure(error: unknown): void {
    this.abort(reportReadFailure(this.services.entityLog, this.entity, error));
  }

  private createHandoffReply(): Reply {
    return createRetryReply(
      `${this.entity.label} is moving to another node`,
      this.services.getTableVersion(),
    );
  }
}
