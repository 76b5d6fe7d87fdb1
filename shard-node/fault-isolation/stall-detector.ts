import type { SampledRun } from "./handler-slot.ts";

/** Several endless microtask loops share the CPU. A run is one of them if it was resumed this often within a stall. */
const MIN_RESUME_COUNT = 3;
/** If a stall cannot be attributed to a handler, the host program may be running a long task of its own. */
const UNATTRIBUTED_TIMEOUT_FACTOR = 6;

export interface RunUsage {
  readonly run: SampledRun;
  readonly firstSampledAtMs: number;
  runningMs: number;
  resumeCount: number;
}

/** Attributes 1 stall of the event loop to handlers, from periodic samples of the `HandlerSlot`. */
export class StallDetector {
  stallMs = 0;
  /** The run that has exceeded `blockTimeoutMs`. */
  blockingRun: SampledRun | undefined;
  longestRun: RunUsage | undefined;
  private readonly blockTimeoutMs: number;
  private readonly usageByRunId = new Map<number, RunUsage>();
  private lastRunId: number | undefined;

  constructor(blockTimeoutMs: number) {
    this.blockTimeoutMs = blockTimeoutMs;
  }

  /** Whether the node should keep its shards. A series of handlers that each return gets twice the time. */
  get isTolerable(): boolean {
    const isSeries = this.usageByRunId.size > 1;
    return !this.blockingRun && this.stallMs < (isSeries ? 2 : 1) * this.blockTimeoutMs;
  }

  get isFatal(): boolean {
    return (
      this.blockingRun !== undefined || this.stallMs >= UNATTRIBUTED_TIMEOUT_FACTOR * this.blockTimeoutMs
    );
  }

  addSample(run: SampledRun | undefined, elapsedMs: number): void {
    const { blockTimeoutMs } = this;
    const stallMs = (this.stallMs += elapsedMs);
    const isResumed = run?.runId !== this.lastRunId;
    this.lastRunId = run?.runId;
    if (!run) return;
    const usage = this.usageByRunId.getOrInsert(run.runId, {
      run,
      firstSampledAtMs: stallMs,
      runningMs: 0,
      resumeCount: -1,
    });
    usage.runningMs += elapsedMs;
    if (isResumed) usage.resumeCount++;
    if (usage.runningMs > (this.longestRun?.runningMs ?? 0)) this.longestRun = usage;
    const isInterleavedLoop =
      stallMs >= 2 * blockTimeoutMs &&
      usage.resumeCount >= MIN_RESUME_COUNT &&
      stallMs - usage.firstSampledAtMs >= blockTimeoutMs;
    if (usage.runningMs >= blockTimeoutMs || isInterleavedLoop) this.blockingRun ??= run;
  }
}
