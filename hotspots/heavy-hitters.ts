/**
 * A top-k sketch behind a counting filter, so that a cold key costs 1 array update and no map lookup or allocation.
 *
 * The filter sums weight per hash bucket. A key reaches the sketch only while its bucket exceeds `minShare` of the total
 * weight of this interval or of the previous one, whichever is larger. Without the previous total, thousands of cold
 * keys would pass at the start of each interval. The filter omits at most that threshold from any key's weight, in
 * addition to the sketch's own error.
 */
import { type HeavyKey, TopK } from "./top-k.ts";

const BUCKET_BITS = 13;
const DEFAULT_MIN_SHARE = 1 / 2048;
const SKETCH_SIZE = 1024;
/** Every key passes until this many buckets are in use, so that uniform traffic still reports some keys. */
const UNFILTERED_BUCKET_COUNT = 128;

export class HeavyHitters<Key, Detail> {
  /** A lower bound on the number of distinct keys. */
  usedBucketCount = 0;
  private totalWeight = 0;
  private previousTotalWeight = 0;
  private readonly bucketWeights = new Float32Array(2 ** BUCKET_BITS);
  /** By bucket: the entry of the last key that passed. */
  private readonly lastEntries = Array.from<HeavyKey<Key, Detail> | undefined>({ length: 2 ** BUCKET_BITS });
  private sketch = new TopK<Key, Detail>(SKETCH_SIZE);
  private readonly createDetail: () => Detail;
  private readonly minShare: number;

  constructor(createDetail: () => Detail, minShare = DEFAULT_MIN_SHARE) {
    this.minShare = minShare;
    this.createDetail = createDetail;
  }

  /** `weight` must be positive. Returns the key's detail if the key passes the filter. */
  add(key: Key, hash: number, weight: number): Detail | undefined {
    // Rehashed, because the key hashes in one shard have the same high bits.
    const bucket = Math.imul(hash, 0x9e3779b1) >>> (32 - BUCKET_BITS);
    const previousWeight = this.bucketWeights[bucket]!;
    if (previousWeight === 0) this.usedBucketCount++;
    this.bucketWeights[bucket] = previousWeight + weight;
    this.totalWeight += weight;
    if (previousWeight + weight <= this.threshold && this.usedBucketCount > UNFILTERED_BUCKET_COUNT)
      return undefined;
    const entry = (this.lastEntries[bucket] = this.sketch.add(key, weight, this.lastEntries[bucket])!);
    return (entry.detail ??= this.createDetail());
  }

  /** Undefined unless the key is in the sketch. */
  getDetail(key: Key): Detail | undefined {
    return this.sketch.getDetail(key);
  }

  /** Ends the interval. `maxError` bounds the undercount of every key, including those not in `heaviest`. */
  takeHeaviest(count: number): { heaviest: Required<HeavyKey<Key, Detail>>[]; maxError: number } {
    if (this.totalWeight === 0) {
      this.previousTotalWeight = 0;
      return { heaviest: [], maxError: 0 };
    }
    const heaviest = this.sketch.getHeaviest(count + 1) as Required<HeavyKey<Key, Detail>>[];
    const [firstOmitted] = heaviest.splice(count);
    const maxError = Math.floor(this.threshold) + this.sketch.maxError + (firstOmitted?.weight ?? 0);
    this.bucketWeights.fill(0);
    this.lastEntries.fill(undefined);
    this.sketch = new TopK(SKETCH_SIZE);
    this.previousTotalWeight = this.totalWeight;
    this.totalWeight = this.usedBucketCount = 0;
    return { heaviest, maxError };
  }

  private get threshold(): number {
    return Math.max(this.totalWeight, this.previousTotalWeight) * this.minShare;
  }
}
