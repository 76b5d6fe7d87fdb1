import type { Revision } from "../../store/store.ts";

/** Longer than the reconnection backoff. It counts from the first poll that sees the failure. */
const MIN_FAILURE_DURATION_MS = 2500;
/** A node that was killed may have had 1 write in flight. */
const MIN_REPORT_COUNT = 2;

interface ConnectionFailure {
  sinceMs: number;
  reportRevision: Revision;
  /** The number of health reports that the node has written since `sinceMs`. */
  reportCount: number;
}

/**
 * Finds the nodes whose connection keeps failing while they write health reports. A node that is dead, or whose event
 * loop is blocked, accepts no connection either, but it writes no report.
 */
export class UnreachableNodes {
  private failures = new Map<string, ConnectionFailure>();

  /** `reportRevisions` has, by incarnation, each node whose connection is failing and whose report is recent. */
  observe(reportRevisions: ReadonlyMap<string, Revision>, nowMs: number): void {
    const previousFailures = this.failures;
    this.failures = new Map();
    for (const [incarnation, reportRevision] of reportRevisions) {
      const previous = previousFailures.get(incarnation) ?? {
        sinceMs: nowMs,
        reportRevision,
        reportCount: 0,
      };
      const reportCount = previous.reportCount + (previous.reportRevision === reportRevision ? 0 : 1);
      this.failures.set(incarnation, { sinceMs: previous.sinceMs, reportRevision, reportCount });
    }
  }

  has(incarnation: string, nowMs: number): boolean {
    const failure = this.failures.get(incarnation);
    if (!failure) return false;
    return failure.reportCount >= MIN_REPORT_COUNT && nowMs - failure.sinceMs >= MIN_FAILURE_DURATION_MS;
  }
}
