/** A process's call statistics for one interval. Consecutive intervals merge into a window, which becomes a report. */
import { sumBy } from "../core/collections/sum.ts";
import type { EntityId } from "../core/ids.ts";
import type { Arrivals } from "./arrival-counter.ts";
import { CallStats } from "./call-stats.ts";
import { roundMetric } from "./format.ts";
import type { EntityReport, KeyWork, LoadMetrics, LoadReport, RangeLoad, WorkReport } from "./load-report.ts";
import { COST_CATEGORIES, WORK_MS_PER_STORED_BYTE, WorkBreakdown } from "./work.ts";

/** An interval retains this many each of the busiest, costliest, slowest and most contended entities, and of the busiest and costliest keys. */
export const RETAINED_COUNT = 128;
const REPORTED_COUNTS = { busiestEntities: 32, slowestEntities: 16, keys: 32, shards: 16, methods: 8 };

export interface EntityName {
  type: string;
  id: EntityId;
  keyHash: number;
}

/** A mailbox that makes no progress, as of the end of the interval. Its pending calls are not yet in any `CallStats`. */
export interface StalledQueue {
  pendingCallCount: number;
  waitedMs: number;
  runningMs: number;
}

interface EntityStats extends EntityName {
  stats: CallStats;
  /** The sum of all waits for its lock. */
  lockWaitMs: number;
  work?: WorkBreakdown | undefined;
  stall?: StalledQueue | undefined;
}

interface KeyStats {
  keyHash: number;
  shardKey: string;
  callCount: number;
  entityCount: number;
}

interface RangeStats {
  start: number;
  end: number;
  stats: CallStats;
}

const getEntityKey = ({ type, id }: EntityName) => JSON.stringify([type, id]);
const getCallCount = ({ stats }: { stats: CallStats }) => stats.callCount;
const getWorkMs = ({ stats }: RangeStats) => stats.workMs;

function selectLargest<Item>(items: Iterable<Item>, count: number, getSize: (item: Item) => number): Item[] {
  const entries = Array.from(items, (item) => ({ item, size: getSize(item) }));
  return entries
    .sort((a, b) => b.size - a.size)
    .slice(0, count)
    .map(({ item }) => item);
}

function includeStalls(metrics: LoadMetrics, stalls: readonly StalledQueue[]): LoadMetrics {
  const pendingCallCount = sumBy(stalls, (stall) => stall.pendingCallCount);
  return {
    ...metrics,
    waitP99Ms: roundMetric(Math.max(metrics.waitP99Ms, ...stalls.map((stall) => stall.waitedMs))),
    mailbox: Math.max(metrics.mailbox, pendingCallCount),
  };
}

export class IntervalStats {
  /** The interval's duration. */
  durationMs = 0;
  /** The time for which the event loop was active. */
  busyMs = 0;
  /** The most by which an entity's or key's call count is too low. */
  maxUndercount = 0;
  activeEntityCount = 0;
  /** As of the end of the interval. They include seconds from before its start. */
  arrivals: Arrivals[] = [];
  readonly total = new CallStats();
  private minCallsPerMs = Infinity;
  private minWorkFraction = Infinity;
  private readonly entities = new Map<string, EntityStats>();
  private keys = new Map<number, KeyStats>();
  private workMsByKeyHash = new Map<number, number>();
  private readonly ranges = new Map<string, RangeStats>();

  /** `intervals` are oldest first. */
  static merge(intervals: readonly IntervalStats[]): IntervalStats {
    const merged = new IntervalStats();
    for (const interval of intervals) {
      merged.durationMs += interval.durationMs;
      merged.arrivals = interval.arrivals;
      merged.busyMs += interval.busyMs;
      merged.maxUndercount += interval.maxUndercount;
      merged.activeEntityCount = Math.max(merged.activeEntityCount, interval.activeEntityCount);
      merged.minCallsPerMs = Math.min(
        merged.minCallsPerMs,
        interval.minCallsPerMs,
        interval.total.callCount / interval.durationMs,
      );
      merged.minWorkFraction = Math.min(
        merged.minWorkFraction,
        interval.minWorkFraction,
        interval.total.workMs / interval.durationMs,
      );
      merged.total.merge(interval.total);
      for (const [key, { start, end, stats }] of interval.ranges) merged.addRange(start, end, stats, key);
      for (const key of interval.keys.values()) merged.addKey(key);
      for (const [keyHash, workMs] of interval.workMsByKeyHash) merged.addKeyWork(keyHash, workMs);
      for (const [key, entity] of interval.entities) {
        const mergedEntity = merged.getOrInsertEntity(entity, key);
        mergedEntity.stats.merge(entity.stats);
        mergedEntity.lockWaitMs += entity.lockWaitMs;
        if (entity.work) (mergedEntity.work ??= new WorkBreakdown()).merge(entity.work);
        if (interval === intervals.at(-1)) mergedEntity.stall = entity.stall;
      }
    }
    return merged;
  }

  get isEmpty(): boolean {
    return this.total.callCount === 0 && this.total.totalLatencyMs === 0 && this.entities.size === 0;
  }

  addRange(start: number, end: number, stats: CallStats, key = `${start}-${end}`): void {
    this.ranges.getOrInsertComputed(key, () => ({ start, end, stats: new CallStats() })).stats.merge(stats);
  }

  addKey({ keyHash, shardKey, callCount, entityCount }: KeyStats): void {
    const existing = this.keys.get(keyHash);
    this.keys.set(keyHash, {
      keyHash,
      shardKey,
      callCount: callCount + (existing?.callCount ?? 0),
      entityCount: Math.max(entityCount, existing?.entityCount ?? 0),
    });
  }

  addKeyWork(keyHash: number, workMs: number): void {
    this.workMsByKeyHash.set(keyHash, (this.workMsByKeyHash.get(keyHash) ?? 0) + workMs);
  }

  getOrInsertEntity(name: EntityName, key = getEntityKey(name)): EntityStats {
    const { type, id, keyHash } = name;
    return this.entities.getOrInsertComputed(key, () => ({
      type,
      id,
      keyHash,
      stats: new CallStats(),
      lockWaitMs: 0,
    }));
  }

  createReport(): LoadReport {
    const stalledEntities = [...this.entities.values()].filter((entity) => entity.stall);
    const computeRangeMetrics = (stats: CallStats, start = 0, end = Infinity) => {
      const inRange = stalledEntities.filter(({ keyHash }) => keyHash >= start && keyHash < end);
      return includeStalls(
        stats.computeMetrics(this.durationMs),
        inRange.map((entity) => entity.stall!),
      );
    };
    const entities = this.selectEntities(REPORTED_COUNTS.busiestEntities, REPORTED_COUNTS.slowestEntities);
    const keys = selectLargest(this.keys.values(), REPORTED_COUNTS.keys, (key) => key.callCount);
    const shards = new Set(
      [getCallCount, getWorkMs].flatMap((getSize) =>
        selectLargest(this.ranges.values(), REPORTED_COUNTS.shards, getSize),
      ),
    );
    return {
      ...computeRangeMetrics(this.total),
      busy: roundMetric(Math.min(1, this.busyMs / this.durationMs)),
      seconds: roundMetric(this.durationMs / 1000),
      sustainedPerSecond: roundMetric(1000 * this.minCallsPerMs),
      errorPerSecond: this.toRate(this.maxUndercount),
      activeEntities: this.activeEntityCount,
      entities: entities.map((entity) => this.computeEntityMetrics(entity)),
      keys: keys.map(({ keyHash, shardKey, entityCount, callCount }) => ({
        point: keyHash,
        shardKey,
        entities: entityCount,
        callsPerSecond: this.toRate(callCount),
      })),
      shards: Array.from(shards, ({ start, end, stats }) => ({
        start,
        end,
        ...computeRangeMetrics(stats, start, end),
      })),
      arrivals: this.arrivals,
      rangeLoads: Array.from(this.ranges.values(), ({ start, end, stats }): RangeLoad => [
        start,
        end,
        this.toRate(stats.callCount),
      ]),
      work: this.createWorkReport(keys),
    };
  }

  /** Bounds the size of a merged interval that is to be retained. */
  truncateEntries(): this {
    const entities = this.selectEntities(RETAINED_COUNT, RETAINED_COUNT);
    const keys = selectLargest(this.keys.values(), RETAINED_COUNT, (key) => key.callCount);
    this.maxUndercount += Math.max(
      this.entities.size > entities.length ? entities[RETAINED_COUNT - 1]!.stats.callCount : 0,
      this.keys.size > keys.length ? keys[RETAINED_COUNT - 1]!.callCount : 0,
    );
    const retained = new Set(entities);
    for (const [key, entity] of this.entities) if (!retained.has(entity)) this.entities.delete(key);
    this.keys = new Map(keys.map((key) => [key.keyHash, key]));
    this.workMsByKeyHash = this.selectCostliestKeys(RETAINED_COUNT);
    return this;
  }

  private toRate(amount: number): number {
    return roundMetric((1000 * amount) / this.durationMs);
  }

  private createWorkReport(busiestKeys: readonly KeyStats[]): WorkReport {
    const keyHashes = new Set([
      ...busiestKeys.map((key) => key.keyHash),
      ...this.selectCostliestKeys(REPORTED_COUNTS.keys).keys(),
    ]);
    return {
      msPerSecond: this.toRate(this.total.workMs),
      sustainedMsPerSecond: roundMetric(1000 * this.minWorkFraction),
      ranges: Array.from(this.ranges.values(), ({ stats }) => [
        this.toRate(stats.workMs),
        this.toRate(stats.squaredWorkMs),
      ]),
      keys: Array.from(keyHashes, (keyHash): KeyWork => [
        keyHash,
        this.toRate(this.keys.get(keyHash)?.callCount ?? 0),
        this.toRate(this.workMsByKeyHash.get(keyHash) ?? 0),
      ]),
    };
  }

  private selectCostliestKeys(count: number): Map<number, number> {
    return new Map(selectLargest(this.workMsByKeyHash, count, ([, workMs]) => workMs));
  }

  /** Returns the entities with the most calls, in that order, followed by those with the most work, handler time or lock wait time. */
  private selectEntities(busiestCount: number, slowestCount: number): EntityStats[] {
    const getHandlerMs = ({ stats, stall }: EntityStats) =>
      stats.totalRunMs + (stall ? stall.runningMs + stall.waitedMs : 0);
    const busiest = selectLargest(this.entities.values(), busiestCount, getCallCount);
    const costliest = selectLargest(
      this.entities.values().filter((entity) => entity.work),
      busiestCount,
      (entity) => entity.work!.totalMs,
    );
    const slowest = selectLargest(this.entities.values(), slowestCount, getHandlerMs);
    const contended = selectLargest(
      this.entities.values().filter((entity) => entity.lockWaitMs > 0),
      slowestCount,
      (entity) => entity.lockWaitMs,
    );
    return [...new Set([...busiest, ...costliest, ...slowest, ...contended])];
  }

  private computeEntityMetrics({
    type,
    id,
    keyHash,
    stats,
    lockWaitMs,
    work,
    stall,
  }: EntityStats): EntityReport {
    const { pendingCallCount = 0, waitedMs = 0, runningMs = 0 } = stall ?? {};
    const stalledCallCount = waitedMs > 0 ? Math.max(1, pendingCallCount - 1) : 0;
    return {
      type,
      id,
      point: keyHash,
      ...includeStalls(stats.computeMetrics(this.durationMs), stall ? [stall] : []),
      busy: roundMetric(Math.min(1, (stats.totalRunMs + runningMs) / this.durationMs)),
      reads: stats.getMeanPerCall(stats.queryCount),
      overlap: Math.min(1, stats.getMeanPerCall(stats.overlapCount)),
      runMs: Math.max(stats.getMeanPerCall(stats.totalRunMs), roundMetric(runningMs)),
      queued: Math.max(roundMetric(stats.totalWaitMs / this.durationMs), stalledCallCount),
      ...(lockWaitMs > 0 && { lockQueue: roundMetric(lockWaitMs / this.durationMs) }),
      ...(work && { work: this.createEntityWork(work) }),
    };
  }

  private createEntityWork(work: WorkBreakdown): EntityReport["work"] {
    const storeMs = work.msByMethod.get(COST_CATEGORIES.store) ?? 0;
    return {
      storedBytesPerSecond: this.toRate(storeMs / WORK_MS_PER_STORED_BYTE),
      methods: work
        .listLargest(REPORTED_COUNTS.methods)
        .map(([method, workMs]) => [method, this.toRate(workMs)]),
    };
  }
}
