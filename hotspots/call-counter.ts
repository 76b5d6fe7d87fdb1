/** Counts a node's calls and work by shard, shard key and entity, in bounded memory. */
import { hashFnv1a } from "../core/fnv1a.ts";
import { type CallSample, CallStats } from "./call-stats.ts";
import { HeavyHitters } from "./heavy-hitters.ts";
import { type EntityName, IntervalStats, RETAINED_COUNT } from "./interval-stats.ts";
import { SLOW_RUN_MS } from "./load-report.ts";
import { WorkBreakdown } from "./work.ts";

const RING_SIZE = 2 ** 32;
const PREFIX_BITS = 10;
/** Each has a breakdown, which makes it more expensive to retain than the others. */
const RETAINED_COSTLY_ENTITY_COUNT = 48;
/** About 4 samples of a busy node. With a lower threshold, most cold entities with 1 sample would pass the filter. */
const MIN_WORK_SHARE = 1 / 512;

/** Compared by object identity, so that no string key is built per call. */
export interface CountedEntity {
  readonly keyHash: number;
  readonly id: unknown;
  readonly idText: string;
}

interface KeyDetail<Entity> {
  lastEntity: Entity | undefined;
  entityCount: number;
}

type DescribeEntity<Entity> = (entity: Entity) => EntityName & { shardKey: string };

const hashEntity = ({ id, idText, keyHash }: CountedEntity) =>
  typeof id === "string" ? keyHash | 0 : hashFnv1a(idText, keyHash | 0);

export class CallCounter<Entity extends CountedEntity> {
  private readonly describeEntity: DescribeEntity<Entity>;
  private interval = new IntervalStats();
  private readonly busiestEntities = new HeavyHitters<Entity, CallStats>(() => new CallStats());
  /** Weighted by handler time, so that entities with many calls cannot displace a slow one. */
  private readonly slowestEntities = new HeavyHitters<Entity, CallStats>(() => new CallStats());
  /** Weighted by lock wait time. Created at the first wait, because most nodes run no transaction. */
  private contendedEntities: HeavyHitters<string, { entity?: Entity }> | undefined;
  private readonly busiestKeys = new HeavyHitters<number, KeyDetail<Entity>>(() => ({
    lastEntity: undefined,
    entityCount: 0,
  }));
  /** These 2 are weighted by work. */
  private readonly costliestEntities = new HeavyHitters<Entity, { work: WorkBreakdown; stats?: CallStats }>(
    () => ({ work: new WorkBreakdown() }),
    MIN_WORK_SHARE,
  );
  private readonly costliestKeys = new HeavyHitters<number, true>(() => true, MIN_WORK_SHARE);
  /** Each shard's start, followed by `RING_SIZE`. */
  private shardBounds = Float64Array.of(0, RING_SIZE);
  /** Maps the top `PREFIX_BITS` of a key hash to the index of the first shard that may contain it. */
  private readonly firstShardByPrefix = new Uint16Array(2 ** PREFIX_BITS);
  private statsByShard: (CallStats | undefined)[] = [undefined];
  /** By shard: the calls that are not in `statsByShard` yet. Most calls of a busy node touch only this dense array. */
  private untimedCallCounts = new Uint32Array(1);

  constructor(describeEntity: DescribeEntity<Entity>) {
    this.describeEntity = describeEntity;
  }

  /** `starts` must be sorted, and begin with 0. */
  setShardStarts(starts: readonly number[]): void {
    this.flushShardStats();
    this.shardBounds = Float64Array.from([...starts, RING_SIZE]);
    this.statsByShard = starts.map(() => undefined);
    this.untimedCallCounts = new Uint32Array(starts.length);
    for (let prefix = 0, index = 0; prefix < this.firstShardByPrefix.length; prefix++) {
      while (this.shardBounds[index + 1]! <= prefix * 2 ** (32 - PREFIX_BITS)) index++;
      this.firstShardByPrefix[prefix] = index;
    }
  }

  /** Hot path: runs for every call. */
  recordCall(entity: Entity, sample: CallSample): void {
    const { keyHash } = entity;
    if (sample.weight === 0 && !sample.isShed) this.untimedCallCounts[this.findShardIndex(keyHash)]!++;
    else this.getShardStats(this.findShardIndex(keyHash)).recordCall(sample);

    // A string id is its own shard key. Thousands of composite ids may share one, so their key is counted separately.
    const isCompositeId = typeof entity.id !== "string";
    const entityHash = hashEntity(entity);
    const previousBucketCount = this.busiestEntities.usedBucketCount;
    this.busiestEntities.add(entity, entityHash, 1)?.recordCall(sample);
    if (sample.runMs >= SLOW_RUN_MS)
      this.slowestEntities.add(entity, entityHash, sample.runMs)?.recordCall(sample);
    // A costly entity may have too few calls for the other sketches. The number of such lookups is limited by sampling.
    const costDetail = sample.weight > 0 && this.costliestEntities.getDetail(entity);
    if (costDetail) (costDetail.stats ??= new CallStats()).recordCall(sample);
    const keyDetail = isCompositeId && this.busiestKeys.add(keyHash | 0, keyHash | 0, 1);
    if (!keyDetail) return;
    keyDetail.lastEntity = entity;
    keyDetail.entityCount += this.busiestEntities.usedBucketCount - previousBucketCount;
  }

  /** The shard is charged `workMs`, and the entity and its key `entityMs` of that. Both must be positive. */
  recordWork(entity: Entity, method: string, workMs: number, entityMs: number): void {
    const { keyHash } = entity;
    this.getShardStats(this.findShardIndex(keyHash)).recordWork(workMs);
    this.costliestEntities.add(entity, hashEntity(entity), entityMs)?.work.add(method, entityMs);
    this.costliestKeys.add(keyHash | 0, keyHash | 0, entityMs);
  }

  /** `entityKey` identifies the entity, because one that is on another node has no lasting object. */
  recordLockWait(entity: Entity, entityKey: string, waitMs: number): void {
    if (waitMs <= 0) return;
    this.contendedEntities ??= new HeavyHitters(() => ({}));
    const detail = this.contendedEntities.add(entityKey, hashEntity(entity), waitMs);
    if (detail) detail.entity = entity;
  }

  /** Returns the current interval's statistics, and starts the next interval. */
  takeIntervalStats(): IntervalStats {
    this.flushShardStats();
    const { interval } = this;
    this.interval = new IntervalStats();
    interval.activeEntityCount = this.busiestEntities.usedBucketCount;
    const busiest = this.busiestEntities.takeHeaviest(RETAINED_COUNT);
    const slowest = this.slowestEntities.takeHeaviest(RETAINED_COUNT);
    const costliest = this.costliestEntities.takeHeaviest(RETAINED_COSTLY_ENTITY_COUNT);
    const keys = this.busiestKeys.takeHeaviest(RETAINED_COUNT);
    interval.maxUndercount = busiest.maxError + keys.maxError;

    const statsByEntity = new Map(busiest.heaviest.map(({ key, detail }) => [key, detail]));
    // Several sketches may have counted the same calls, so the larger count replaces the smaller.
    const keepLargerCount = (entity: Entity, stats: CallStats | undefined) => {
      if (stats && stats.callCount > (statsByEntity.get(entity)?.callCount ?? 0))
        statsByEntity.set(entity, stats);
    };
    for (const { key, detail } of slowest.heaviest) keepLargerCount(key, detail);
    for (const { key, detail } of costliest.heaviest) {
      keepLargerCount(key, detail.stats);
      (interval.getOrInsertEntity(this.describeEntity(key)).work ??= new WorkBreakdown()).merge(detail.work);
    }
    for (const { key, weight } of this.costliestKeys.takeHeaviest(RETAINED_COUNT).heaviest)
      interval.addKeyWork(key >>> 0, weight);
    for (const [entity, stats] of statsByEntity) {
      const name = this.describeEntity(entity);
      const { keyHash, shardKey } = name;
      interval.getOrInsertEntity(name).stats.merge(stats);
      if (typeof entity.id === "string")
        interval.addKey({ keyHash, shardKey, callCount: stats.callCount, entityCount: 1 });
    }
    for (const { detail, weight } of this.contendedEntities?.takeHeaviest(RETAINED_COUNT).heaviest ?? [])
      interval.getOrInsertEntity(this.describeEntity(detail.entity!)).lockWaitMs += weight;
    for (const { weight, detail } of keys.heaviest) {
      const { keyHash, shardKey } = this.describeEntity(detail.lastEntity!);
      interval.addKey({ keyHash, shardKey, callCount: weight, entityCount: Math.max(1, detail.entityCount) });
    }
    return interval;
  }

  private findShardIndex(keyHash: number): number {
    let shardIndex = this.firstShardByPrefix[keyHash >>> (32 - PREFIX_BITS)]!;
    while (this.shardBounds[shardIndex + 1]! <= keyHash) shardIndex++;
    return shardIndex;
  }

  private getShardStats(shardIndex: number): CallStats {
    return (this.statsByShard[shardIndex] ??= new CallStats());
  }

  private flushShardStats(): void {
    this.untimedCallCounts.forEach((callCount, index) => {
      if (callCount > 0) this.getShardStats(index).callCount += callCount;
    });
    this.untimedCallCounts.fill(0);
    this.statsByShard.forEach((stats, index) => {
      if (!stats) return;
      this.interval.addRange(this.shardBounds[index]!, this.shardBounds[index + 1]!, stats);
      this.interval.total.merge(stats);
    });
    this.statsByShard.fill(undefined);
  }
}
