/** The running attempts of one run's steps. tasks/running-work.ts describes how they outlive a handoff. */
import { type Failure, ShardlingError } from "../../core/errors.ts";
import type { StepContext } from "../../entity/workflow-context.ts";
import { encodeFailure } from "../../rpc/replies.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { HandlerContext } from "../handlers/context.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import { type Attempt, type AttemptOutcome, startAttempt } from "../tasks/attempt.ts";
import { getRetryDelayMs } from "../tasks/retry-delay.ts";
import type { RunningWork } from "../tasks/running-work.ts";
import { formatStep, type PendingStep, type StepRequest } from "./step.ts";
import { entryCodec, type InputEntry, type StepEntry } from "./stored-run.ts";

/** The peer command by which a run's previous node delivers the outcome of an attempt. */
export const RECORD_STEP_OUTCOME = "(recordStepOutcome)";
/** It stands for every step in the quarantine and in metrics, since step names are unbounded. */
const STEP_METHOD_NAME = "runStep";
const QUARANTINE_RETRY_DELAY_MS = 30_000;
const MAX_RETRY_MESSAGE_LENGTH = 500;

export type AttemptServices = HandlerServices & { readonly runningWork: RunningWork };
type RunStepRequest = Extract<StepRequest, { kind: "step" }>;

/** An attempt's `ctx`. Most steps never read `signal`, so it is created on demand. */
class AttemptContext implements StepContext {
  readonly idempotencyKey: string;
  readonly attempt: number;
  readonly #handlerContext: HandlerContext;

  constructor(ctx: HandlerContext, runId: string, step: PendingStep) {
    this.idempotencyKey = `${runId}:${step.name}`;
    this.attempt = step.failureCount + 1;
    this.#handlerContext = ctx;
  }

  get signal(): AbortSignal {
    return this.#handlerContext.signal;
  }

  get log(): StepContext["log"] {
    return this.#handlerContext.log;
  }

  get use(): StepContext["use"] {
    return this.#handlerContext.use as StepContext["use"];
  }
}

export interface EndedAttempt {
  readonly step: PendingStep;
  readonly entry: StepEntry;
  /** Set if the step's function returned, and its result cannot be stored. */
  readonly fault: Failure | undefined;
}

export class StepAttempts {
  private readonly services: AttemptServices;
  private readonly entity: EntityIdentity;
  private readonly runId: string;
  private readonly onEnded: () => void;
  /** An attempt stays here until its outcome is taken or forwarded. */
  private readonly attempts = new Map<PendingStep, Attempt>();
  private readonly endedAttempts: EndedAttempt[] = [];
  /** Makes a stopping node wait, until every outcome is committed or forwarded. */
  private tracking: Disposable | undefined;
  private isHandedOff = false;

  constructor(services: AttemptServices, entity: EntityIdentity, runId: string, onEnded: () => void) {
    this.services = services;
    this.entity = entity;
    this.runId = runId;
    this.onEnded = onEnded;
  }

  get count(): number {
    return this.attempts.size;
  }

  isRunning(step: PendingStep): boolean {
    return this.attempts.has(step);
  }

  start(step: PendingStep, { metadata, traceparent }: InputEntry, isRedelivered: boolean): void {
    const { services, entity, runId } = this;
    const { run, policy } = step.request as RunStepRequest;
    const attempt = startAttempt(services, {
      entity,
      name: STEP_METHOD_NAME,
      timeoutMs: policy.timeoutMs,
      isRedelivered,
      metadata,
      traceparent,
      run: (ctx) => run(new AttemptContext(ctx, runId, step)),
    });
    this.tracking ??= services.runningWork.track((reason) => this.abortAttempts(reason));
    this.attempts.set(step, attempt);
    void attempt.outcome.then((outcome) => this.handleOutcome(step, outcome));
  }

  /** Returns the oldest outcome that has not been taken. */
  takeOutcome(): EndedAttempt | undefined {
    const ended = this.endedAttempts.shift();
    if (ended) this.attempts.delete(ended.step);
    return ended;
  }

  /** Every outcome that was taken is committed. */
  markCommitted(): void {
    if (this.attempts.size > 0) return;
    this.tracking?.[Symbol.dispose]();
    this.tracking = undefined;
  }

  /** From now on, outcomes go to the run's new owner. Returns the entries that tell it to wait for them. */
  handOff(): StepEntry[] {
    const { runtime, runningWork } = this.services;
    this.isHandedOff = true;
    const entries = [...this.attempts.keys()].map(({ name, request }): StepEntry => {
      const lease = runningWork.createAttemptLease((request as RunStepRequest).policy.timeoutMs);
      return { event: "leased", at: runtime.wallNow(), name, kind: "step", ...lease };
    });
    for (const ended of this.endedAttempts.splice(0)) void this.forwardOutcome(ended);
    return entries;
  }

  /** Aborts the attempts, unless they have been handed off. */
  close(reason: string): void {
    if (this.isHandedOff || this.attempts.size === 0) this.markCommitted();
    else this.abortAttempts(new ShardlingError("cancelled", `the step was aborted: ${reason}`));
  }

  private abortAttempts(reason: ShardlingError): void {
    const attempts = [...this.attempts.values()];
    this.attempts.clear();
    this.endedAttempts.length = 0;
    for (const attempt of attempts) attempt.abort(reason);
    this.markCommitted();
  }

  private handleOutcome(step: PendingStep, outcome: AttemptOutcome): void {
    if (!this.attempts.has(step)) return;
    const ended = { step, entry: this.createEntry(step, outcome), fault: findFault(step, outcome) };
    if (this.isHandedOff) return void this.forwardOutcome(ended);
    this.endedAttempts.push(ended);
    this.onEnded();
  }

  private createEntry(step: PendingStep, outcome: AttemptOutcome): StepEntry {
    const { runtime } = this.services;
    const { name, failureCount } = step;
    const at = runtime.wallNow();
    if (outcome.kind === "returned")
      return { event: "completed", at, name, kind: "step", value: outcome.result };
    const failure = { ...outcome.failure, message: `${formatStep(step)}: ${outcome.failure.message}` };
    const isCounted = outcome.kind === "failed";
    const attempt = failureCount + Number(isCounted);
    const delayMs = isCounted
      ? getRetryDelayMs(runtime, (step.request as RunStepRequest).policy.retry, attempt, failure)
      : QUARANTINE_RETRY_DELAY_MS;
    if (delayMs === undefined)
      return { event: "failed", at, name, kind: "step", failure: encodeFailure(failure) };
    const { code, message, errorId } = failure;
    const summary = encodeFailure({ code, message: message.slice(0, MAX_RETRY_MESSAGE_LENGTH), errorId });
    return { event: "retrying", at, name, kind: "step", attempt, failure: summary, wakeAt: at + delayMs };
  }

  /** The new owner repeats an attempt with a fault, and then pauses the run. */
  private async forwardOutcome({ step, entry, fault }: EndedAttempt): Promise<void> {
    const { at, name, kind } = entry;
    const forwarded: StepEntry = fault
      ? { event: "leased", at, name, kind, incarnation: "", expiresAt: 0 }
      : entry;
    const input = { runId: this.runId, entry: entryCodec.encode(forwarded) };
    await this.services.runningWork.forwardOutcome(this.entity, RECORD_STEP_OUTCOME, input);
    this.attempts.delete(step);
    this.markCommitted();
  }
}

/** Whatever a step's function throws has another code. */
function findFault(step: PendingStep, outcome: AttemptOutcome): Failure | undefined {
  if (outcome.kind !== "failed") return undefined;
  const { code, message } = outcome.failure;
  if (code !== "invalid_input" && code !== "too_large") return undefined;
  return { code, message: `the result of ${formatStep(step)} cannot be stored: ${message}` };
}
