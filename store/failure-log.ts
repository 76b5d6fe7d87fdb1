import { getErrorMessage } from "../core/errors.ts";
import { LogThrottle } from "../core/log-throttle.ts";
import { type Log, systemRuntime } from "../core/runtime.ts";

const WINDOW_MS = 60_000;
const MAX_CAUSES_PER_WINDOW = 5;

/** Logs each distinct cause of a store's failures once per `WINDOW_MS`, and the first success after a logged failure. */
export class FailureLog {
  private readonly log: Log;
  private readonly storeName: string;
  private readonly throttle = new LogThrottle(systemRuntime, WINDOW_MS, MAX_CAUSES_PER_WINDOW);
  private isRecoveryPending = false;

  constructor(log: Log, storeName: string) {
    this.log = log;
    this.storeName = storeName;
  }

  recordFailure(error: unknown): void {
    const cause = getErrorMessage(error);
    if (!this.throttle.tryAdmit(cause)) return;
    this.isRecoveryPending = true;
    this.log.error({ error: cause }, `a request to ${this.storeName} failed`);
  }

  recordSuccess(): void {
    if (!this.isRecoveryPending) return;
    this.isRecoveryPending = false;
    this.log.info({}, `requests to ${this.storeName} succeed again`);
  }
}
