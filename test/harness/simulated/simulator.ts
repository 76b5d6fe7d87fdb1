/** A discrete-event scheduler. It runs one event at a time, then every promise job that the event queued. */
import { setImmediate } from "node:timers/promises";
import type { Runtime, Timer } from "../../../core/runtime.ts";
import { TimerQueue } from "../../../testing/timer-queue.ts";
import { SeededRandom } from "../../support/seeded-random.ts";

/** The wall time at which virtual time starts. */
export const START_MS = Date.UTC(2030, 0, 1);

const MAX_EVENT_COUNT = 5_000_000;
const RESOLVED = Promise.resolve();

/** Keyed by "group/name". */
export type Counters = Map<string, number>;
export type TraceWriter = (line: string) => void;

const formatError = (error: unknown) => (Error.isError(error) ? error.stack : String(error));

export class Simulator {
  /** The true time since the start. The clocks of a process may deviate from it. */
  nowMs = 0;
  readonly random: SeededRandom;
  readonly counters: Counters = new Map();
  /** The first invariant violation. It ends the run. */
  violation: string | undefined;
  /** Call it as `trace?.(…)`, so that lines are formatted only when tracing is enabled. */
  readonly trace: TraceWriter | undefined;
  /** Exact clocks and timers. */
  readonly runtime: Runtime = {
    // Some code uses the monotonic time 0 to mean "never".
    now: () => 1 + this.nowMs,
    wallNow: () => START_MS + Math.floor(this.nowMs),
    setTimeout: (delayMs, callback) => this.schedule(delayMs, callback),
    setWallClockTimeout: (wallMs, callback) =>
      this.schedule(Math.max(0, wallMs - this.runtime.wallNow()), callback),
    nextTick: (callback) => void this.schedule(0, callback),
    setImmediate: (callback) => void this.schedule(0, callback),
    random: () => this.random.random(),
    createUniqueId: () => this.random.nextId(),
  };
  private readonly events = new TimerQueue();
  private isRunning = false;

  constructor(seed: number, writeTrace?: TraceWriter) {
    this.random = new SeededRandom(seed);
    this.trace = writeTrace && ((line) => writeTrace(`${this.nowMs.toFixed(2).padStart(9)} ${line}`));
  }

  schedule(delayMs: number, callback: () => void): Timer {
    return this.events.add(this.nowMs + delayMs, callback);
  }

  sleep(durationMs: number): Promise<void> {
    return new Promise((resolve) => this.schedule(durationMs, resolve));
  }

  incrementCounter(name: string, amount = 1): void {
    this.counters.set(name, this.getCounter(name) + amount);
  }

  getCounter(name: string): number {
    return this.counters.get(name) ?? 0;
  }

  reportViolation(message: string): void {
    this.trace?.(`VIOLATION ${message}`);
    this.violation ??= `at ${Math.round(this.nowMs)} ms: ${message}`;
  }

  /** Polls while `getWaitReason` returns a reason. Exceeding `timeoutMs` is a violation. */
  async waitWhile(
    getWaitReason: () => string | false | undefined | Promise<string | undefined>,
    timeoutMs: number,
    pollIntervalMs = 100,
  ): Promise<void> {
    const deadline = this.nowMs + timeoutMs;
    for (let reason = await getWaitReason(); reason; reason = await getWaitReason()) {
      if (this.nowMs > deadline) this.reportViolation(`timed out after ${timeoutMs} ms: ${reason}`);
      await this.sleep(pollIntervalMs);
    }
  }

  /**
   * Runs events until `main` resolves or `violation` is set. Every unhandled rejection in the process is a violation, so
   * only one simulator may run a scenario at a time.
   */
  async runScenario(main: () => Promise<unknown>): Promise<void> {
    const onUnhandledRejection = (error: unknown) =>
      this.reportViolation(`unhandled rejection: ${formatError(error)}`);
    process.on("unhandledRejection", onUnhandledRejection);
    await this.runEvents(() => main().catch((error) => this.reportViolation(`${formatError(error)}`)));
    await setImmediate();
    process.off("unhandledRejection", onUnhandledRejection);
    this.incrementCounter("run/simulated seconds", this.nowMs / 1000);
  }

  /** Runs events until `promise` settles, unless a scenario is already running them. Throws on a violation. */
  async runUntil<Result>(promise: Promise<Result>): Promise<Result> {
    if (!this.isRunning) await this.runEvents(() => promise);
    if (this.violation) throw new Error(this.violation);
    return promise;
  }

  private async runEvents(startTask: () => Promise<unknown>): Promise<void> {
    const { promise: stopped, resolve: stop } = Promise.withResolvers<void>();
    let isSettled = false;
    let eventCount = 0;
    // A tick that a microtask queues runs after all other microtasks.
    const queueTick = () => process.nextTick(runNextEvent);
    const runNextEvent = () => {
      if (++eventCount > MAX_EVENT_COUNT) this.reportViolation(`livelock: over ${MAX_EVENT_COUNT} events`);
      if (!isSettled && this.events.nextDueAt === Infinity)
        this.reportViolation("deadlock: no event is scheduled");
      if (isSettled || this.violation) return stop();
      // An event can be overdue if an earlier one consumed CPU time.
      this.nowMs = Math.max(this.nowMs, this.events.nextDueAt);
      try {
        this.events.runNext();
      } catch (error) {
        this.reportViolation(`uncaught exception: ${formatError(error)}`);
      }
      void RESOLVED.then(queueTick);
    };
    this.isRunning = true;
    void Promise.allSettled([startTask()]).then(() => (isSettled = true));
    void RESOLVED.then(queueTick);
    await stopped;
    this.isRunning = false;
    this.incrementCounter("run/events", eventCount);
  }
}
