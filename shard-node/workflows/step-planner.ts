/** Decides what happens next to each pending step. It changes nothing. */
import type { Failure } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { encodeFailure } from "../../rpc/replies.ts";
import { NEVER } from "../../store/records/pending-work-index.ts";
import type { Replay } from "./replay.ts";
import { formatStep, type PendingStep } from "./step.ts";
import type { StepEntry } from "./stored-run.ts";

export type StepAction =
  | { kind: "append"; entry: StepEntry }
  | { kind: "attempt" }
  /** Only the clock, a signal or a cancellation can end the wait, so the run may be passivated. */
  | { kind: "wait"; until: number }
  /** For the reply to a call, or the outcome of an attempt on this node or another. */
  | { kind: "in-flight" };

const ATTEMPT: StepAction = { kind: "attempt" };
const IN_FLIGHT: StepAction = { kind: "in-flight" };

/** For 1 pass over the pending steps, oldest first. */
export class StepPlanner {
  private readonly replay: Replay;
  private readonly recordedValues: ReadonlyMap<string, string>;
  private readonly wallNow: number;
  /** By signal: the values that this pass has assigned to a wait. */
  private assignedCounts: Map<string, number> | undefined;

  /** `recordedValues` are by name: the results that a retry has omitted from the replay. */
  constructor(replay: Replay, recordedValues: ReadonlyMap<string, string>, wallNow: number) {
    this.recordedValues = recordedValues;
    this.replay = replay;
    this.wallNow = wallNow;
  }

  planStep(step: PendingStep, hasAttemptInFlight: boolean): StepAction {
    const { request, isStarted, wakeAt } = step;
    const isCall = "message" in request;
    // Its effect may need a compensation, which the code adds only once it has the result.
    if (hasAttemptInFlight || (isCall && isStarted)) return IN_FLIGHT;
    if (step.isRefused) return this.cancelStep(step);
    const recordedValue = this.recordedValues.get(step.name);
    if (recordedValue !== undefined) return this.completeStep(step, recordedValue);
    if (this.replay.isStopping) return step.isInDoubt ? ATTEMPT : this.cancelStep(step);
    if (request.kind === "step")
      return wakeAt !== undefined && wakeAt > this.wallNow ? { kind: "wait", until: wakeAt } : ATTEMPT;
    if (!isStarted) return this.startStep(step, isCall ? undefined : request.durationMs);
    if (request.kind === "signal" && this.tryAssignValue(request.signal)) return this.completeStep(step);
    if (wakeAt === undefined || wakeAt > this.wallNow) return { kind: "wait", until: wakeAt ?? NEVER };
    if (request.kind !== "signal") return this.completeStep(step);
    const message = `signal ${quote(request.signal)} did not arrive within timeoutMs (${request.durationMs})`;
    return this.failStep(step, { code: "timeout", message });
  }

  private tryAssignValue(signal: string): boolean {
    const assignedCount = this.assignedCounts?.get(signal) ?? 0;
    if (assignedCount >= this.replay.countSignalValues(signal)) return false;
    (this.assignedCounts ??= new Map()).set(signal, assignedCount + 1);
    return true;
  }

  private startStep({ name, kind, target }: PendingStep, durationMs: number | undefined): StepAction {
    const at = this.wallNow;
    const wakeAt = durationMs === undefined ? undefined : Math.ceil(at + durationMs);
    return { kind: "append", entry: { event: "started", at, name, kind, target, wakeAt } };
  }

  private completeStep({ name, kind }: PendingStep, value = ""): StepAction {
    return { kind: "append", entry: { event: "completed", at: this.wallNow, name, kind, value } };
  }

  private cancelStep(step: PendingStep): StepAction {
    const reason = this.replay.isCancelled ? "was cancelled" : "has failed";
    return this.failStep(step, { code: "cancelled", message: `${formatStep(step)}: the run ${reason}` });
  }

  private failStep({ name, kind }: PendingStep, failure: Failure): StepAction {
    const entry = { event: "failed", at: this.wallNow, name, kind, failure: encodeFailure(failure) } as const;
    return { kind: "append", entry };
  }
}
