/** Counts a node's arriving calls by method and by second, as the input of burst detection. */
import { sumBy } from "../core/collections/sum.ts";

/** Each second's count is reported for this long, so a reader that polls every few seconds misses none. */
export const ARRIVAL_RETENTION_SECONDS = 8;
const MAX_REPORTED_METHODS = 128;

export interface MethodName {
  type: string;
  method: string;
  /** Whether the calls come from the entities' own timers. */
  isTimer: boolean;
}

/** `second` is wall-clock time, in whole seconds since the epoch. */
type SecondCount = [second: number, callCount: number];

export interface Arrivals extends MethodName {
  counts: SecondCount[];
}

interface ArrivalSeries extends Arrivals {
  latestCount: SecondCount;
}

const getTotalCount = ({ counts }: Arrivals) => sumBy(counts, ([, callCount]) => callCount);

export class ArrivalCounter {
  /** Keyed by method definition, so the node's module bounds the size of both maps. */
  private readonly callSeries = new Map<object, ArrivalSeries>();
  private readonly timerSeries = new Map<object, ArrivalSeries>();
  /** The calls of a frame have the same time, and often the same method. */
  private readonly lastArrival = {
    wallMs: Number.NaN,
    method: {},
    isTimer: false,
    count: [0, 0] as SecondCount,
  };

  /** Hot path: runs for every call. It rarely reads `entity`, which is often not in the CPU's cache. */
  recordArrival(
    entity: { readonly definition: { name: string } },
    method: { readonly name: string },
    isTimer: boolean,
    wallMs: number,
  ): void {
    const { lastArrival } = this;
    if (wallMs === lastArrival.wallMs && method === lastArrival.method && isTimer === lastArrival.isTimer) {
      lastArrival.count[1]++;
      return;
    }
    const seriesByMethod = isTimer ? this.timerSeries : this.callSeries;
    const second = Math.floor(wallMs / 1000);
    let series = seriesByMethod.get(method);
    if (!series) {
      series = {
        type: entity.definition.name,
        method: method.name,
        isTimer,
        counts: [],
        latestCount: [-1, 0],
      };
      seriesByMethod.set(method, series);
    }
    if (second !== series.latestCount[0]) series.counts.push((series.latestCount = [second, 0]));
    series.latestCount[1]++;
    lastArrival.wallMs = wallMs;
    lastArrival.method = method;
    lastArrival.isTimer = isTimer;
    lastArrival.count = series.latestCount;
  }

  /** Discards expired counts, and returns a copy of the remaining counts of the busiest methods. */
  getRecentArrivals(wallMs: number): Arrivals[] {
    const nowSecond = Math.floor(wallMs / 1000);
    const arrivals: Arrivals[] = [];
    for (const seriesByMethod of [this.callSeries, this.timerSeries]) {
      for (const [key, series] of seriesByMethod) {
        const { type, method, isTimer } = series;
        series.counts = series.counts.filter(
          ([second]) => Math.abs(nowSecond - second) < ARRIVAL_RETENTION_SECONDS,
        );
        if (series.counts.length === 0) seriesByMethod.delete(key);
        else arrivals.push({ type, method, isTimer, counts: series.counts.map((count) => [...count]) });
      }
    }
    return arrivals.sort((a, b) => getTotalCount(b) - getTotalCount(a)).slice(0, MAX_REPORTED_METHODS);
  }
}
