/**
 * The virtual clocks of a test cluster.
 *
 * The wall clock moves only in `advance`. The monotonic clock also follows real time while a tracked call or handler
 * is pending, so that retries need no `advance`, and a handler that hangs reaches its deadline.
 */
import { setImmediate as yieldToEventLoop, setTimeout as sleepInRealTime } from "node:timers/promises";
import { type Runtime, systemRuntime, type Timer } from "../core/runtime.ts";
import { hashMurmur3, RING_SIZE } from "../placement/ring.ts";
import { TimerQueue } from "./timer-queue.ts";

/** Each step of `advance` may skip periodic timers by this fraction of the time advanced so far: about 100 steps per year. */
const STEP_GROWTH_FRACTION = 0.25;
const MAX_FAST_FORWARD_MS = 2000;

/** A tracked promise, which may be waiting for real I/O. */
interface Task {
  isDone(): boolean;
  /** `settle` does not wait for it. */
  readonly isBackground: boolean;
}

export class TestRuntime implements Runtime {
  /** It starts above 0, because some timestamps use 0 for "never". */
  private monotonicMs = 1;
  private wallMs: number;
  private readonly monotonicTimers = new TimerQueue();
  private readonly wallClockTimers = new TimerQueue();
  private readonly tasks = new Set<Task>();
  private randomDrawCount = 0;
  private pendingImmediateCount = 0;
  private lastIdleWait = Promise.resolve();
  private isFollowingRealTime = false;

  constructor(wallMs: number) {
    this.wallMs = wallMs;
  }

  now = (): number => this.monotonicMs;
  wallNow = (): number => this.wallMs;
  /** Returns the same sequence in every run, so that jitter cannot make a test flaky. The string is the seed. */
  random = (): number => hashMurmur3("chance", ++this.randomDrawCount) / RING_SIZE;
  createUniqueId = (): string => systemRuntime.createUniqueId();

  setTimeout(delayMs: number, callback: () => void): Timer {
    const timer = this.monotonicTimers.add(this.monotonicMs + Math.ceil(delayMs), callback);
    if (delayMs <= 0) this.setImmediate(() => this.runDueTimers());
    return timer;
  }

  setWallClockTimeout(wallMs: number, callback: () => void): Timer {
    if (wallMs <= this.wallMs) this.setImmediate(() => this.runDueTimers());
    return this.wallClockTimers.add(wallMs, callback);
  }

  nextTick(callback: () => void): void {
    this.setImmediate(callback);
  }

  setImmediate(callback: () => void): void {
    this.pendingImmediateCount++;
    void yieldToEventLoop().then(() => {
      this.pendingImmediateCount--;
      callback();
    });
  }

  /** If `result` is a promise, the monotonic clock follows real time until it settles or `isAbandoned` returns true. */
  trackPromise(result: unknown, isAbandoned = () => false): void {
    if (typeof (result as PromiseLike<unknown> | undefined)?.then !== "function") return;
    this.addTask(result, isAbandoned);
    void this.followRealTime();
  }

  /** Tracks `result`, and returns a new promise, so that an unhandled rejection is still reported. */
  async awaitInRealTime<Result>(result: Result): Promise<Awaited<Result>> {
    this.trackPromise(result);
    return await result;
  }

  /** As `awaitInRealTime`, for a result that may need a later `advance`. */
  async awaitInBackground<Result>(promise: Promise<Result>): Promise<Result> {
    this.addTask(promise, undefined, true);
    void this.followRealTime();
    return await promise;
  }

  /**
   * Jumps from timer to timer until `promise` settles, for start-up and shutdown, which wait on polls. After
   * `MAX_FAST_FORWARD_MS` the clock follows real time instead.
   */
  async fastForwardUntil<Result>(promise: Promise<Result>): Promise<Result> {
    const task = this.addTask(promise);
    const limitMs = this.monotonicMs + MAX_FAST_FORWARD_MS;
    await this.waitUntilIdle();
    while (!task.isDone() && this.monotonicTimers.nextDueAt < limitMs) {
      this.monotonicMs = Math.max(this.monotonicMs, this.monotonicTimers.nextDueAt);
      this.runDueTimers();
      await this.waitUntilIdle();
    }
    if (task.isDone()) this.tasks.delete(task);
    else void this.followRealTime();
    return promise;
  }

  /** Resolves when no immediate is pending, and every task except `ignoredTasks` is done. */
  async settle(ignoredTasks: ReadonlySet<Task> = new Set()): Promise<void> {
    await this.waitUntilIdle();
    while (
      this.tasks.values().some((task) => !task.isDone() && !task.isBackground && !ignoredTasks.has(task))
    ) {
      await sleepInRealTime(1);
      await this.waitUntilIdle();
    }
  }

  /** Moves both clocks, and settles at each wall-clock timer. It does not wait for tasks that were already pending. */
  async advance(durationMs: number): Promise<void> {
    await this.waitUntilIdle();
    const ignoredTasks = new Set(this.tasks);
    const startMs = this.wallMs;
    const endMs = startMs + durationMs;
    do {
      const nextTimerDelayMs = Math.ceil(this.monotonicTimers.nextDueAt - this.monotonicMs);
      const stepMs = Math.max(
        1,
        nextTimerDelayMs,
        Math.floor((this.wallMs - startMs) * STEP_GROWTH_FRACTION),
      );
      const stepEndMs = Math.max(
        this.wallMs,
        Math.min(endMs, this.wallClockTimers.nextDueAt, this.wallMs + stepMs),
      );
      this.monotonicMs += stepEndMs - this.wallMs;
      this.wallMs = stepEndMs;
      this.runDueTimers();
      await this.settle(ignoredTasks);
    } while (this.wallMs < endMs);
  }

  private addTask(promise: unknown, isAbandoned = () => false, isBackground = false): Task {
    let isSettled = false;
    void Promise.allSettled([promise]).then(() => (isSettled = true));
    const task = { isDone: () => isSettled || isAbandoned(), isBackground };
    this.tasks.add(task);
    return task;
  }

  /**
   * Resolves when no immediate is pending. Waiters are served in FIFO order, because one that schedules work whenever
   * the runtime is idle would otherwise starve the others.
   */
  private waitUntilIdle(): Promise<void> {
    return (this.lastIdleWait = this.lastIdleWait.then(async () => {
      do await yieldToEventLoop();
      while (this.pendingImmediateCount > 0);
    }));
  }

  private runDueTimers(): void {
    while (this.monotonicTimers.nextDueAt <= this.monotonicMs) this.monotonicTimers.runNext();
    while (this.wallClockTimers.nextDueAt <= this.wallMs) this.wallClockTimers.runNext();
  }

  private async followRealTime(): Promise<void> {
    if (this.isFollowingRealTime) return;
    this.isFollowingRealTime = true;
    while (this.tasks.size > 0) {
      await this.waitUntilIdle();
      const tasks = [...this.tasks];
      const sleepStartedAt = systemRuntime.now();
      if (tasks.some((task) => !task.isDone())) await sleepInRealTime(1);
      for (const task of tasks) if (task.isDone()) this.tasks.delete(task);
      // A sleep counts only if a task was pending throughout it, so calls that need no I/O do not move the clock.
      if (tasks.every((task) => task.isDone())) continue;
      this.monotonicMs += Math.round(systemRuntime.now() - sleepStartedAt);
      this.runDueTimers();
    }
    this.isFollowingRealTime = false;
  }
}
