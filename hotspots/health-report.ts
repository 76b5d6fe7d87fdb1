/** What a node or router reports about its own health, once per second even when it is idle. */
import type { PendingWorkRow } from "./pending-work-report.ts";

/** The error codes that indicate a problem of the cluster, rather than of a call or its handler. */
export const CALL_FAILURE_CODES = ["timeout", "unavailable", "overloaded", "rate_limited"] as const;
export type CallFailureCode = (typeof CALL_FAILURE_CODES)[number];

export const CALL_WINDOW_MS = 10_000;

export interface CallFailures {
  code: CallFailureCode;
  count: number;
  /** The error message of the latest of them. */
  message: string;
}

/** The replies that a member sent to clients in the last `CALL_WINDOW_MS`. */
export interface CallOutcomes {
  replyCount: number;
  /** A code can occur more than once. */
  failures: CallFailures[];
}

export interface HealthReport {
  calls: CallOutcomes;
  /** Nodes only: why this node cannot write entities. */
  stateStoreFailure?: string | undefined;
  /** Nodes only. */
  pendingWork?: PendingWorkRow[] | undefined;
}
