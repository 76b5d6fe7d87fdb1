import { sumBy } from "../core/collections/sum.ts";
import { roundMetric } from "./format.ts";
import type { LoadMetrics } from "./load-report.ts";

/** The wait histogram has a resolution of 0.02 ms, and 2 buckets per power of 2. */
const UNITS_PER_MS = 50;
const MAX_UNITS = 2 ** 30;

function getBucketIndex(waitMs: number): number {
  const units = Math.min(waitMs * UNITS_PER_MS, MAX_UNITS) | 0;
  if (units < 2) return units > 0 ? 1 : 0;
  const exponent = 31 - Math.clz32(units);
  return 2 * exponent + ((units >> (exponent - 1)) & 1);
}

function getBucketStartMs(index: number): number {
  return (index < 2 ? index : 2 ** (index >> 1) * (1 + (index & 1) / 2)) / UNITS_PER_MS;
}

/** One finished call. A meter reuses 1 instance, to avoid an allocation per call. */
export class CallSample {
  isQuery = false;
  isShed = false;
  /** The number of calls that the timings represent. If 0, the call is only counted and the timings are stale. */
  weight = 1;
  arrivedAt = 0;
  finishedAt = 0;
  /** Negative if the handler never started. */
  waitMs = 0;
  runMs = 0;
  storeMs = 0;
}

/** Totals over the calls to an entity, a shard or a process. */
export class CallStats {
  callCount = 0;
  queryCount = 0;
  shedCount = 0;
  /** Calls that arrived while an earlier call was pending. */
  overlapCount = 0;
  totalWaitMs = 0;
  totalRunMs = 0;
  totalStoreMs = 0;
  /** From arrival to reply. */
  totalLatencyMs = 0;
  /** See work.ts. The sum of the squares of its parts estimates its variance. */
  workMs = 0;
  squaredWorkMs = 0;
  private lastArrivedAt = -Infinity;
  private lastFinishedAt = -Infinity;
  private readonly waitHistogram: number[] = [];

  recordCall(sample: CallSample): void {
    this.callCount++;
    if (sample.isQuery) this.queryCount++;
    if (sample.isShed) this.shedCount++;
    if (sample.weight > 0) this.recordTimings(sample);
  }

  recordWait(waitMs: number, weight = 1): void {
    const { waitHistogram } = this;
    const index = getBucketIndex(waitMs);
    while (waitHistogram.length <= index) waitHistogram.push(0);
    waitHistogram[index]! += weight;
    this.totalWaitMs += weight * waitMs;
  }

  recordWork(workMs: number): void {
    this.workMs += workMs;
    this.squaredWorkMs += workMs * workMs;
  }

  merge(other: CallStats): void {
    this.callCount += other.callCount;
    this.queryCount += other.queryCount;
    this.shedCount += other.shedCount;
    this.overlapCount += other.overlapCount;
    this.totalWaitMs += other.totalWaitMs;
    this.totalRunMs += other.totalRunMs;
    this.totalStoreMs += other.totalStoreMs;
    this.totalLatencyMs += other.totalLatencyMs;
    this.workMs += other.workMs;
    this.squaredWorkMs += other.squaredWorkMs;
    other.waitHistogram.forEach((count, index) => {
      this.waitHistogram[index] = (this.waitHistogram[index] ?? 0) + count;
    });
  }

  getMeanPerCall(total: number): number {
    return roundMetric(total / Math.max(1, this.callCount));
  }

  computeMetrics(windowMs: number): LoadMetrics {
    return {
      callsPerSecond: roundMetric((1000 * this.callCount) / windowMs),
      shedPerSecond: roundMetric((1000 * this.shedCount) / windowMs),
      waitP50Ms: this.getWaitQuantileMs(0.5),
      waitP99Ms: this.getWaitQuantileMs(0.99),
      busy: roundMetric(Math.min(1, this.totalRunMs / windowMs)),
      storeWaitMs: this.getMeanPerCall(this.totalStoreMs),
      mailbox: roundMetric(this.totalLatencyMs / windowMs),
    };
  }

  private recordTimings({ weight, arrivedAt, finishedAt, waitMs, runMs, storeMs }: CallSample): void {
    if (arrivedAt === this.lastArrivedAt || arrivedAt < this.lastFinishedAt) this.overlapCount += weight;
    this.lastArrivedAt = arrivedAt;
    this.lastFinishedAt = finishedAt;
    this.totalRunMs += weight * runMs;
    this.totalStoreMs += weight * storeMs;
    this.totalLatencyMs += weight * (finishedAt - arrivedAt);
    if (waitMs >= 0) this.recordWait(waitMs, weight);
  }

  /** Returns the midpoint of the quantile's bucket, which is within 25% or 0.02 ms of the exact value. */
  private getWaitQuantileMs(quantile: number): number {
    let remainingCount = quantile * sumBy(this.waitHistogram, (count) => count);
    const index = this.waitHistogram.findIndex((count) => (remainingCount -= count) <= 0);
    return index <= 0 ? 0 : roundMetric((getBucketStartMs(index) + getBucketStartMs(index + 1)) / 2);
  }
}
