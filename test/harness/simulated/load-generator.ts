import type { Runtime } from "../../../core/runtime.ts";

const CONSTANT_RATE_INTERVAL_MS = 100;
const MIN_POISSON_INTERVAL_MS = 10;

/** Generates open-loop load: calls start on schedule whether or not earlier calls have completed. */
export class LoadGenerator {
  /** The rejections of all generated calls. */
  readonly errors: any[] = [];
  private readonly runtime: Runtime;

  constructor(runtime: Runtime) {
    this.runtime = runtime;
  }

  /** Starts equal batches of calls every 100 ms. Returns a function that stops the load. */
  startConstantRate(callsPerSecond: number, call: () => Promise<unknown>): () => void {
    const batchSize = (callsPerSecond * CONSTANT_RATE_INTERVAL_MS) / 1000;
    const startBatch = () => {
      for (let index = 0; index < batchSize; index++) this.startCall(call);
      timer = this.runtime.setTimeout(CONSTANT_RATE_INTERVAL_MS, startBatch);
    };
    let timer = this.runtime.setTimeout(0, startBatch);
    return () => timer.close();
  }

  /** Starts calls as a Poisson process, and catches up if its timer is late. Returns a function that stops the load. */
  startPoisson(callsPerSecond: number, call: () => Promise<unknown>): () => void {
    const { runtime } = this;
    const drawIntervalMs = () => (-1000 * Math.log(1 - runtime.random())) / callsPerSecond;
    let nextCallAt = runtime.now() + drawIntervalMs();
    const startDueCalls = () => {
      for (; nextCallAt <= runtime.now(); nextCallAt += drawIntervalMs()) this.startCall(call);
      const delayMs = Math.max(MIN_POISSON_INTERVAL_MS, nextCallAt - runtime.now());
      timer = runtime.setTimeout(delayMs, startDueCalls);
    };
    let timer = runtime.setTimeout(nextCallAt - runtime.now(), startDueCalls);
    return () => timer.close();
  }

  private startCall(call: () => Promise<unknown>): void {
    call().catch((error: unknown) => this.errors.push(error));
  }
}
