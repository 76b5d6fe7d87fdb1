import { LRUCache } from "lru-cache";

/** Above this the least recently used key is evicted. A key that is at its limit is used often, so it stays. */
const MAX_KEYS = 65_536;
const MAX_PUBLISHED_KEYS = 1024;
/** The time constant of the exponential moving average of demand. */
const DEMAND_DECAY_MS = 1500;
/** A key's demand is published only if it is at least this fraction of the limit. */
const MIN_PUBLISHED_FRACTION = 0.02;

/** The rate of attempted calls, by key. */
export type Demand = [key: number, callsPerSecond: number][];

export class TokenBucket {
  tokens = 0;
  /** This server's share of the limit. */
  refillPerSecond = 0;
  refilledAt: number;
  /** Calls attempted in the current round, whether or not they were admitted. */
  callCount = 0;
  /** The moving average of attempted calls per second. */
  demand = 0;

  constructor(refilledAt: number) {
    this.refilledAt = refilledAt;
  }
}

/**
 * The token buckets of 1 limit on 1 server. If the servers' total demand for a key exceeds the limit, each gets a share
 * in proportion to its demand. Otherwise each may use the limit minus the others' demand.
 */
export class TokenBucketTable {
  /** Calls per second for each key, across the cluster. */
  limit: number;
  /** The other servers' total demand, by key. */
  remoteDemand = new Map<number, number>();
  private readonly bucketsByKey = new LRUCache<number, TokenBucket>({ max: MAX_KEYS });
  private roundStartedAt: number;

  constructor(limit: number, now: number) {
    this.limit = limit;
    this.roundStartedAt = now;
  }

  /** Counts an attempted call, and returns the key's refilled bucket. Takes no token. */
  recordCall(key: number, now: number): TokenBucket {
    let bucket = this.bucketsByKey.get(key);
    if (bucket) {
      this.refill(bucket, now);
    } else {
      this.bucketsByKey.set(key, (bucket = new TokenBucket(now)));
      bucket.refillPerSecond = this.computeShare(key, 0);
      bucket.tokens = this.getCapacity(bucket);
    }
    bucket.callCount++;
    return bucket;
  }

  /** Recomputes each key's share, and returns the demand to publish. */
  endRound(now: number): Demand {
    const elapsedMs = Math.max(1, now - this.roundStartedAt);
    const decayFactor = Math.exp(-elapsedMs / DEMAND_DECAY_MS);
    const publishedDemand: Demand = [];
    const idleKeys: number[] = [];
    this.roundStartedAt = now;
    for (const [key, bucket] of this.bucketsByKey.entries()) {
      this.refill(bucket, now);
      bucket.demand = decayFactor * bucket.demand + ((1 - decayFactor) * 1000 * bucket.callCount) / elapsedMs;
      bucket.callCount = 0;
      bucket.refillPerSecond = this.computeShare(key, bucket.demand);
      if (bucket.demand >= MIN_PUBLISHED_FRACTION * this.limit) publishedDemand.push([key, bucket.demand]);
      else if (bucket.tokens >= this.getCapacity(bucket)) idleKeys.push(key);
    }
    for (const key of idleKeys) this.bucketsByKey.delete(key);
    return publishedDemand.sort((a, b) => b[1] - a[1]).slice(0, MAX_PUBLISHED_KEYS);
  }

  private computeShare(key: number, localDemand: number): number {
    const remoteDemand = this.remoteDemand.get(key);
    if (!remoteDemand) return this.limit;
    return Math.max(this.limit - remoteDemand, (this.limit * localDemand) / (localDemand + remoteDemand));
  }

  /** 1 second of tokens. A partial share gets 1 more, or a small share would lose its fractional tokens. */
  private getCapacity({ refillPerSecond }: TokenBucket): number {
    return Math.max(1, Math.min(this.limit, refillPerSecond + 1));
  }

  private refill(bucket: TokenBucket, now: number): void {
    if (now <= bucket.refilledAt) return;
    const newTokens = ((now - bucket.refilledAt) * bucket.refillPerSecond) / 1000;
    bucket.tokens = Math.min(this.getCapacity(bucket), bucket.tokens + newTokens);
    bucket.refilledAt = now;
  }
}
