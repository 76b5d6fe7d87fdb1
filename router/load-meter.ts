import { CallOutcomeCounter } from "../cluster/health/call-outcomes.ts";
import { LoadReporter } from "../cluster/load/load-reporter.ts";
import type { Runtime, Timer } from "../core/runtime.ts";
import { IntervalStats } from "../hotspots/interval-stats.ts";
import { type Reply, Status } from "../proto/frames.ts";
import { isTransientHandlerFailure } from "../rpc/replies.ts";
import type { CallSender } from "../rpc/routing/call-sender.ts";
import { type CallSeries, recordCall } from "../server/call-metrics.ts";
import type { ServerEnvironment } from "../server/environment.ts";

const SAMPLE_INTERVAL_MS = 50;
/** A reply is in time, with no clock read, if its deadline is this long after the last sample. */
const DISTANT_DEADLINE_MS = 1000;

/**
 * Measures and reports a router's load. Its calls queue in socket buffers, where they cannot be timed, so while there
 * is traffic a timer samples the event-loop lag and the number of pending calls.
 */
export class RouterLoadMeter {
  readonly callOutcomes: CallOutcomeCounter;
  private readonly runtime: Runtime;
  private readonly reporter: LoadReporter;
  private readonly series: CallSeries | undefined;
  private stats = new IntervalStats();
  private pendingCallCount = 0;
  private sampleTimer: Timer | undefined;
  private sampledAt = 0;
  private isStopped = false;

  constructor(environment: ServerEnvironment, getIncarnation: () => string | undefined, series?: CallSeries) {
    this.runtime = environment.runtime;
    this.callOutcomes = new CallOutcomeCounter(environment.runtime);
    this.series = series;
    this.reporter = new LoadReporter(environment, {
      takeIntervalStats: () => this.takeIntervalStats(),
      getIncarnation,
    });
  }

  recordArrival(): void {
    this.stats.total.callCount++;
    this.pendingCallCount++;
    if (!this.sampleTimer) this.scheduleSample();
  }

  recordReply(reply: Reply, arrivedAt: number, deadline: number): void {
    const { status } = reply;
    const isLate = deadline < this.sampledAt + DISTANT_DEADLINE_MS && this.runtime.now() > deadline;
    this.callOutcomes.recordReply(reply, isLate);
    this.pendingCallCount--;
    if (this.series) recordCall(this.series, status, this.runtime.now() - arrivedAt);
    if (status === Status.refused && !isTransientHandlerFailure(reply.payload)) this.stats.total.shedCount++;
  }

  stop(): Promise<void> {
    this.isStopped = true;
    this.sampleTimer?.close();
    return this.reporter.stop();
  }

  private takeIntervalStats(): IntervalStats {
    const { stats } = this;
    this.stats = new IntervalStats();
    return stats;
  }

  private scheduleSample(): void {
    if (this.isStopped) return;
    this.sampledAt = this.runtime.now();
    this.sampleTimer = this.runtime.setTimeout(SAMPLE_INTERVAL_MS, () => {
      const elapsedMs = this.runtime.now() - this.sampledAt;
      this.stats.total.recordWait(Math.max(0, elapsedMs - SAMPLE_INTERVAL_MS));
      this.stats.total.totalLatencyMs += this.pendingCallCount * elapsedMs;
      this.sampleTimer = undefined;
      if (this.pendingCallCount > 0) this.scheduleSample();
    });
  }
}

/** Meters the calls of the router's own `RpcClient`, which do not pass through the stream handler. */
export function createMeteredSender(
  runtime: Runtime,
  sender: CallSender,
  meter: RouterLoadMeter,
): CallSender {
  return {
    send(attempt, affinity) {
      const arrivedAt = runtime.now();
      meter.recordArrival();
      const onReply = (reply: Reply) => {
        meter.recordReply(reply, arrivedAt, attempt.deadline);
        attempt.onReply(reply);
      };
      sender.send({ call: attempt.call, deadline: attempt.deadline, onReply }, affinity);
    },
  };
}
