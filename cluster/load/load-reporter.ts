import { getErrorMessage } from "../../core/errors.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { createErrorLogger } from "../../core/runtime.ts";
import { IntervalStats } from "../../hotspots/interval-stats.ts";
import { type WindowName, WINDOWS } from "../../hotspots/load-report.ts";
import type { ClusterEnvironment } from "../environment.ts";
import { ReportWriter } from "./report-store.ts";

const SAMPLE_INTERVAL_MS = 1000;
/** After jitter. */
const MEAN_SAMPLE_INTERVAL_MS = 875;
/** Each interval of the "minute" window is 1 whole "recent" window. */
const INTERVALS_PER_WINDOW: Record<WindowName, number> = { recent: 5, minute: 14 };

function createEmptyIntervals(count: number, durationMs: number): IntervalStats[] {
  return Array.from({ length: count }, () => {
    const stats = new IntervalStats();
    stats.durationMs = durationMs;
    return stats;
  });
}

export interface ReportSource {
  /** Returns the statistics since the previous call. */
  takeIntervalStats(): IntervalStats;
  /** Undefined while the process is not a member. */
  getIncarnation(): string | undefined;
}

/** Maintains a member's sliding windows, and publishes a load report of each. An idle member writes nothing. */
export class LoadReporter {
  private readonly environment: ClusterEnvironment;
  private readonly source: ReportSource;
  private readonly sampleTask: PeriodicTask;
  /** Prefilled, so that a new member's rates are averaged over the same duration as the others'. */
  private readonly intervals: Record<WindowName, IntervalStats[]> = {
    recent: createEmptyIntervals(INTERVALS_PER_WINDOW.recent, MEAN_SAMPLE_INTERVAL_MS),
    minute: createEmptyIntervals(
      INTERVALS_PER_WINDOW.minute,
      INTERVALS_PER_WINDOW.recent * MEAN_SAMPLE_INTERVAL_MS,
    ),
  };
  private readonly dirtyWindows = new Set<WindowName>();
  private writer: ReportWriter | undefined;
  private sampleCount = 0;
  private lastSampleClocks: { nowMs: number; busyMs: number };
  /** `sampleTask` does not await it, so that a slow store does not lengthen an interval. */
  private inFlightWrite: Promise<void> | undefined;

  constructor(environment: ClusterEnvironment, source: ReportSource) {
    this.environment = environment;
    this.source = source;
    this.lastSampleClocks = this.readClocks();
    this.sampleTask = new PeriodicTask(
      environment.runtime,
      SAMPLE_INTERVAL_MS,
      () => this.takeSample(),
      createErrorLogger(environment.log, "error", "could not measure the load"),
    );
  }

  /** Also removes this member's reports from the store. */
  async stop(): Promise<void> {
    await this.sampleTask.stop();
    await this.inFlightWrite;
    for (const window of WINDOWS) this.intervals[window] = [];
    await this.writeReports(WINDOWS);
  }

  private readClocks() {
    const { runtime } = this.environment;
    return { nowMs: runtime.now(), busyMs: runtime.getBusyMs?.() ?? 0 };
  }

  private takeSample(): void {
    const start = this.lastSampleClocks;
    const end = (this.lastSampleClocks = this.readClocks());
    const stats = this.source.takeIntervalStats();
    stats.durationMs = Math.max(1, end.nowMs - start.nowMs);
    stats.busyMs = end.busyMs - start.busyMs;
    this.appendInterval("recent", stats);
    if (++this.sampleCount % INTERVALS_PER_WINDOW.recent === 0)
      this.appendInterval("minute", IntervalStats.merge(this.intervals.recent).truncateEntries());
    if (this.inFlightWrite) return;
    this.inFlightWrite = this.writeReports([...this.dirtyWindows]).finally(
      () => (this.inFlightWrite = undefined),
    );
    this.dirtyWindows.clear();
  }

  private appendInterval(window: WindowName, stats: IntervalStats): void {
    this.intervals[window] = [...this.intervals[window].slice(1), stats];
    this.dirtyWindows.add(window);
  }

  /** Never rejects. */
  private async writeReports(windows: readonly WindowName[]): Promise<void> {
    const { store, log } = this.environment;
    const incarnation = this.source.getIncarnation();
    if (incarnation !== undefined && incarnation !== this.writer?.incarnation)
      this.writer = new ReportWriter(store, incarnation);
    const writes = windows.map(async (window) => {
      const intervals = this.intervals[window];
      const isIdle = incarnation === undefined || intervals.every((stats) => stats.isEmpty);
      try {
        await this.writer?.writeReport(
          window,
          isIdle ? undefined : IntervalStats.merge(intervals).createReport(),
        );
      } catch (error) {
        log.debug({ window, error: getErrorMessage(error) }, "could not write a load report");
      }
    });
    await Promise.all(writes);
  }
}
