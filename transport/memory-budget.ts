/**
 * Counts the bytes that a server buffers for its clients, and keeps them below a limit in 3 stages:
 *
 *   60%, `isLow`    large calls and events are not admitted, and readers that have stalled for 1 s are disconnected
 *   80%, `isFull`   no call is admitted, and large replies to a reader with a backlog are discarded
 *   100%            readers with a backlog are disconnected at once, the longest stalled first
 */
import type { Failure } from "../core/errors.ts";
import type { Log, Runtime, Timer } from "../core/runtime.ts";

/** A call, reply or event above this size is large. */
export const LARGE_MESSAGE_BYTES = 16 * 1024;
/** A smaller budget could not hold the initial window of 1 client. */
export const MIN_BUDGET_BYTES = 32 * 1024 * 1024;
const LOW_FRACTION = 0.6;
const FULL_FRACTION = 0.8;
const STALL_TIMEOUT_MS = 1000;
const CHECK_INTERVAL_MS = 250;

/** A connection to which the server writes. */
export interface Reader {
  readonly unsentBytes: number;
  /** When its last write completed, or when `unsentBytes` last rose from 0. */
  readonly lastProgressAt: number;
  /** Must release its bytes and call `removeReader`. */
  disconnect(reason: string): void;
}

export class MemoryBudget {
  readonly limitBytes: number;
  usedBytes = 0;
  disconnectCount = 0;
  discardedReplyCount = 0;
  private readonly runtime: Runtime;
  private readonly log: Log;
  private readonly readers = new Set<Reader>();
  private checkTimer: Timer | undefined;
  private isEnforcementScheduled = false;
  private isClosed = false;

  constructor(runtime: Runtime, log: Log, limitBytes: number) {
    this.runtime = runtime;
    this.log = log;
    this.limitBytes = Math.floor(limitBytes);
  }

  get isLow(): boolean {
    return this.usedBytes > LOW_FRACTION * this.limitBytes;
  }

  get isFull(): boolean {
    return this.usedBytes > FULL_FRACTION * this.limitBytes;
  }

  /** Large messages are refused first, so that they cannot crowd out small ones. */
  canAdmit(sizeBytes: number): boolean {
    return sizeBytes > LARGE_MESSAGE_BYTES ? !this.isLow : !this.isFull;
  }

  createOverloadFailure(sizeBytes: number): Failure {
    const message = `cannot admit a request of ${sizeBytes} bytes: ${this.formatUsage()}`;
    return { code: "overloaded", message, retryAfterMs: 100 };
  }

  formatUsage(): string {
    return `the server's buffers use ${this.usedBytes} of ${this.limitBytes} bytes (--max-memory-mb)`;
  }

  /** A negative `deltaBytes` releases memory. No reader is disconnected before this returns. */
  add(deltaBytes: number): void {
    this.usedBytes += deltaBytes;
    if (deltaBytes <= 0 || !this.isLow) return;
    this.scheduleCheck();
    if (this.usedBytes <= this.limitBytes || this.isEnforcementScheduled) return;
    this.isEnforcementScheduled = true;
    this.runtime.nextTick(() => {
      this.isEnforcementScheduled = false;
      this.disconnectReaders(0, () => this.usedBytes > this.limitBytes);
    });
  }

  addReader(reader: Reader): void {
    this.readers.add(reader);
  }

  removeReader(reader: Reader): void {
    this.readers.delete(reader);
  }

  close(): void {
    this.isClosed = true;
    this.checkTimer?.close();
  }

  private scheduleCheck(): void {
    if (this.isClosed) return;
    this.checkTimer ??= this.runtime.setTimeout(CHECK_INTERVAL_MS, () => {
      this.checkTimer = undefined;
      // Down to half of the limit, or the next large call would be refused again.
      this.disconnectReaders(STALL_TIMEOUT_MS, () => this.usedBytes > this.limitBytes / 2);
      if (this.isLow) this.scheduleCheck();
    });
  }

  private disconnectReaders(minStallMs: number, needsMemory: () => boolean): void {
    const now = this.runtime.now();
    const stalledReaders = [...this.readers]
      .filter((reader) => reader.unsentBytes > LARGE_MESSAGE_BYTES)
      .filter((reader) => now - reader.lastProgressAt >= minStallMs)
      .sort((a, b) => a.lastProgressAt - b.lastProgressAt);
    const { usedBytes, limitBytes } = this;
    let readerCount = 0;
    for (const reader of stalledReaders) {
      if (!needsMemory()) break;
      readerCount++;
      const stallMs = Math.round(now - reader.lastProgressAt);
      reader.disconnect(
        `disconnected as a slow reader: ${reader.unsentBytes} bytes were unread for ${stallMs} ms, and ${this.formatUsage()}`,
      );
    }
    this.disconnectCount += readerCount;
    if (readerCount > 0) this.log.warn({ readerCount, usedBytes, limitBytes }, "disconnected slow readers");
  }
}

/** A part of a budget, for data that may stay in memory indefinitely and so must not fill the whole budget. */
export class MemoryQuota {
  readonly limitBytes: number;
  usedBytes = 0;
  private readonly budget: MemoryBudget | undefined;

  /** Without a `budget` there is no limit. */
  constructor(budget: MemoryBudget | undefined, fraction: number) {
    this.budget = budget;
    this.limitBytes = Math.floor(fraction * (budget?.limitBytes ?? Infinity));
  }

  hasCapacityFor(sizeBytes: number): boolean {
    return this.usedBytes + sizeBytes <= this.limitBytes;
  }

  add(deltaBytes: number): void {
    this.usedBytes += deltaBytes;
    this.budget?.add(deltaBytes);
  }
}
