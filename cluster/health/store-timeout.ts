import type { Runtime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";

const TIMEOUT_STEP_MS = 500;
const MIN_TIMEOUT_MS = 2000;
/** Also the timeout until a request has succeeded, because the latency is unknown until then. */
const MAX_TIMEOUT_MS = 20_000;
const LATENCY_MULTIPLIER = 4;
const SAMPLE_COUNT = 3;

export class StoreTimeoutError extends Error {}

/** The timeout of a recurring store request. It scales with the request's latency, so that a slow store is not down. */
export class StoreTimeout {
  private readonly runtime: Runtime;
  private latencySamplesMs: number[] = [];

  constructor(runtime: Runtime) {
    this.runtime = runtime;
  }

  /** The median of the latest successful requests, so that 1 that waited through an outage has no effect. */
  get latencyMs(): number | undefined {
    return this.latencySamplesMs.toSorted((a, b) => a - b)[this.latencySamplesMs.length >> 1];
  }

  /**
   * Rejects if `request` is still pending after the timeout. The timeout is a chain of short timers, so a pause of this
   * process, after which timers run before the response is read, counts as only 1 step.
   */
  async waitFor<Result>(request: Promise<Result>): Promise<Result> {
    const { runtime, latencyMs = Infinity } = this;
    const timeoutMs = Math.min(MAX_TIMEOUT_MS, Math.max(MIN_TIMEOUT_MS, LATENCY_MULTIPLIER * latencyMs));
    const startedAtMs = runtime.now();
    // A response after the timeout is a sample too, so that the timeout adapts to a store that has become slower.
    const completion = request.then((result) => {
      this.latencySamplesMs = [...this.latencySamplesMs, runtime.now() - startedAtMs].slice(-SAMPLE_COUNT);
      return { result };
    });
    let waitedMs = 0;
    for (; waitedMs < timeoutMs; waitedMs += TIMEOUT_STEP_MS) {
      const completed = await withTimeout(runtime, TIMEOUT_STEP_MS, completion);
      if (completed) return completed.result;
    }
    throw new StoreTimeoutError(`no response within ${waitedMs} ms`);
  }
}
