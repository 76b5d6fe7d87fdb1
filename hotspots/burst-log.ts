/** Sums the nodes' arrivals per second, detects bursts in the sums, and keeps a bounded log of them per method. */
import { ARRIVAL_RETENTION_SECONDS, type Arrivals, type MethodName } from "./arrival-counter.ts";
import { type Burst, BurstDetector } from "./burst-detector.ts";

/** Every node has reported a second's count within this time. */
const REPORT_LAG_SECONDS = 3;
const MAX_TRACKED_METHODS = 1024;
const LOG_LIMITS = { methodCount: 64, burstsPerMethod: 12, ageSeconds: 4 * 86_400 };

export interface MethodBursts extends MethodName {
  /** Oldest first. */
  bursts: Burst[];
}

const getMethodKey = ({ type, method, isTimer }: MethodName) => `${type} ${method} ${isTimer}`;

/** Returns `log` with `detected` appended, truncated to `LOG_LIMITS`. */
export function appendBursts(
  log: readonly MethodBursts[],
  detected: readonly MethodBursts[],
  nowSecond: number,
): MethodBursts[] {
  const entriesByMethod = new Map<string, MethodBursts>();
  for (const entry of [...log, ...detected]) {
    const key = getMethodKey(entry);
    const logged = entriesByMethod.get(key)?.bursts ?? [];
    // 2 coordinators may have detected the same burst.
    const lastLoggedSecond = logged.at(-1)?.startSecond ?? -Infinity;
    const added = entry.bursts.filter(
      ({ startSecond }) => nowSecond - startSecond < LOG_LIMITS.ageSeconds && startSecond > lastLoggedSecond,
    );
    if (added.length > 0)
      entriesByMethod.set(key, {
        ...entry,
        bursts: [...logged, ...added].slice(-LOG_LIMITS.burstsPerMethod),
      });
  }
  return [...entriesByMethod.values()]
    .sort((a, b) => b.bursts.at(-1)!.startSecond - a.bursts.at(-1)!.startSecond)
    .slice(0, LOG_LIMITS.methodCount);
}

export class ClusterBurstDetector {
  private readonly trackedMethods = new Map<string, { name: MethodName; detector: BurstDetector }>();
  /** Retained between calls, because a node that becomes idle deletes its report. */
  private readonly arrivalsByNode = new Map<
    string,
    { arrivals: readonly Arrivals[]; readAtSecond: number }
  >();
  private firstSecond = -Infinity;
  private nextSecond = -Infinity;

  /** Call every few seconds, with each node's report at `nowSecond` (wall-clock time). Returns the new bursts. */
  detectBursts(
    nowSecond: number,
    reports: Iterable<[node: string, arrivals: readonly Arrivals[]]>,
  ): MethodBursts[] {
    for (const [node, arrivals] of reports)
      this.arrivalsByNode.set(node, { arrivals, readAtSecond: nowSecond });
    for (const [node, { readAtSecond }] of this.arrivalsByNode)
      if (Math.abs(nowSecond - readAtSecond) > ARRIVAL_RETENTION_SECONDS) this.arrivalsByNode.delete(node);
    if (Math.abs(nowSecond - this.nextSecond) >= ARRIVAL_RETENTION_SECONDS) {
      this.trackedMethods.clear();
      this.firstSecond = this.nextSecond = nowSecond - REPORT_LAG_SECONDS;
    }

    const detected: MethodBursts[] = [];
    while (this.nextSecond <= nowSecond - REPORT_LAG_SECONDS)
      detected.push(...this.processSecond(this.nextSecond++));
    return detected;
  }

  private processSecond(second: number): MethodBursts[] {
    const totals = this.sumArrivals(second);
    for (const [key, { name, callCount }] of totals) {
      if (this.trackedMethods.has(key) || this.trackedMethods.size >= MAX_TRACKED_METHODS) continue;
      // Traffic that predates the first processed second is the baseline, not a burst.
      const detector = new BurstDetector(second === this.firstSecond ? callCount : 0);
      this.trackedMethods.set(key, { name, detector });
    }
    const detected: MethodBursts[] = [];
    for (const [key, { name, detector }] of this.trackedMethods) {
      const burst = detector.addCount(second, totals.get(key)?.callCount ?? 0);
      if (burst) detected.push({ ...name, bursts: [burst] });
      if (detector.isIdle) this.trackedMethods.delete(key);
    }
    return detected;
  }

  private sumArrivals(second: number): Map<string, { name: MethodName; callCount: number }> {
    const totals = new Map<string, { name: MethodName; callCount: number }>();
    for (const { counts, ...name } of this.arrivalsByNode.values().flatMap(({ arrivals }) => arrivals)) {
      for (const [countSecond, callCount] of counts)
        if (countSecond === second)
          totals.getOrInsert(getMethodKey(name), { name, callCount: 0 }).callCount += callCount;
    }
    return totals;
  }
}
