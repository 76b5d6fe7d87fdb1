import type { SampledRun } from "./handler-slot.ts";

const FREE_HEAP_FRACTION = 1 / 8;
const MIN_THRESHOLD_BYTES = 12 * 2 ** 20;
/** The operating system's limit may be far below the heap's, and buffers are outside the heap. */
const MAX_THRESHOLD_BYTES = 256 * 2 ** 20;
/** A run that has not been sampled for this long has ended, or has stopped allocating. */
const IDLE_TIMEOUT_MS = 1000;

interface Allocation {
  readonly run: SampledRun;
  bytes: number;
  lastSampledAtMs: number;
}

/**
 * Finds a run that may exhaust the memory, early enough to store its name: V8 aborts without calling any JavaScript.
 * Each change of the resident set size is attributed to the run that is on the CPU at the end of the interval.
 */
export class AllocationDetector {
  private readonly allocationsByRunId = new Map<number, Allocation>();
  private suspect: Allocation | undefined;
  private lastRssBytes: number | undefined;

  /** Returns the suspected run, if any. */
  addSample(
    run: SampledRun | undefined,
    nowMs: number,
    rssBytes: number,
    freeHeapBytes: number,
  ): SampledRun | undefined {
    const growthBytes = rssBytes - (this.lastRssBytes ?? rssBytes);
    this.lastRssBytes = rssBytes;
    if (run) this.recordGrowth(run, nowMs, growthBytes, freeHeapBytes);
    for (const [runId, allocation] of this.allocationsByRunId) {
      if (nowMs - allocation.lastSampledAtMs <= IDLE_TIMEOUT_MS) continue;
      this.allocationsByRunId.delete(runId);
      if (allocation === this.suspect) this.suspect = undefined;
    }
    return this.suspect?.run;
  }

  private recordGrowth(run: SampledRun, nowMs: number, growthBytes: number, freeHeapBytes: number): void {
    const allocation = this.allocationsByRunId.get(run.runId);
    // A short run that is sampled once says nothing about the interval.
    if (!allocation)
      return void this.allocationsByRunId.set(run.runId, { run, bytes: growthBytes, lastSampledAtMs: nowMs });
    allocation.bytes += growthBytes;
    allocation.lastSampledAtMs = nowMs;
    const thresholdBytes = Math.max(MIN_THRESHOLD_BYTES, FREE_HEAP_FRACTION * freeHeapBytes);
    if (allocation.bytes >= Math.min(thresholdBytes, MAX_THRESHOLD_BYTES)) this.suspect = allocation;
  }
}
