import type { Store } from "../../../store/store.ts";
import { MemoryDatabase, MemoryStore } from "../../../testing/memory-store.ts";
import { TestRuntime } from "../../../testing/test-runtime.ts";
import type { SimulatedProcess } from "./simulated-process.ts";
import type { TimingModel } from "./timing-model.ts";

/**
 * The clock of `shardling/testing`. Calls complete without `runUntil`, and the wall clock moves only in `advance`, which
 * skips most runs of periodic timers. Leases therefore must not expire: see `startFastForwardCluster`.
 */
export class FastForwardTiming implements TimingModel {
  readonly runtime: TestRuntime;
  readonly database = new MemoryDatabase();

  constructor(startMs: number) {
    this.runtime = new TestRuntime(startMs);
  }

  createProcessRuntime(): TestRuntime {
    return this.runtime;
  }

  scheduleDelivery(_fromHost: string, _toHost: string, deliver: () => void): void {
    this.runtime.setImmediate(deliver);
  }

  connectStore(process: SimulatedProcess): Store {
    return new MemoryStore(process.runtime, this.database);
  }

  runUntil<Result>(promise: Promise<Result>): Promise<Result> {
    return this.runtime.fastForwardUntil(promise);
  }

  advance(durationMs: number): Promise<void> {
    return this.runtime.advance(durationMs);
  }

  /** Does not wait, because tests assert exact wall times. */
  async waitAfterJoin(): Promise<void> {}
}
