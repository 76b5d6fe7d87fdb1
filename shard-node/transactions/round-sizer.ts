import type { Runtime } from "../../core/runtime.ts";

const MIN_TRANSACTION_COUNT = 64;
const MAX_TRANSACTION_COUNT = 512;
/** A round during which the event loop was idle for more than this fraction has waited for the store or another node. */
const MAX_IDLE_FRACTION = 0.25;
const GROWTH_FACTOR = 1.25;
/** A longer backlog keeps the node busy by itself, and large rounds clear it with less work. */
const MAX_BACKLOG_ROUNDS = 4;

/**
 * Limits the transactions of a round. Large rounds share their waits. If the CPU is the limit instead, small rounds keep
 * the clients, the node and the store working at the same time, where large ones would leave each idle in turn.
 */
export class RoundSizer {
  private limit = MAX_TRANSACTION_COUNT;
  private readonly runtime: Pick<Runtime, "now" | "getBusyMs">;

  constructor(runtime: RoundSizer["runtime"]) {
    this.runtime = runtime;
  }

  getLimit(queuedCount: number): number {
    return Math.min(Math.max(this.limit, queuedCount / MAX_BACKLOG_ROUNDS), MAX_TRANSACTION_COUNT);
  }

  /** `runRound` resolves when the next round may start. A round with remote locks always waits, however busy this node is. */
  async measureRound(runRound: () => Promise<{ isLocal: boolean }>): Promise<void> {
    const { runtime } = this;
    const startedAt = runtime.now();
    const initialBusyMs = runtime.getBusyMs?.() ?? 0;
    const { isLocal } = await runRound();
    const busyMs = (runtime.getBusyMs?.() ?? 0) - initialBusyMs;
    const isCpuBound = isLocal && busyMs > (1 - MAX_IDLE_FRACTION) * (runtime.now() - startedAt);
    const limit = isCpuBound ? this.limit / GROWTH_FACTOR : this.limit * GROWTH_FACTOR;
    this.limit = Math.min(Math.max(limit, MIN_TRANSACTION_COUNT), MAX_TRANSACTION_COUNT);
  }
}
