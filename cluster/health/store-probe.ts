import { getErrorMessage } from "../../core/errors.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import type { Runtime } from "../../core/runtime.ts";
import { truncateMessage } from "./call-outcomes.ts";
import { StoreTimeout, StoreTimeoutError } from "./store-timeout.ts";

const PROBE_INTERVAL_MS = 1000;
const RETRY_INTERVAL_MS = 400;
/** A single failure may be a lost connection that the adapter has already replaced. */
const MIN_CONSECUTIVE_FAILURES = 2;

/** Sends a request to a store about once per second, 1 at a time, so that an idle cluster detects an outage too. */
export class StoreProbe {
  /** Why the store is considered down, or undefined. */
  failure: string | undefined;
  private readonly timeout: StoreTimeout;
  private readonly sendRequest: () => Promise<unknown>;
  private readonly onResult: () => void;
  private readonly task: PeriodicTask;
  private consecutiveFailureCount = 0;

  /** `onResult` is called whenever `failure` may have changed. */
  constructor(runtime: Runtime, sendRequest: () => Promise<unknown>, onResult: () => void = () => {}) {
    this.timeout = new StoreTimeout(runtime);
    this.sendRequest = sendRequest;
    this.onResult = onResult;
    this.task = new PeriodicTask(
      runtime,
      () => (this.consecutiveFailureCount > 0 ? RETRY_INTERVAL_MS : PROBE_INTERVAL_MS),
      () => this.runProbe(),
    );
  }

  runSoon(): void {
    this.task.runSoon();
  }

  /** Resolves when the request in progress has ended. */
  stop(): Promise<void> {
    return this.task.stop();
  }

  private async runProbe(): Promise<void> {
    const request = this.sendRequest();
    const outcome = request.then(
      () => undefined,
      (error: unknown) => truncateMessage(getErrorMessage(error)),
    );
    // The request is awaited after its timeout too, so that requests do not accumulate.
    await this.timeout.waitFor(request).catch((error: unknown) => {
      if (error instanceof StoreTimeoutError) this.setFailure(this.failure ?? error.message);
    });
    const message = await outcome;
    this.consecutiveFailureCount = message === undefined ? 0 : this.consecutiveFailureCount + 1;
    const isFirstFailure =
      this.failure === undefined && this.consecutiveFailureCount < MIN_CONSECUTIVE_FAILURES;
    this.setFailure(isFirstFailure ? undefined : message);
  }

  private setFailure(failure: string | undefined): void {
    this.failure = failure;
    this.onResult();
  }
}
