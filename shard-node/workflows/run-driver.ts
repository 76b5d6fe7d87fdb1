/**
 * Drives one loaded run: it replays the journal, starts the steps that the code requests, and records their results.
 *
 * The code receives a result before its commit, so the result shares 1 write with what the code does next. That is safe
 * because nothing outside the record depends on an uncommitted entry: the outbox and queries see only committed data,
 * and an attempt starts only once every entry that the code had observed is committed.
 */
import { decodeValue } from "../../core/codec/value-codec.ts";
import type { Timer } from "../../core/runtime.ts";
import { NEVER } from "../../store/records/pending-work-index.ts";
import type { Activation } from "../activation/activation.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { OutputGate } from "../activation/output-gate.ts";
import type { Schedulable, Scheduler } from "../activation/scheduler.ts";
import { MAX_PENDING_BYTES } from "../pending-work/limits.ts";
import { type CallReplies, formatReplyAddress } from "./call-replies.ts";
import { type ContextOwner, RunContext } from "./context.ts";
import { EntryFeed } from "./entry-feed.ts";
import type { Journal, StatusUpdate } from "./journal.ts";
import { findJournalExcess, JOURNAL_RESERVE_FACTOR } from "./limits.ts";
import type { WorkflowMetrics } from "./metrics.ts";
import { Replay } from "./replay.ts";
import {
  createLostCallPause,
  createPause,
  findRunEnding,
  listPendingSteps,
  RUN_METHOD,
} from "./run-ending.ts";
import { type AttemptServices, StepAttempts } from "./step-attempts.ts";
import { StepPlanner } from "./step-planner.ts";
import type { PendingStep } from "./step.ts";
import { type InputEntry, omitRetriedSteps, type StepEntry } from "./stored-run.ts";
import { scheduleResume } from "./wakeup-timer.ts";

/** While an attempt waits for another node's lease on it, or for this node's own lease. */
const LEASE_POLL_INTERVAL_MS = 250;
/** After the turn that starts an attempt, 1 delivers its outcome, and 1 commits what the code did with it. */
const MAX_CONTINUATIONS = 2;
const RESOLVED = Promise.resolve();

export type DriverServices = AttemptServices & {
  readonly outputGate: OutputGate;
  readonly scheduler: Scheduler;
  readonly workflowMetrics: WorkflowMetrics;
};

export interface DriverHost {
  readonly activation: Activation;
  readonly callReplies: CallReplies;
  /** True once this owner has written the record, so that no earlier owner's write can record a step any more. */
  readonly hasFencedRecord: boolean;
  /** Commits `update`, and closes the driver. */
  endRun(update: StatusUpdate): void;
  onReadFailed(error: unknown): void;
}

export class RunDriver implements ContextOwner, Schedulable {
  isQueued = false;
  readonly services: DriverServices;
  readonly entity: EntityIdentity;
  readonly replay: Replay;
  /** For the interceptor: false until the run waits, or has committed what its code did with a new result. */
  hasEnded = false;
  readonly method = RUN_METHOD;
  /** False if this activation created the run, so that none of its code has run before. */
  readonly isRedelivered: boolean;
  private readonly host: DriverHost;
  private readonly journal: Journal;
  private readonly attempts: StepAttempts;
  private readonly feed: EntryFeed;
  private readonly loadedEntryCount: number;
  private recordedValues: ReadonlyMap<string, string> | undefined;
  private input: InputEntry | undefined;
  private phase: "loading" | "replaying" | "live" | "reading-requests" | "closed" = "loading";
  /** A turn follows once the code has blocked. */
  private isScheduled = false;
  private isDelayed = false;
  /** How many more turns may continue the scheduler's last one. */
  private continuationCount = 0;
  private leaseTimer: Timer | undefined;

  constructor(services: DriverServices, host: DriverHost, journal: Journal, isRedelivered: boolean) {
    this.services = services;
    this.host = host;
    this.journal = journal;
    this.isRedelivered = isRedelivered;
    this.entity = host.activation.entity;
    this.loadedEntryCount = journal.entryCount;
    this.attempts = new StepAttempts(services, this.entity, journal.state.runId, () => this.continueTurn());
    this.replay = new Replay((code) => void services.interceptor.runHandler(this, code, undefined));
    const { entity, replay, attempts } = this;
    this.feed = new EntryFeed({ services, entity, journal, replay, attempts, callReplies: host.callReplies });
    this.load().catch((error: unknown) => this.phase === "closed" || host.onReadFailed(error));
  }

  get version(): number {
    return this.journal.state.version;
  }

  get isReplaying(): boolean {
    return this.isRedelivered && this.replay.deliveredCount <= this.loadedEntryCount;
  }

  get isBusy(): boolean {
    const hasTurn = this.isScheduled || this.isQueued || this.isDelayed;
    return this.phase !== "live" || hasTurn || this.journal.status === "running";
  }

  get hasRunningAttempt(): boolean {
    return this.attempts.count > 0;
  }

  onFault(): void {
    this.services.interceptor.runAsNode(() => this.scheduleTurn());
  }

  resumeIfDelayed(): void {
    if (this.isDelayed) this.scheduleTurn();
  }

  /** Turns share the scheduler's time slices with calls, so many runs delay neither I/O nor each other's writes. */
  requestTurn(): void {
    if (!this.isScheduled) this.services.scheduler.schedule(this);
  }

  runNextInvocation(): void {
    if (this.isScheduled) return;
    this.runTurn();
    // Otherwise a continuation would start the run's first attempt, which may block, outside the scheduler's time slice.
    this.continuationCount = this.hasRunningAttempt ? MAX_CONTINUATIONS : 0;
  }

  /** Commits to `journal` what the run's next owner needs to continue at once, without repeating a running attempt. */
  handOff(journal: Journal): void {
    if (!this.isBusy) return;
    for (const entry of this.attempts.handOff()) journal.appendEntry(entry);
    journal.changePendingWork(scheduleResume(journal.state, this.services.runtime.wallNow()));
    journal.commit({ ...journal.state, status: "running" });
  }

  close(reason: string): void {
    this.phase = "closed";
    this.hasEnded = true;
    this.leaseTimer?.close();
    this.attempts.close(reason);
  }

  private async load(): Promise<void> {
    const entries = await this.journal.readEntries();
    const { indexedEntries, recordedValues } = omitRetriedSteps(entries);
    this.recordedValues = recordedValues;
    for (const entry of indexedEntries) this.feed.undelivered.push(entry);
    const admission = this.phase === "loading" && this.services.interceptor.admitHandler(this);
    if (admission) await admission;
    if (this.phase !== "loading") return;
    this.phase = "replaying";
    this.scheduleTurn();
  }

  /** The turn starts after all pending promise jobs, so the code has blocked by then. */
  private scheduleTurn(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    void RESOLVED.then(this.queueTurn);
  }

  private readonly queueTurn = (): void => this.services.runtime.nextTick(this.onCodeBlocked);

  private readonly onCodeBlocked = (): void => {
    this.isScheduled = this.replay.isCodeRunning = false;
    this.continueTurn();
  };

  /** Behind the other runs in the scheduler's queue, this run's objects would have left the CPU's cache. */
  private continueTurn(): void {
    if (this.isScheduled || this.continuationCount === 0) return this.requestTurn();
    this.continuationCount--;
    this.runTurn();
  }

  private runTurn(): void {
    const { replay, journal, feed } = this;
    if ((this.phase !== "replaying" && this.phase !== "live") || journal.isStale) return;
    for (;;) {
      if (this.deliverEntries()) return this.scheduleTurn();
      // An asynchronous command could commit its copy of the state over this turn's.
      this.isDelayed = this.host.activation.runningCommand !== undefined;
      if (this.isDelayed) return;
      if (replay.fault) return this.host.endRun(createPause(replay.fault, replay));
      if (this.phase === "replaying") this.endReplay();
      if (!feed.hasRequests && journal.hasUnreadRequests) return this.readRequests();
      feed.appendArrivals();
      if (feed.undelivered.size > 0 || replay.fault) continue;
      if (this.advanceSteps()) return;
    }
  }

  /** Returns true if it has resumed the code. */
  private deliverEntries(): boolean {
    const { replay } = this;
    const { undelivered } = this.feed;
    while (!replay.fault && !replay.startCompensationIfDue() && undelivered.size > 0) {
      const [index, entry] = undelivered.shift()!;
      replay.deliverEntry(index, entry);
      if (entry.event === "input") this.startCode(entry);
      if (replay.isCodeRunning) break;
    }
    return replay.isCodeRunning;
  }

  private startCode(input: InputEntry): void {
    const { run } = this.entity.definition.workflow!;
    this.input = input;
    this.replay.start(() => run(new RunContext(this, input), decodeValue(input.value)));
  }

  private endReplay(): void {
    this.phase = "live";
    if (!this.isRedelivered) return;
    const wallNow = this.services.runtime.wallNow();
    for (const step of this.replay.pendingSteps.values())
      step.isInDoubt ||= step.kind === "step" && (step.wakeAt ?? 0) <= wallNow;
  }

  private readRequests(): void {
    this.phase = "reading-requests";
    this.journal.readRequests().then(
      (requests) => {
        if (this.phase === "closed") return;
        this.phase = "live";
        this.feed.addRequests(requests);
        this.scheduleTurn();
      },
      (error: unknown) => this.phase === "closed" || this.host.onReadFailed(error),
    );
  }

  /** Returns false if it has appended entries. Otherwise it has committed, and the turn is over. */
  private advanceSteps(): boolean {
    const { services, replay, journal, host } = this;
    const { phase } = replay.state;
    const isEnding = phase === "returned" || phase === "compensated" || phase === "compensation-failed";
    // A run that ends abandons the losers of its races, but still sends the calls that it has not awaited.
    const isUnsentCall = (step: PendingStep) => step.target !== undefined && !step.isStarted;
    const steps = isEnding ? replay.pendingSteps.values().filter(isUnsentCall).toArray() : undefined;
    const ending = steps?.length ? undefined : findRunEnding(services.errorReporter, this.entity, replay);
    const factor = phase === "running" && !replay.isCancelled ? 1 : JOURNAL_RESERVE_FACTOR;
    const excess = ending ? undefined : findJournalExcess(journal.entryCount, journal.sizeBytes, factor);
    if (ending || excess) {
      host.endRun(ending ?? createPause({ code: "too_large", message: excess! }, replay));
      return true;
    }

    const planner = new StepPlanner(replay, this.recordedValues!, services.runtime.wallNow());
    // A request may have arrived since the last read. A waiting run has no timer, so no later owner would read it.
    let isRunning = journal.hasUnreadRequests;
    let needsFence = false;
    let sentCall: PendingStep | undefined;
    let wakeAt = NEVER;
    let failingSince = NEVER;
    for (const step of steps ?? replay.pendingSteps.values()) {
      const action = planner.planStep(step, this.attempts.isRunning(step) || this.isLeased(step));
      failingSince = Math.min(failingSince, step.firstFailedAt ?? NEVER);
      if (action.kind === "wait") wakeAt = Math.min(wakeAt, action.until);
      else isRunning = true;
      if (step.isStarted && step.target !== undefined) sentCall = step;
      if (action.kind === "append") this.tryAppendAction(step, action.entry);
      if (action.kind !== "attempt") continue;
      if (host.hasFencedRecord) this.tryStartAttempt(step);
      else needsFence = true;
    }
    if (this.feed.undelivered.size > 0) return false;
    journal.commit(
      {
        status: isRunning ? "running" : "waiting",
        pendingSteps: listPendingSteps(replay),
        wakeAt: wakeAt < NEVER ? wakeAt : undefined,
        failingSince: failingSince < NEVER ? failingSince : undefined,
      },
      needsFence && journal.committer.isSettled,
    );
    const { isSettled, record } = journal.committer;
    if (isSettled) this.attempts.markCommitted();
    this.hasEnded ||=
      isSettled && (this.attempts.count === 0 || replay.deliveredCount > this.loadedEntryCount);
    if (sentCall && record.pendingWork!.outbox.size === 0)
      host.endRun(createLostCallPause(sentCall, record.pendingWork!, replay));
    return true;
  }

  /** If the record is too full, its next commit schedules another turn. */
  private tryAppendAction({ name, request }: PendingStep, entry: StepEntry): void {
    const { journal } = this;
    if (journal.isBufferFull) return;
    if (entry.event === "started" && "message" in request) {
      if ((journal.record.pendingWork?.outbox.sizeBytes ?? 0) > MAX_PENDING_BYTES) return;
      const replyTo = formatReplyAddress(journal.state.runId, name);
      journal.changePendingWork({ kind: "add", item: { ...request.message, replyTo, at: entry.at } });
    }
    this.feed.appendStepEntry(entry);
  }

  private tryStartAttempt(step: PendingStep): void {
    const { outputGate, runningWork } = this.services;
    if (step.requestedAtCount > this.journal.committedEntryCount || runningWork.isStopping) return;
    // Without a lease, another node may own the run and have recorded the step.
    if (!outputGate.isOpen) return this.pollLeases();
    const { isInDoubt } = step;
    step.isInDoubt = false;
    step.lease = undefined;
    this.attempts.start(step, this.input!, isInDoubt);
  }

  private isLeased({ lease }: PendingStep): boolean {
    if (!lease || !this.services.runningWork.isLeaseHeld(lease)) return false;
    this.pollLeases();
    return true;
  }

  private pollLeases(): void {
    this.leaseTimer ??= this.services.runtime.setTimeout(LEASE_POLL_INTERVAL_MS, () => {
      this.leaseTimer = undefined;
      this.scheduleTurn();
    });
  }
}
