import type { Runtime, Timer } from "../../../core/runtime.ts";

/** An operating-system process: a wall clock that can be skewed, and an event loop that can be paused or killed. */
export class SimulatedProcess {
  readonly host: string;
  /** Passes every callback through `dispatchEvent`. A plain object, so that tests can override methods by spreading it. */
  readonly runtime: Runtime;
  isAlive = true;
  /** An integer that is added to the wall clock. */
  wallClockSkewMs = 0;
  /** Measured by the monotonic clock of this process. */
  totalPausedMs = 0;
  /** Only `cpuResource` adds to it. */
  busyMs = 0;
  private readonly scheduler: Runtime;
  /** Defined from `pause` until the events that became due in the meantime have run. */
  private deferredEvents: (() => void)[] | undefined;

  /** `base` provides the clocks of this process, and `scheduler` runs its deferred events after a pause. */
  constructor(host: string, base: Runtime, scheduler: Runtime) {
    this.host = host;
    this.scheduler = scheduler;
    this.runtime = {
      now: () => base.now(),
      wallNow: () => base.wallNow() + this.wallClockSkewMs,
      setTimeout: (delayMs, callback) => this.startTimer((fire) => base.setTimeout(delayMs, fire), callback),
      setWallClockTimeout: (wallMs, callback) =>
        this.startTimer((fire) => base.setWallClockTimeout(wallMs - this.wallClockSkewMs, fire), callback),
      nextTick: (callback) => base.nextTick(() => this.dispatchEvent(callback)),
      setImmediate: (callback) => base.setImmediate(() => this.dispatchEvent(callback)),
      getBusyMs: () => this.busyMs,
      random: () => base.random(),
      createUniqueId: () => base.createUniqueId(),
    };
  }

  /** Runs `event` now, defers it if the process is paused, or drops it if the process is dead. */
  dispatchEvent(event: () => unknown): void {
    if (!this.isAlive) return;
    if (this.deferredEvents) this.deferredEvents.push(event);
    else event();
  }

  /** Like SIGSTOP. Returns a function that resumes the process. */
  pause(): () => void {
    if (this.deferredEvents) return () => {};
    const pausedAt = this.runtime.now();
    const deferredEvents: (() => void)[] = (this.deferredEvents = []);
    const runNextDeferredEvent = () => {
      const event = this.isAlive ? deferredEvents.shift() : undefined;
      if (!event) return void (this.deferredEvents = undefined);
      this.scheduler.setImmediate(runNextDeferredEvent);
      event();
    };
    let isResumed = false;
    return () => {
      if (isResumed) return;
      isResumed = true;
      this.totalPausedMs += this.runtime.now() - pausedAt;
      this.scheduler.setImmediate(runNextDeferredEvent);
    };
  }

  /** The timer can still be closed while its callback is deferred. */
  private startTimer(startBaseTimer: (fire: () => void) => Timer, callback: () => void): Timer {
    let isClosed = false;
    const timer = startBaseTimer(() => this.dispatchEvent(() => isClosed || callback()));
    return {
      close() {
        isClosed = true;
        timer.close();
      },
    };
  }
}
