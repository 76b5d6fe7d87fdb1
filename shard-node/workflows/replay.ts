/**
 * Runs a workflow's code as a function of its journal. It does no I/O, and starts no step.
 *
 * The code receives 1 entry at a time, and runs until it blocks before it gets the next. So it observes the same order
 * whether an entry is new or replayed, and `Promise.race` has the same winner.
 *
 *   running ──returns──▶ returned
 *      └──throws──▶ stopping ──no step is pending──▶ compensating ──▶ compensated
 *                                                         └──throws──▶ compensation-failed
 */
import { decodeValue } from "../../core/codec/value-codec.ts";
import { createError, type Failure, throwInvalidInput } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { decodeFailure } from "../../rpc/replies.ts";
import { MAX_PENDING_STEPS } from "./limits.ts";
import { formatStep, PendingStep, type StepRequest } from "./step.ts";
import type { JournalEntry, StepEntry } from "./stored-run.ts";

const MAX_NAMED_STEPS = 3;
/** Code that catches this many refusals after a cancellation is stopped as if it had thrown. */
const MAX_REFUSED_STEPS = 100;

export type ReplayState =
  | { phase: "running" }
  | { phase: "returned"; result: unknown }
  | { phase: "stopping" | "compensating" | "compensated"; thrown: unknown; isCancelled: boolean }
  | { phase: "compensation-failed"; thrown: unknown; name: string };

/** Runs user code in its async context. */
export type CodeRunner = (code: () => Promise<void>) => void;

export class Replay {
  state: ReplayState = { phase: "running" };
  readonly pendingSteps = new Map<string, PendingStep>();
  /** Why the code cannot continue. It cannot catch this. */
  fault: Failure | undefined;
  isCancelled = false;
  /** True from the delivery of an entry until the code blocks. */
  isCodeRunning = false;
  /** `ctx.now`. */
  now = 0;
  /** The number of journal entries up to the last one delivered. */
  deliveredCount = 0;
  private readonly runCode: CodeRunner;
  private readonly usedNames = new Set<string>();
  private readonly compensations: { name: string; compensate: () => unknown }[] = [];
  /** By signal: the encoded values that no wait has taken, oldest first. */
  private signalValues: Map<string, string[]> | undefined;
  /** The failure behind each error that a step was rejected with, and the index of its entry. */
  private failuresByError: WeakMap<object, { failure: Failure; index: number }> | undefined;
  /** The entries before this count have led to a step that may have had an effect. */
  private observedCount = 0;
  /** `deliveredCount` when the latest compensation started. */
  private compensationStartCount = 0;
  private refusedStepCount = 0;

  constructor(runCode: CodeRunner) {
    this.runCode = runCode;
  }

  /** While it is true, new steps fail, and pending ones end as soon as their outcome is known. */
  get isStopping(): boolean {
    const { phase } = this.state;
    return phase === "stopping" || (phase === "running" && this.isCancelled);
  }

  /**
   * Returns the journal index from which a retry omits the steps that have ended. A failure that led to other steps has
   * been handled, and stays. If it is nevertheless `thrown`, those steps may have undone earlier ones, so there is no
   * retry, except of a compensation.
   */
  findRetryIndex(thrown: unknown): number | undefined {
    const failureIndex = this.failuresByError?.get(thrown as object)?.index ?? Infinity;
    if (this.state.phase === "compensation-failed")
      return Math.max(this.compensationStartCount, Math.min(this.observedCount, failureIndex));
    return this.compensations.length > 0 || failureIndex < this.observedCount
      ? undefined
      : this.observedCount;
  }

  start(run: () => unknown): void {
    this.isCodeRunning = true;
    this.runCode(async () => {
      try {
        const result = await run();
        if (this.state.phase === "running") this.state = { phase: "returned", result };
      } catch (thrown) {
        this.stopCode(thrown);
      }
    });
  }

  /** Call it when the code has blocked. Returns true if more code is now running. */
  startCompensationIfDue(): boolean {
    const { state } = this;
    if (state.phase !== "stopping" || this.pendingSteps.size > 0) return false;
    this.state = { ...state, phase: "compensating" };
    this.isCodeRunning = true;
    this.runCode(async () => {
      for (const { name, compensate } of this.compensations.toReversed()) {
        this.compensationStartCount = this.deliveredCount;
        try {
          await compensate();
        } catch (thrown) {
          return void (this.state = { phase: "compensation-failed", thrown, name });
        }
      }
      this.state = { ...state, phase: "compensated" };
    });
    return true;
  }

  /** Throws if the request is invalid. */
  requestStep(name: string, request: StepRequest): Promise<unknown> {
    if (!this.isCodeRunning)
      throwInvalidInput(
        `${formatStep({ name, ...request })} was requested inside a step, or after awaiting a promise that is not from ctx`,
      );
    if (this.isStopping && ++this.refusedStepCount > MAX_REFUSED_STEPS) this.stopCode(undefined);
    // A branch that outlives `run` ends here. If it got an error, it could catch that and loop.
    if (this.state.phase === "stopping") return new Promise(() => {});
    if (request.kind === "signal") this.checkEarlierWaits(request.signal);
    if (this.usedNames.has(name))
      throwInvalidInput(`the step name ${quote(name)} is repeated; each step of a run needs its own name`);
    if (this.pendingSteps.size >= MAX_PENDING_STEPS)
      throwInvalidInput(`step ${quote(name)} exceeds the limit of ${MAX_PENDING_STEPS} parallel steps`);
    const step = new PendingStep(name, request, this.deliveredCount, this.isStopping);
    this.usedNames.add(name);
    this.pendingSteps.set(name, step);
    return step.result.promise;
  }

  /** Throws if no more can be added. */
  addCompensation(name: string, compensate: () => unknown): void {
    const { phase } = this.state;
    if (!this.isCodeRunning || phase === "compensating")
      throwInvalidInput(`compensation ${quote(name)} was added inside a step or another compensation`);
    this.compensations.push({ name, compensate });
  }

  countSignalValues(signal: string): number {
    return this.signalValues?.get(signal)?.length ?? 0;
  }

  /** Returns the recorded failure if `thrown` is the rejection of a step. */
  findStepFailure(thrown: unknown): Failure | undefined {
    return this.failuresByError?.get(thrown as object)?.failure;
  }

  /** Afterwards, `isCodeRunning` tells whether the code has been resumed. */
  deliverEntry(index: number, entry: JournalEntry): void {
    this.deliveredCount = index + 1;
    this.now = entry.at;
    if ("name" in entry) this.deliverStepEntry(entry);
    else if (entry.event === "cancelled") this.cancelCode();
    else if (entry.event === "signal")
      (this.signalValues ??= new Map()).getOrInsert(entry.signal, []).push(entry.value);
  }

  private cancelCode(): void {
    if (!this.isStopping) this.markRetriesInDoubt();
    this.isCancelled = true;
  }

  private stopCode(thrown: unknown): void {
    if (this.state.phase !== "running") return;
    if (!this.isStopping) this.markRetriesInDoubt();
    this.state = { phase: "stopping", thrown, isCancelled: this.isCancelled };
  }

  private markRetriesInDoubt(): void {
    for (const step of this.pendingSteps.values()) step.isInDoubt ||= step.failureCount > 0;
  }

  /** A wait that has lost a race would take the value that the code now expects. */
  private checkEarlierWaits(signal: string): void {
    const isEarlierWait = ({ request, requestedAtCount }: PendingStep) =>
      request.kind === "signal" && request.signal === signal && requestedAtCount < this.deliveredCount;
    if (!this.isStopping && this.pendingSteps.values().some(isEarlierWait))
      throwInvalidInput(
        "an earlier wait for this signal is still pending; await that one again, or give it a timeoutMs",
      );
  }

  private deliverStepEntry(entry: StepEntry): void {
    const step = this.pendingSteps.get(entry.name);
    if (step?.kind !== entry.kind || (entry.event === "started" && entry.target !== step.target))
      return this.reportMismatch(entry);
    if (!step.isRefused) this.observedCount = Math.max(this.observedCount, step.requestedAtCount);
    step.lease = entry.event === "leased" ? entry : undefined;
    if (entry.event === "started" || entry.event === "retrying") step.wakeAt = entry.wakeAt;
    if (entry.event === "started") step.isStarted = true;
    if (entry.event === "retrying") {
      step.failureCount = entry.attempt;
      step.firstFailedAt ??= entry.at;
      step.isInDoubt = false;
    }
    if (entry.event === "completed") this.resolveStep(step, entry.value);
    if (entry.event === "failed") this.rejectStep(step, decodeFailure(entry.failure));
  }

  private resolveStep({ name, request, result }: PendingStep, value: string): void {
    this.pendingSteps.delete(name);
    this.isCodeRunning = true;
    result.resolve(
      decodeValue(request.kind === "signal" ? this.signalValues!.get(request.signal)!.shift()! : value),
    );
  }

  private rejectStep({ name, result }: PendingStep, failure: Failure): void {
    this.pendingSteps.delete(name);
    this.isCodeRunning = true;
    const error = createError(failure);
    (this.failuresByError ??= new WeakMap()).set(error, { failure, index: this.deliveredCount - 1 });
    // The code may await the step later, or never, as after a race.
    result.promise.catch(() => {});
    result.reject(error);
  }

  private reportMismatch(entry: StepEntry): void {
    const steps = this.pendingSteps.values().take(MAX_NAMED_STEPS).map(formatStep).toArray();
    const actual = steps.length > 0 ? `requests ${steps.join(", ")}` : "requests no step";
    this.fault ??= {
      code: "invalid_input",
      message: `the replay does not match the journal: entry ${this.deliveredCount - 1} is ${formatStep(entry)}, but the code ${actual}`,
    };
  }
}
