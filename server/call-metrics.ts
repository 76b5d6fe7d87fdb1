import type { Status } from "../proto/frames.ts";

/** The upper bounds of the latency histogram's buckets. */
export const BUCKET_BOUNDS_MS = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, Infinity];
/** The values of the `outcome` label, indexed by `Status`. */
export const OUTCOMES = ["ok", "failed", "refused", "retried", "lost"];

export interface CallSeries {
  labels: Record<string, string>;
  outcomeCounts: Float64Array;
  /** Not cumulative. */
  bucketCounts: Float64Array;
  totalMs: number;
}

/** Plain counters for the hot path. The metrics library reads them only during a scrape. */
export class CallMetrics {
  /** Keyed by declared objects, such as methods, and never by call input, so that label cardinality is bounded. */
  readonly series = new Map<object, CallSeries>();

  addSeries(key: object, labels: CallSeries["labels"]): CallSeries {
    const series = {
      labels,
      outcomeCounts: new Float64Array(OUTCOMES.length),
      bucketCounts: new Float64Array(BUCKET_BOUNDS_MS.length),
      totalMs: 0,
    };
    this.series.set(key, series);
    return series;
  }
}

export function recordCall(series: CallSeries, status: Status, elapsedMs: number): void {
  let bucketIndex = 0;
  while (elapsedMs > BUCKET_BOUNDS_MS[bucketIndex]!) bucketIndex++;
  series.outcomeCounts[status]!++;
  series.bucketCounts[bucketIndex]!++;
  series.totalMs += elapsedMs;
}
