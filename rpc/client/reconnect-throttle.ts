import type { Runtime, Timer } from "../../core/runtime.ts";

const RATE_WINDOW_MS = 5000;
/** While throttled, calls are sent at this multiple of the rate at which the application makes them. */
const SEND_RATE_FACTOR = 1.5;
const MIN_CALLS_PER_SECOND = 2;
/** A burst just before the outage is not reflected in the rate, and is still sent within this time. */
const MAX_DRAIN_MS = 15_000;
/** Timers fire late, so up to this much unused time is credited to the next send. */
const MAX_CREDIT_MS = 20;

/** Limits the rate at which a client sends its backlog after an outage, when every client has one. */
export class ReconnectThrottle {
  private readonly runtime: Runtime;
  private readonly onPermitAvailable: () => void;
  private windowStartedAt: number;
  private windowCallCount = 0;
  private previousWindowCallsPerMs = 0;
  /** Set between `start` and `stop`. */
  private schedule: { minCallsPerMs: number; nextSendAt: number } | undefined;
  private timer: Timer | undefined;

  constructor(runtime: Runtime, onPermitAvailable: () => void) {
    this.runtime = runtime;
    this.onPermitAvailable = onPermitAvailable;
    this.windowStartedAt = runtime.now();
  }

  /** Counts a new call toward the application's call rate. */
  recordCall(now: number): void {
    if (now - this.windowStartedAt > RATE_WINDOW_MS) {
      this.previousWindowCallsPerMs = this.windowCallCount / (now - this.windowStartedAt);
      this.windowStartedAt = now;
      this.windowCallCount = 0;
    }
    this.windowCallCount++;
  }

  start(pendingCount: number): void {
    const now = this.runtime.now();
    const minCallsPerMs = Math.max(this.getCallsPerMs(now), pendingCount / MAX_DRAIN_MS / SEND_RATE_FACTOR);
    const nextSendAt = now + this.runtime.random() / (SEND_RATE_FACTOR * minCallsPerMs);
    this.schedule = { minCallsPerMs, nextSendAt };
  }

  stop(): void {
    this.schedule = undefined;
  }

  /** Returns whether a call may be sent now. After false, `onPermitAvailable` is called when one may. */
  tryAcquire(): boolean {
    const { schedule, runtime } = this;
    if (!schedule) return true;
    const now = runtime.now();
    if (now < schedule.nextSendAt) {
      this.timer ??= runtime.setTimeout(schedule.nextSendAt - now, () => {
        this.timer = undefined;
        this.onPermitAvailable();
      });
      return false;
    }
    const intervalMs = 1 / (SEND_RATE_FACTOR * Math.max(schedule.minCallsPerMs, this.getCallsPerMs(now)));
    schedule.nextSendAt = Math.max(schedule.nextSendAt, now - MAX_CREDIT_MS) + intervalMs;
    return true;
  }

  close(): void {
    this.timer?.close();
  }

  private getCallsPerMs(now: number): number {
    const windowCallsPerMs = this.windowCallCount / Math.max(now - this.windowStartedAt, RATE_WINDOW_MS / 2);
    return Math.max(this.previousWindowCallsPerMs, windowCallsPerMs, MIN_CALLS_PER_SECOND / 1000);
  }
}
