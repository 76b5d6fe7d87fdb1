/** Classifies periodic bursts as a timer storm, and a recent aperiodic burst as a thundering herd. */
import type { Burst } from "./burst-detector.ts";
import type { MethodBursts } from "./burst-log.ts";
import { formatInteger, formatSeconds } from "./format.ts";

const HERD = { minCallCount: 100, minPeakPerSecond: 50, maxAgeSeconds: 120 };
/** A storm's bursts differ in size by at most `maxSizeRatio`, and `minPeriodicShare` of such bursts fit its period. */
const STORM = { minCallCount: 15, maxSizeRatio: 4, minPeriodicShare: 0.6 };
/** The longest time from the start of a burst until it is in the log. */
const MAX_DETECTION_DELAY_SECONDS = 20;

/** The field names of the findings are public JSON. */
interface BurstFindingFields {
  cause: string;
  remedy: string;
  type: string;
  method: string;
  /** The calls above the baseline in 1 burst. */
  calls: number;
  /** The start of the latest burst, in wall-clock milliseconds. */
  at: number;
}

export type BurstFinding =
  | (BurstFindingFields & { kind: "herd"; peakPerSecond: number; usualPerSecond: number })
  /** `offsetMs` is the bursts' phase relative to `startedAt`, from `-periodMs / 2` to `periodMs / 2`. */
  | (BurstFindingFields & { kind: "timer-storm"; periodMs: number; offsetMs: number; startedAt: number });

/** Short intervals match by chance more often, so a short period requires more bursts. */
const getMinBurstCount = (periodSeconds: number) => (periodSeconds < 120 ? 5 : periodSeconds < 600 ? 4 : 3);
/** Allows for rounding to whole seconds, and for the drift of the callers' timers. */
const getToleranceSeconds = (periodSeconds: number) => Math.min(30, 2 + periodSeconds / 100);
/** `series` is newest first. */
const getPeriodSeconds = (series: readonly Burst[]) =>
  (series[0]!.startSecond - series.at(-1)!.startSecond) / (series.length - 1);
const getCallNoun = (isTimer: boolean) => (isTimer ? "timer invocations" : "calls");

/** Extends `[latest, previous]` with the older bursts that fit its period. `bursts` and the result are newest first. */
function extendSeries(bursts: readonly Burst[], latest: Burst, previous: Burst): Burst[] {
  const series = [latest, previous];
  for (const burst of bursts.slice(bursts.indexOf(previous) + 1)) {
    const periodSeconds = getPeriodSeconds(series);
    const intervalSeconds = series.at(-1)!.startSecond - burst.startSecond;
    if (Math.abs(intervalSeconds - periodSeconds) <= getToleranceSeconds(periodSeconds)) series.push(burst);
  }
  return series;
}

/** Returns the longest ongoing series of evenly spaced bursts of similar size, newest first. */
function findPeriodicSeries(loggedBursts: readonly Burst[], nowSeconds: number): Burst[] | undefined {
  const bursts = loggedBursts.filter((burst) => burst.excessCallCount >= STORM.minCallCount).reverse();
  const candidates = bursts.flatMap((latest, latestIndex) => {
    const getSizeRatio = ({ excessCallCount }: Burst) =>
      Math.max(excessCallCount / latest.excessCallCount, latest.excessCallCount / excessCallCount);
    const similarBursts = bursts
      .slice(latestIndex)
      .filter((burst) => getSizeRatio(burst) <= STORM.maxSizeRatio);
    return similarBursts.slice(1).flatMap((previous) => {
      const series = extendSeries(similarBursts, latest, previous);
      const periodSeconds = getPeriodSeconds(series);
      const maxAgeSeconds = periodSeconds + getToleranceSeconds(periodSeconds) + MAX_DETECTION_DELAY_SECONDS;
      const spannedBurstCount = similarBursts.indexOf(series.at(-1)!) + 1 + latestIndex;
      const isStorm =
        nowSeconds - latest.startSecond <= maxAgeSeconds &&
        series.length >= STORM.minPeriodicShare * spannedBurstCount &&
        series.length >= getMinBurstCount(periodSeconds);
      return isStorm ? [series] : [];
    });
  });
  return candidates.sort((a, b) => b.length - a.length)[0];
}

function createTimerStormFinding(
  { type, method, isTimer }: MethodBursts,
  series: readonly Burst[],
  startedAt: number,
): BurstFinding {
  const { startSecond, excessCallCount } = series[0]!;
  const periodSeconds = getPeriodSeconds(series);
  // The phase comes from the burst nearest to `startedAt`, because the error in the period accumulates.
  const [secondsSinceStart = 0] = series
    .map((burst) => burst.startSecond - Math.floor(startedAt / 1000))
    .sort((a, b) => Math.abs(a) - Math.abs(b));
  const offsetSeconds = Math.round(
    secondsSinceStart - periodSeconds * Math.round(secondsSinceStart / periodSeconds),
  );
  const offsetText = `${formatSeconds(Math.abs(offsetSeconds))} ${offsetSeconds < 0 ? "before" : "after"}`;
  return {
    kind: "timer-storm",
    type,
    method,
    calls: excessCallCount,
    at: 1000 * startSecond,
    periodMs: 1000 * Math.round(periodSeconds),
    offsetMs: 1000 * offsetSeconds,
    startedAt,
    cause:
      `${method} on ${type} receives a burst of about ${formatInteger(excessCallCount)} ${getCallNoun(isTimer)} ` +
      `every ${formatSeconds(periodSeconds)}, ${offsetText} each multiple of that period since the last node start`,
    remedy: isTimer
      ? "Omit `jitterMs` or increase it, so that the timers have different phases. A timer set with `at` or `afterMs` has no jitter unless it specifies `jitterMs`."
      : "The callers' timers are synchronized. Give each a random phase, or do the work once in an entity's timer or with `defineCache`.",
  };
}

function createHerdFinding(
  { type, method, isTimer }: MethodBursts,
  burst: Burst,
  nowSeconds: number,
): BurstFinding {
  const { startSecond, excessCallCount, peakPerSecond, baselinePerSecond } = burst;
  const durationText = burst.hasEnded ? `, for ${formatSeconds(burst.durationSeconds)}` : "";
  return {
    kind: "herd",
    type,
    method,
    calls: excessCallCount,
    at: 1000 * startSecond,
    peakPerSecond,
    usualPerSecond: baselinePerSecond,
    cause:
      `${method} on ${type} rose from ${formatInteger(baselinePerSecond)} to ${formatInteger(peakPerSecond)} ` +
      `${getCallNoun(isTimer)} per second ${formatSeconds(nowSeconds - startSecond)} ago${durationText}`,
    remedy: isTimer
      ? "Many timers fired at the same time. Set `jitterMs` on them."
      : "The callers react to the same event. Coalesce their calls with `cache` or `defineCache`, add jitter, or set a rate limit with `shardling limits`.",
  };
}

/** `startedAt` is the wall-clock time of the most recent node start. Returns the largest findings first. */
export function diagnoseBursts(
  log: readonly MethodBursts[],
  wallNow: number,
  startedAt: number,
): BurstFinding[] {
  const nowSeconds = wallNow / 1000;
  const findings = log.flatMap((entry) => {
    const series = findPeriodicSeries(entry.bursts, nowSeconds);
    const minCallCount = Math.max(
      HERD.minCallCount,
      STORM.maxSizeRatio * (series?.[0]!.excessCallCount ?? 0),
    );
    const herdBurst = entry.bursts.findLast(
      (burst) =>
        burst.excessCallCount >= minCallCount &&
        burst.peakPerSecond >= HERD.minPeakPerSecond &&
        nowSeconds - burst.startSecond <= HERD.maxAgeSeconds &&
        // A sustained rise from 0 is the start of traffic, not a herd.
        (burst.hasEnded || burst.baselinePerSecond > 0),
    );
    return [
      ...(series ? [createTimerStormFinding(entry, series, startedAt)] : []),
      ...(herdBurst ? [createHerdFinding(entry, herdBurst, nowSeconds)] : []),
    ];
  });
  return findings.sort((a, b) => b.calls - a.calls);
}
