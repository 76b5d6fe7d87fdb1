import { Heap } from "../../core/collections/heap.ts";
import { applyJitter } from "../../core/jitter.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import { NEVER } from "../../store/records/pending-work-index.ts";
import type { MemoryAccount, NodeMemoryBudget } from "../node/memory-budget.ts";

/** Bounds the load that overdue timers put on the store and on live calls after an outage. */
const MAX_CONCURRENT_WAKEUPS = 64;
/** After this long, a wakeup with a slow handler no longer counts against `MAX_CONCURRENT_WAKEUPS`. */
const WAKEUP_SLOT_TIMEOUT_MS = 200;
const RETRY_DELAY_MS = 5000;
/** A wakeup that is due within this is kept in memory, unless the queue's memory account is full. */
export const HORIZON_MS = 3_600_000;
/** The queue is full at 1 wakeup for each 1,024 bytes of `maxMemoryBytes`. A wakeup with a short id uses about 250. */
const MEMORY_BUDGET_BYTES_PER_WAKEUP = 1024;
/** The fraction of the wakeups, those that are due last, that the queue evicts when its memory account is full. */
const EVICTED_FRACTION = 0.25;
const MAX_LISTED_BACKLOG = 10_000;

const getWakeupBytes = (key: string) => 220 + 2 * key.length;

export interface Wakeup {
  /** `EntityIdentity.key`. */
  readonly key: string;
  readonly keyHash: number;
  dueAt: number;
  /**
   * Set by `scheduleNoLaterThan`. `schedule` cannot postpone the wakeup beyond it, since a loaded record may not show a
   * previous owner's write that is still in flight.
   */
  latestDueAt: number;
  heapIndex: number;
}

export interface WakeupHandler {
  /** Activates the entity, and calls `onHandled` once it has no pending invocation. */
  wakeEntity(wakeup: Wakeup, onHandled: () => void): void;
  /** Returns true if the pending-work index has the entity, and will be scanned again in time for `dueAt`. */
  deferToIndex(key: string, dueAt: number): boolean;
}

const createHeap = () => new Heap<Wakeup>((left, right) => left.dueAt < right.dueAt);

/**
 * The wall time at which each of this node's entities next has work, whether it is activated or not. There is at most
 * 1 wakeup per entity. Once the queue is full, wakeups beyond `HORIZON_MS` are kept only in the pending-work index.
 * If the nearer ones still fill its memory account, so are the latest of those.
 */
export class WakeupQueue {
  private readonly runtime: Runtime;
  private readonly maxMemoryBytes: number;
  private readonly account: MemoryAccount;
  private readonly handler: WakeupHandler;
  private readonly wakeupsByKey = new Map<string, Wakeup>();
  private heap = createHeap();
  private timer: Timer | undefined;
  private timerDueAt = NEVER;
  private runningCount = 0;
  /** The wakeups that have fired and whose entities have not loaded, each with the wall time when it first fired. */
  private readonly unansweredWakeups = new Map<Wakeup, number>();
  /** The wall time since which due wakeups have been waiting for `MAX_CONCURRENT_WAKEUPS`. */
  private backlogSince: number | undefined;
  /** Above 0 if the last eviction left the account full, since a volatile entity's wakeup cannot be evicted. */
  private nextEvictionBytes = 0;

  constructor(runtime: Runtime, { maxMemoryBytes, wakeups }: NodeMemoryBudget, handler: WakeupHandler) {
    this.runtime = runtime;
    this.maxMemoryBytes = maxMemoryBytes;
    this.account = wakeups;
    this.handler = handler;
  }

  get size(): number {
    return this.wakeupsByKey.size;
  }

  /** Replaces the entity's wakeup. `NEVER` removes it. */
  schedule(key: string, keyHash: number, dueAt: number): void {
    const wakeup = this.wakeupsByKey.get(key);
    if (wakeup) this.unansweredWakeups.delete(wakeup);
    this.setWakeup(key, keyHash, dueAt);
  }

  scheduleNoLaterThan(key: string, keyHash: number, dueAt: number): void {
    if (dueAt < (this.wakeupsByKey.get(key)?.dueAt ?? NEVER)) this.setWakeup(key, keyHash, dueAt);
    const wakeup = this.wakeupsByKey.get(key);
    if (wakeup) wakeup.latestDueAt = Math.min(wakeup.latestDueAt, dueAt);
  }

  /** Lists the entities that should have been loaded for their work and have not. Of a backlog, it lists only a part. */
  *listOverdue(wallNow: number): Generator<{ key: string; overdueSince: number }> {
    for (const [{ key }, overdueSince] of this.unansweredWakeups.entries().take(MAX_LISTED_BACKLOG))
      yield { key, overdueSince };
    const { backlogSince } = this;
    if (backlogSince === undefined) return;
    for (const wakeup of this.heap.listTop(MAX_LISTED_BACKLOG))
      if (wakeup.dueAt <= wallNow && !this.unansweredWakeups.has(wakeup))
        yield { key: wakeup.key, overdueSince: Math.max(wakeup.dueAt, backlogSince) };
  }

  retainOnly(isRetained: (keyHash: number) => boolean): void {
    const removed = [...this.wakeupsByKey.values()].filter(({ keyHash }) => !isRetained(keyHash));
    // Removing 1,000,000 wakeups one by one would use much of a draining node's lease.
    if (removed.length === this.size) this.clear();
    else for (const wakeup of removed) this.remove(wakeup);
  }

  clear(): void {
    this.heap = createHeap();
    this.wakeupsByKey.clear();
    this.unansweredWakeups.clear();
    this.account.usedBytes = 0;
    this.timer?.close();
    this.timerDueAt = NEVER;
  }

  private setWakeup(key: string, keyHash: number, requestedDueAt: number): void {
    const { account } = this;
    let wakeup = this.wakeupsByKey.get(key);
    const dueAt = Math.min(requestedDueAt, wakeup?.latestDueAt ?? NEVER);
    if (dueAt >= NEVER || (this.exceedsCapacity(dueAt) && this.handler.deferToIndex(key, dueAt))) {
      if (wakeup) this.remove(wakeup);
      return;
    }
    if (!wakeup) {
      this.wakeupsByKey.set(key, (wakeup = { key, keyHash, dueAt, latestDueAt: NEVER, heapIndex: -1 }));
      account.usedBytes += getWakeupBytes(key);
    }
    wakeup.dueAt = dueAt;
    this.heap.upsert(wakeup);
    if (!account.isFull) this.nextEvictionBytes = 0;
    else if (account.usedBytes > this.nextEvictionBytes) this.evictLatestWakeups();
    this.updateTimer();
  }

  private evictLatestWakeups(): void {
    const wakeups = this.heap.listTop(this.size);
    let remainingCount = Math.ceil(wakeups.length * EVICTED_FRACTION);
    const earliestEvictedAt = Float64Array.from(wakeups, ({ dueAt }) => dueAt)
      .sort()
      .at(-remainingCount)!;
    // From the heap's leaves, which are the cheapest to remove.
    for (const wakeup of wakeups.reverse()) {
      if (wakeup.dueAt < earliestEvictedAt || (wakeup.dueAt === earliestEvictedAt && remainingCount <= 0))
        continue;
      if (!this.handler.deferToIndex(wakeup.key, wakeup.dueAt)) continue;
      this.remove(wakeup);
      remainingCount--;
    }
    this.nextEvictionBytes = this.account.usedBytes * (1 + EVICTED_FRACTION);
  }

  private remove(wakeup: Wakeup): void {
    this.account.usedBytes -= getWakeupBytes(wakeup.key);
    this.unansweredWakeups.delete(wakeup);
    this.heap.remove(wakeup);
    this.wakeupsByKey.delete(wakeup.key);
  }

  private exceedsCapacity(dueAt: number): boolean {
    const isFull = this.size * MEMORY_BUDGET_BYTES_PER_WAKEUP >= this.maxMemoryBytes;
    return isFull && dueAt > this.runtime.wallNow() + HORIZON_MS;
  }

  private updateTimer(): void {
    const dueAt = this.heap.first?.dueAt ?? NEVER;
    if (dueAt >= this.timerDueAt || this.runningCount >= MAX_CONCURRENT_WAKEUPS) return;
    this.timer?.close();
    this.timerDueAt = dueAt;
    this.timer = this.runtime.setWallClockTimeout(dueAt, () => this.fireDueWakeups());
  }

  private fireDueWakeups(): void {
    const wallNow = this.runtime.wallNow();
    for (let freeSlots = MAX_CONCURRENT_WAKEUPS - this.runningCount; freeSlots > 0; freeSlots--) {
      const wakeup = this.heap.first;
      if (!wakeup || wakeup.dueAt > wallNow) break;
      this.fireWakeup(wakeup, wallNow);
    }
    const hasBacklog = (this.heap.first?.dueAt ?? NEVER) <= wallNow;
    this.backlogSince = hasBacklog ? (this.backlogSince ?? wallNow) : undefined;
    this.timerDueAt = NEVER;
    this.updateTimer();
  }

  private fireWakeup(wakeup: Wakeup, wallNow: number): void {
    if (wakeup.latestDueAt <= wallNow) wakeup.latestDueAt = NEVER;
    // It fires again unless the entity loads and calls `schedule`.
    wakeup.dueAt = wallNow + applyJitter(this.runtime, RETRY_DELAY_MS);
    this.heap.upsert(wakeup);
    this.unansweredWakeups.getOrInsert(wakeup, wallNow);
    this.runningCount++;
    let isReleased = false;
    const releaseSlot = () => {
      if (isReleased) return;
      isReleased = true;
      slotTimer.close();
      this.runningCount--;
      this.updateTimer();
    };
    const slotTimer = this.runtime.setTimeout(WAKEUP_SLOT_TIMEOUT_MS, releaseSlot);
    this.handler.wakeEntity(wakeup, releaseSlot);
  }
}
