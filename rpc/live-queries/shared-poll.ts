/**
 * Serves all subscribers of 1 live query from 1 upstream poll.
 *
 * A subscriber asks for what follows its cursor and gets the latest value, so a slow subscriber has no backlog. Values
 * are monotonic: it gets either a later cursor of its own epoch, or the result of a read that began after it asked.
 *
 * The read loop serves waiters of any other epoch, and starts the poll loop. The 2 loops run concurrently.
 */
import type { MemoryQuota } from "../../transport/memory-budget.ts";
import { formatCursor, INITIAL_CURSOR, parseCursor, parseUpdate, type WatchCursor } from "./cursor.ts";

export interface Waiter {
  cursor: WatchCursor;
  resolve(update: string): void;
  reject(error: unknown): void;
}

interface Snapshot extends WatchCursor {
  /** Undefined once released. A waiter that is behind then needs a read. */
  update: string | undefined;
}

interface Polling {
  kind: "polling";
  latest: Snapshot;
  /** Their cursors have the epoch of `latest`, and are not behind it. */
  syncedWaiters: Waiter[];
  /** The waiters present when the poll in flight was sent, plus those added since. The loop ends if it stays 0. */
  recentWaiterCount: number;
}

type PollState = { kind: "idle" } | Polling;
/** `unsyncedWaiters` arrived after the read in flight was sent, so they need the next one. */
type ReadState = { kind: "idle" } | { kind: "reading"; unsyncedWaiters: Waiter[] };

export class SharedPoll {
  private readonly sendPoll: (cursor: string) => Promise<string>;
  private readonly onIdle: () => void;
  private readonly valueQuota: MemoryQuota;
  private pollState: PollState = { kind: "idle" };
  private readState: ReadState = { kind: "idle" };

  /** `onIdle` is called when both loops have ended. The latest value is kept only if it fits `valueQuota`. */
  constructor(sendPoll: (cursor: string) => Promise<string>, onIdle: () => void, valueQuota: MemoryQuota) {
    this.valueQuota = valueQuota;
    this.sendPoll = sendPoll;
    this.onIdle = onIdle;
  }

  addWaiter(waiter: Waiter): void {
    const { pollState, readState } = this;
    if (pollState.kind === "polling") {
      pollState.recentWaiterCount++;
      const { latest, syncedWaiters } = pollState;
      if (waiter.cursor.epoch === latest.epoch) {
        if (waiter.cursor.count >= latest.count) return void syncedWaiters.push(waiter);
        if (latest.update !== undefined) return waiter.resolve(latest.update);
      }
    }
    if (readState.kind === "reading") readState.unsyncedWaiters.push(waiter);
    else void this.runReadLoop([waiter]);
  }

  private async runReadLoop(unsyncedWaiters: Waiter[]): Promise<void> {
    this.readState = { kind: "reading", unsyncedWaiters };
    while (unsyncedWaiters.length > 0) {
      const waiters = unsyncedWaiters.splice(0);
      try {
        const update = await this.sendPoll(INITIAL_CURSOR);
        for (const waiter of waiters) waiter.resolve(update);
        const snapshot = parseSnapshot(update);
        if (this.pollState.kind === "polling") this.applySnapshot(this.pollState, snapshot);
        else if (snapshot) void this.runPollLoop(snapshot);
      } catch (error) {
        for (const waiter of waiters) waiter.reject(error);
      }
    }
    this.readState = { kind: "idle" };
    if (this.pollState.kind === "idle") this.onIdle();
  }

  private async runPollLoop(latest: Snapshot): Promise<void> {
    const state: Polling = { kind: "polling", latest, syncedWaiters: [], recentWaiterCount: 0 };
    this.pollState = state;
    this.retainValue(latest);
    try {
      do {
        state.recentWaiterCount = state.syncedWaiters.length;
        if (await this.pollOnce(state)) continue;
        // The poll ended without a change. Subscribers that are still connected will poll again.
        for (const waiter of state.syncedWaiters.splice(0)) waiter.resolve(formatCursor(waiter.cursor));
      } while (state.recentWaiterCount > 0);
    } catch (error) {
      for (const waiter of state.syncedWaiters.splice(0)) waiter.reject(error);
    }
    this.releaseValue(state.latest);
    this.pollState = { kind: "idle" };
    if (this.readState.kind === "idle") this.onIdle();
  }

  /** A separate function, because a suspended loop would keep its previous update in memory. */
  private async pollOnce(state: Polling): Promise<boolean> {
    return this.applySnapshot(state, parseSnapshot(await this.sendPoll(formatCursor(state.latest))));
  }

  private retainValue(snapshot: Snapshot): void {
    const sizeBytes = snapshot.update!.length;
    if (this.valueQuota.hasCapacityFor(sizeBytes)) this.valueQuota.add(sizeBytes);
    else snapshot.update = undefined;
  }

  private releaseValue(snapshot: Snapshot): void {
    this.valueQuota.add(-(snapshot.update?.length ?? 0));
    snapshot.update = undefined;
  }

  /** Returns false, and changes nothing, if `snapshot` is missing or is not newer than `state.latest`. */
  private applySnapshot(state: Polling, snapshot: Snapshot | undefined): boolean {
    if (!snapshot || (snapshot.epoch === state.latest.epoch && snapshot.count <= state.latest.count))
      return false;
    this.releaseValue(state.latest);
    state.latest = snapshot;
    for (const waiter of state.syncedWaiters.splice(0)) this.addWaiter(waiter);
    this.retainValue(snapshot);
    return true;
  }
}

/** Returns undefined if `update` has no value. */
function parseSnapshot(update: string): Snapshot | undefined {
  const { cursor, value } = parseUpdate(update);
  return value === undefined ? undefined : { ...parseCursor(cursor), update };
}
