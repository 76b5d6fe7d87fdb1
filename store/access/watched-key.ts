import { PeriodicTask } from "../../core/periodic-task.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { Store } from "../store.ts";

export const POLL_INTERVAL_MS = 250;

export interface WatchedKeyOptions {
  runtime: Runtime;
  store: Pick<Store, "watch">;
  key: string;
  /** Reads the key. Calls never overlap. */
  poll: () => Promise<void>;
  onError: (error: unknown) => void;
}

/** Calls `poll` after each change notification for `key`, and every `POLL_INTERVAL_MS` because one can be lost. */
export class WatchedKey {
  private readonly pollTask: PeriodicTask;
  private readonly unwatch: () => void;
  /** Resolved when the next poll to start has ended. */
  private nextPoll: PromiseWithResolvers<void> | undefined;

  constructor({ runtime, store, key, poll, onError }: WatchedKeyOptions) {
    this.pollTask = new PeriodicTask(runtime, POLL_INTERVAL_MS, () => this.runPoll(poll), onError);
    this.unwatch = store.watch(key, () => this.pollSoon());
  }

  /** Polls now, or right after the poll in progress. */
  pollSoon(): void {
    this.pollTask.runSoon();
  }

  /** Resolves when a poll that started after this call has ended, even if it failed. Stays pending after `close`. */
  refresh(): Promise<void> {
    const { promise } = (this.nextPoll ??= Promise.withResolvers());
    this.pollSoon();
    return promise;
  }

  /** Resolves when the poll in progress has ended. */
  close(): Promise<void> {
    this.unwatch();
    return this.pollTask.stop();
  }

  private async runPoll(poll: () => Promise<void>): Promise<void> {
    const currentPoll = this.nextPoll;
    this.nextPoll = undefined;
    try {
      await poll();
    } finally {
      currentPoll?.resolve();
    }
  }
}
