/**
 * Detects bursts in one method's per-second call counts.
 *
 *   baseline ──3 × the baseline rate, and significant──▶ elevated ──rate falls, or 12 s pass──▶ baseline
 *
 * An elevated interval is a burst only if it nears its peak within its first seconds. Otherwise it is traffic growth,
 * however steep.
 */
import { sumBy } from "../core/collections/sum.ts";

const HISTORY_SECONDS = 30;
/** The baseline is at least the median of this many recent seconds, so it follows a steady ramp. */
const RECENT_SECONDS = 5;
/** A small burst that spans several seconds is significant only as a sum, so each of these windows is tested. */
const ONSET_WINDOW_SECONDS = [1, 3, 5];
const MIN_ONSET = { baselineRatio: 3, standardDeviations: 5, callCount: 12 };
/** A burst reaches `peakFraction` of its peak excess within its first `seconds`. */
const FAST_RISE = { seconds: 4, peakFraction: 0.6 };
const MAX_ELEVATED_SECONDS = 12;

export interface Burst {
  startSecond: number;
  durationSeconds: number;
  /** The calls above the baseline. */
  excessCallCount: number;
  peakPerSecond: number;
  baselinePerSecond: number;
  /** False if the rate was still elevated after `MAX_ELEVATED_SECONDS`. */
  hasEnded: boolean;
}

interface ElevatedInterval {
  counts: number[];
  baseline: number;
}

const sumCounts = (counts: readonly number[]) => sumBy(counts, (count) => count);

/** Robust against both earlier bursts and missing reports. */
function computeInterquartileMean(counts: readonly number[]): number {
  const quartileLength = Math.ceil(counts.length / 4);
  const middleCounts = counts.toSorted((a, b) => a - b).slice(quartileLength, -quartileLength);
  return sumCounts(middleCounts) / middleCounts.length;
}

export class BurstDetector {
  private readonly history: number[];
  private elevated: ElevatedInterval | undefined;
  private secondsSinceElevated = Infinity;

  /** `initialBaseline` is the rate to assume for the time before the first count. */
  constructor(initialBaseline = 0) {
    this.history = Array.from({ length: HISTORY_SECONDS }, () => initialBaseline);
  }

  get isIdle(): boolean {
    return this.history.every((count) => count === 0);
  }

  /** Call for each consecutive second. Returns a burst when its elevated interval closes. */
  addCount(second: number, count: number): Burst | undefined {
    this.history.shift();
    this.history.push(count);
    this.secondsSinceElevated++;
    if (!this.elevated) {
      this.elevated = this.detectOnset();
      return undefined;
    }

    const { counts, baseline } = this.elevated;
    const hasEnded = count - baseline < (Math.max(...counts) - baseline) / 5;
    if (!hasEnded && counts.push(count) < MAX_ELEVATED_SECONDS) return undefined;
    this.elevated = undefined;
    this.secondsSinceElevated = 0;
    const peak = Math.max(...counts);
    const earlyPeak = Math.max(...counts.slice(0, FAST_RISE.seconds));
    if (earlyPeak - baseline < FAST_RISE.peakFraction * (peak - baseline)) return undefined;
    return {
      startSecond: second - counts.length + (hasEnded ? 0 : 1),
      durationSeconds: counts.length,
      excessCallCount: Math.round(sumCounts(counts) - baseline * counts.length),
      peakPerSecond: peak,
      baselinePerSecond: Math.round(baseline),
      hasEnded,
    };
  }

  private detectOnset(): ElevatedInterval | undefined {
    for (const windowSeconds of ONSET_WINDOW_SECONDS) {
      const counts = this.history.slice(-windowSeconds);
      const callCount = sumCounts(counts);
      if (windowSeconds > this.secondsSinceElevated || callCount < MIN_ONSET.callCount) continue;
      const earlierCounts = this.history.slice(0, -windowSeconds);
      const recentMedian = earlierCounts.slice(-RECENT_SECONDS).sort((a, b) => a - b)[RECENT_SECONDS >> 1]!;
      const baseline = Math.max(computeInterquartileMean(earlierCounts), recentMedian);
      const expectedCount = baseline * windowSeconds;
      const threshold = Math.max(
        MIN_ONSET.baselineRatio * expectedCount,
        expectedCount + MIN_ONSET.standardDeviations * Math.sqrt(expectedCount + 1),
      );
      if (callCount < threshold) continue;
      const peakExcess = Math.max(...counts) - baseline;
      const startIndex = counts.findIndex((count) => count - baseline >= peakExcess / 4);
      return { counts: counts.slice(startIndex), baseline };
    }
    return undefined;
  }
}
