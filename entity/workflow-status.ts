/** What a run reports about itself. The field names are public JSON, and times are milliseconds since the Unix epoch. */
import type { SendFailure } from "./context.ts";
import { defineError } from "./define-error.ts";

/** "waiting": it has only sleeps, signal waits and retry delays. "paused": it needs an operator's `retry` or `cancel`. */
export const RUN_STATUSES = ["running", "waiting", "paused", "completed", "failed", "cancelled"] as const;
export type RunStatus = (typeof RUN_STATUSES)[number];

export type RunError = SendFailure["error"];

export interface WorkflowStatus {
  id: string;
  status: RunStatus;
  /** The workflow's `version` when the run started. */
  version: number;
  startedAt: number;
  /** When its latest event was recorded. */
  updatedAt: number;
  /** The number of steps that have succeeded or failed. */
  stepCount: number;
  /** The names of up to 10 steps that have not ended. */
  pendingSteps: string[];
  /** When its earliest sleep, signal timeout or retry delay ends. */
  wakeAt?: number;
  /** Why it is paused, has failed or was cancelled. */
  error?: RunError;
}

export type StepKind = "step" | "call" | "transaction" | "sleep" | "signal";

export interface WorkflowStep {
  name: string;
  kind: StepKind;
  status: "pending" | "completed" | "failed";
  /** For a call, `TYPE.METHOD`. For a transaction, its name. */
  target?: string;
  /** When its latest event was recorded. */
  updatedAt: number;
  /** The number of attempts that failed and were followed by a retry. */
  retryCount: number;
  /** When a pending step's sleep, timeout or retry delay ends. */
  wakeAt?: number;
  result?: unknown;
  /** Of a pending step, the failure of its last attempt. */
  error?: RunError;
}

/** No run has this id: it was never started, or its retention period has ended. */
export const WorkflowNotFoundError = defineError("WorkflowNotFoundError");
/** `getResult` rejects with it while the run is paused. Its message has the cause. */
export const WorkflowPausedError = defineError("WorkflowPausedError");
