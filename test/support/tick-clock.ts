import { type Runtime, systemRuntime } from "../../core/runtime.ts";
import { TICK_MS } from "../../store/tick.ts";

const SLOW_TICK_MS = 5 * TICK_MS;

/**
 * Scales the timeouts of a NATS or PostgreSQL store that is opened with `{ tickRuntime: clock.runtime }`. They are
 * 5 times as long by default, so that a server on a loaded machine does not time out.
 */
export class TickClock {
  private tickMs = SLOW_TICK_MS;
  readonly runtime: Runtime = {
    ...systemRuntime,
    setTimeout: (_delayMs, callback) => systemRuntime.setTimeout(this.tickMs, callback),
  };

  /** Until `task` settles, each new tick takes `tickMs`. For a test that expects a timeout. */
  async runWithTickMs<Result>(tickMs: number, task: () => Promise<Result>): Promise<Result> {
    this.tickMs = tickMs;
    try {
      return await task();
    } finally {
      this.tickMs = SLOW_TICK_MS;
    }
  }
}
