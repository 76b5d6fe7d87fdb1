import { applyJitter } from "./jitter.ts";
import type { Runtime, Timer } from "./runtime.ts";

/** Runs a task repeatedly and never concurrently, with a jittered period between the end of a run and the next. */
export class PeriodicTask {
  private readonly runtime: Runtime;
  private readonly periodMs: number | (() => number);
  private readonly task: () => void | Promise<void>;
  private readonly onError: (error: unknown) => void;
  private timer: Timer | undefined;
  private currentRun: Promise<void> | undefined;
  private isRerunRequested = false;
  private isStopped = false;

  constructor(
    runtime: Runtime,
    periodMs: number | (() => number),
    task: () => void | Promise<void>,
    onError: (error: unknown) => void = () => {},
  ) {
    this.runtime = runtime;
    this.periodMs = periodMs;
    this.task = task;
    this.onError = onError;
    this.scheduleNextRun();
  }

  /** Runs the task now, or right after the run in progress. */
  runSoon(): void {
    if (this.isStopped) return;
    if (this.currentRun) this.isRerunRequested = true;
    else this.currentRun = this.runTask();
  }

  /** Resolves once the run in progress has ended. */
  async stop(): Promise<void> {
    this.isStopped = true;
    this.timer?.close();
    await this.currentRun;
  }

  private async runTask(): Promise<void> {
    this.timer?.close();
    do {
      this.isRerunRequested = false;
      await Promise.resolve()
        .then(() => (this.isStopped ? undefined : this.task()))
        .catch(this.onError);
    } while (this.isRerunRequested);
    this.currentRun = undefined;
    if (!this.isStopped) this.scheduleNextRun();
  }

  private scheduleNextRun(): void {
    const periodMs = typeof this.periodMs === "number" ? this.periodMs : this.periodMs();
    this.timer = this.runtime.setTimeout(applyJitter(this.runtime, periodMs), () => this.runSoon());
  }
}
