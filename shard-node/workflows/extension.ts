/**
 * Connects an activation to its workflow run. Commands only add requests or replace the status (run-commands.ts). After
 * each load and commit, this compares the record with what it has seen, and starts or discards the run's driver.
 */
import { isUnreadableError } from "../../core/errors.ts";
import type { Timer } from "../../core/runtime.ts";
import { decodeFailure } from "../../rpc/replies.ts";
import { isRunInProgress } from "../../rpc/workflow-protocol.ts";
import type { OutboxMessage } from "../../store/records/pending-work.ts";
import type { Activation } from "../activation/activation.ts";
import type { ActivationExtension } from "../activation/extension.ts";
import type { RemoteInvocation } from "../activation/invocation.ts";
import { PASSIVATED_REPLY } from "../activation/passivator.ts";
import { reportReadFailure } from "../persistence/read-failure.ts";
import { CallReplies, type CallReply } from "./call-replies.ts";
import { Journal, type StatusUpdate } from "./journal.ts";
import { type DriverHost, type DriverServices, RunDriver } from "./run-driver.ts";
import { createPause, listPendingSteps, RUN_METHOD } from "./run-ending.ts";
import { getStatusPrefix } from "./stored-run.ts";

/** Most runs end within this, so their result needs no live query. A held call occupies its client's windows. */
const MAX_OUTCOME_WAIT_MS = 1000;
/** An estimate for the objects of a driver, and for the values that the code retains per byte of its journal. */
const DRIVER_BYTES = 4000;
const BYTES_PER_JOURNAL_BYTE = 2;
const IN_PROGRESS_PREFIXES = [getStatusPrefix("running"), getStatusPrefix("waiting")];

export class WorkflowExtension implements ActivationExtension, DriverHost {
  readonly activation: Activation;
  readonly callReplies = new CallReplies();
  hasFencedRecord = false;
  private readonly services: DriverServices;
  /** Undefined while the run does not exist. */
  private journal: Journal | undefined;
  private driver: RunDriver | undefined;
  /** The record had no run when it was last seen. */
  private wasAbsent = false;
  private readonly timersByHeldQuery = new Map<RemoteInvocation, Timer>();

  constructor(services: DriverServices, activation: Activation) {
    this.services = services;
    this.activation = activation;
  }

  static attach(services: DriverServices, activation: Activation): WorkflowExtension {
    return activation.getOrAddExtension(WorkflowExtension, () => new WorkflowExtension(services, activation));
  }

  get isBusy(): boolean {
    return this.driver?.isBusy === true || this.timersByHeldQuery.size > 0;
  }

  get isPinned(): boolean {
    return this.driver?.hasRunningAttempt === true;
  }

  get sizeBytes(): number {
    return this.driver ? DRIVER_BYTES + BYTES_PER_JOURNAL_BYTE * this.journal!.sizeBytes : 0;
  }

  private get isInProgress(): boolean {
    const state = this.activation.committer?.record.committedState;
    return IN_PROGRESS_PREFIXES.some((prefix) => state?.startsWith(prefix));
  }

  /** Keeps the query out of the mailbox, where its wait would count as load, until the run ends or pauses. */
  holdQuery(query: RemoteInvocation): void {
    if (!this.isInProgress) return this.activation.enqueue(query);
    const waitMs = Math.min(MAX_OUTCOME_WAIT_MS, query.timeoutMs / 2);
    this.timersByHeldQuery.set(
      query,
      this.services.runtime.setTimeout(waitMs, () => this.releaseQuery(query)),
    );
  }

  listRunningSteps(): string[] | undefined {
    return this.driver?.hasRunningAttempt ? listPendingSteps(this.driver.replay) : undefined;
  }

  recordCallReply(message: OutboxMessage, reply: CallReply): void {
    const { committer } = this.activation;
    if (committer?.record.state === undefined)
      return committer?.commit({ pendingWork: [{ kind: "remove", item: message }] });
    this.callReplies.add(message, reply);
    this.synchronize();
  }

  endRun(update: StatusUpdate): void {
    const { entity } = this.activation;
    const { workflowMetrics, entityLog, errorReporter } = this.services;
    this.journal!.commit(update);
    this.closeDriver(`the run is ${update.status}`);
    workflowMetrics.recordRunEvent(entity.definition, update.status);
    if (update.status !== "paused") return;
    const failure = decodeFailure(update.failure!);
    entityLog.write("error", entity, { error: failure.message }, "a workflow run is paused");
    errorReporter.reportFailedWork({ kind: "workflow", entity, method: RUN_METHOD.name, failure });
  }

  /** After a transient failure, the run's next heartbeat tries again. */
  onReadFailed(error: unknown): void {
    reportReadFailure(this.services.entityLog, this.activation.entity, error);
    const canCommit = !this.activation.runningCommand && !this.journal!.isStale;
    if (isUnreadableError(error) && canCommit) return this.endRun(createPause(error));
    this.closeDriver("its journal cannot be read");
    this.journal = undefined;
  }

  onLoaded(): void {
    this.synchronize();
  }

  onCommitted(): void {
    this.hasFencedRecord = true;
    this.synchronize();
    if (this.timersByHeldQuery.size === 0 || this.isInProgress) return;
    this.releaseQueries();
    // A run whose outcome is delivered is rarely used again. Until a sweep, the garbage collector would copy it.
    this.services.runtime.setImmediate(
      () => this.activation.isIdle && this.activation.abort(PASSIVATED_REPLY),
    );
  }

  /** A command that ends without a commit may have delayed the driver. */
  onIdle(): void {
    if (this.driver) this.driver.resumeIfDelayed();
    else if (this.callReplies.size > 0) this.synchronize();
  }

  onHandoff(): void {
    const { services, activation, driver, journal } = this;
    if (!driver || !journal || journal.isStale) return;
    // A running command has a draft of the requests, which would undo their buffered removal. So the buffer is dropped.
    driver.handOff(
      activation.runningCommand ? new Journal(services, activation, journal.committer) : journal,
    );
  }

  onUnloaded(): void {
    this.closeDriver("its run was reloaded or has moved");
    this.journal = undefined;
    this.hasFencedRecord = this.wasAbsent = false;
    this.releaseQueries();
  }

  private synchronize(): void {
    const { services, activation } = this;
    const { committer } = activation;
    if (!committer) return;
    if (this.journal?.isStale) {
      if (committer.record.state?.startsWith(getStatusPrefix("cancelled")))
        services.workflowMetrics.recordRunEvent(activation.entity.definition, "cancelled");
      this.closeDriver("its run was ended by a command");
      this.journal = undefined;
    }
    if (committer.record.state === undefined) return void (this.wasAbsent = true);
    if (this.driver) return this.driver.requestTurn();
    try {
      this.journal ??= new Journal(services, activation, committer);
    } catch (error) {
      return void reportReadFailure(services.entityLog, activation.entity, error);
    }
    const { journal, callReplies, wasAbsent } = this;
    this.wasAbsent = false;
    if (wasAbsent) services.workflowMetrics.recordRunEvent(activation.entity.definition, "started");
    if (this.needsDriver(journal)) this.driver = new RunDriver(services, this, journal, !wasAbsent);
    else if (callReplies.size > 0 && !activation.runningCommand) {
      callReplies.moveToJournal(journal, services.runtime.wallNow(), (entry) => journal.appendEntry(entry));
      journal.commit(journal.state);
    }
  }

  /** A waiting run is replayed only when it can continue, and not for a query. */
  private needsDriver({ state, timerDueAt, hasUnreadRequests }: Journal): boolean {
    const { entity } = this.activation;
    const { status, wakeAt, version } = state;
    if (!isRunInProgress(status)) return false;
    const isDue = timerDueAt !== wakeAt || (wakeAt ?? Infinity) <= this.services.runtime.wallNow();
    if (status === "waiting" && !isDue && !hasUnreadRequests) return false;
    // In both cases, the run's timer tries again.
    return (
      version <= entity.definition.workflow!.version &&
      !this.services.interceptor.getQuarantineError({ entity, method: RUN_METHOD })
    );
  }

  private closeDriver(reason: string): void {
    const { driver } = this;
    this.driver = undefined;
    driver?.close(reason);
  }

  private releaseQueries(): void {
    for (const query of this.timersByHeldQuery.keys()) this.releaseQuery(query);
  }

  private releaseQuery(query: RemoteInvocation): void {
    this.timersByHeldQuery.get(query)!.close();
    this.timersByHeldQuery.delete(query);
    query.arrivedAt = this.services.runtime.now();
    this.activation.enqueue(query);
  }
}
