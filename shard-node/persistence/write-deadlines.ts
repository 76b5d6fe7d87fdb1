import type { Runtime, Timer } from "../../core/runtime.ts";
import type { Invocation } from "../activation/invocation.ts";

/** The reply must reach the caller before the caller's own deadline. */
const DEADLINE_MARGIN_MS = 100;
/** So that it also finds the invocations that have arrived since the last check. */
const MAX_CHECK_INTERVAL_MS = 500;

/** While an entity's write fails or cannot start, ends each waiting call at its deadline with the cause, not a bare timeout. */
export class WriteDeadlines {
  private readonly runtime: Runtime;
  private readonly getBatches: () => (Invocation[] | undefined)[];
  private readonly onTimeout: (invocation: Invocation, cause: unknown) => void;
  private timer: Timer | undefined;

  /** An invocation that times out is removed from the array that `getBatches` returned it in. */
  constructor(
    runtime: Runtime,
    getBatches: WriteDeadlines["getBatches"],
    onTimeout: WriteDeadlines["onTimeout"],
  ) {
    this.runtime = runtime;
    this.getBatches = getBatches;
    this.onTimeout = onTimeout;
  }

  /** `cause` applies until the next call, or until `close`. */
  recordFailure(cause: unknown): void {
    this.close();
    const cutoffTime = this.runtime.now() + DEADLINE_MARGIN_MS;
    let nextDeadline = cutoffTime + MAX_CHECK_INTERVAL_MS;
    for (const batch of this.getBatches()) {
      for (const invocation of batch?.splice(0) ?? []) {
        // Pending work has no caller, and must not run again while its first run may still commit.
        const deadline = invocation.kind === "stored" ? Infinity : invocation.deadline;
        if (deadline <= cutoffTime) {
          this.onTimeout(invocation, cause);
        } else {
          batch!.push(invocation);
          nextDeadline = Math.min(nextDeadline, deadline);
        }
      }
    }
    this.timer = this.runtime.setTimeout(nextDeadline - cutoffTime, () => this.recordFailure(cause));
  }

  close(): void {
    this.timer?.close();
  }
}
