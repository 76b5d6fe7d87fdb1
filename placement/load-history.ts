/**
 * Averages the load of the last 30 s. When a few expensive calls make up most of the load, 1 window has too much
 * sampling noise to plan from. A sample that contradicts the average replaces it, so a shift in the load is not delayed.
 *
 * It averages each shard's share, and scales the result to the latest total. So a change that affects all keys alike,
 * such as a slower machine or the higher throughput after a move, does not restart it.
 */
import { sumBy } from "../core/collections/sum.ts";
import { type LoadProfile, projectProfile } from "./load-profile.ts";
import type { RingLoad } from "./load.ts";
import { getTargetOwner, type Shard } from "./shard-table.ts";

const MAX_SAMPLE_AGE_MS = 30_000;
/** A sample contradicts the average if a node's load differs by this fraction, beyond this much sampling noise. */
const SHIFT = { fraction: 0.2, deviations: 4 };

type MeasuredLoad = Required<RingLoad>;

class LoadSample {
  readonly profile: LoadProfile;
  readonly takenAt: number;
  readonly totalLoad: number;
  private projection: { shards: readonly Shard[]; load: MeasuredLoad } | undefined;

  constructor(profile: LoadProfile, takenAt: number) {
    this.profile = profile;
    this.takenAt = takenAt;
    this.totalLoad = sumBy([...profile.ranges, ...profile.keys], (range) => range.load);
  }

  /** A window with more calls is more accurate. */
  get weight(): number {
    return Math.max(1, this.profile.callsPerSecond);
  }

  project(shards: readonly Shard[]): MeasuredLoad {
    if (this.projection?.shards !== shards)
      this.projection = { shards, load: projectProfile(shards, this.profile) };
    return this.projection.load;
  }
}

/** `samples` are oldest first, and each has some load. */
function computeAverage(
  shards: readonly Shard[],
  samples: readonly LoadSample[],
  totalLoad: number,
): MeasuredLoad {
  const latest = samples.at(-1)!;
  const { windowMs, idleLoad, keys } = latest.profile;
  const totalWeight = sumBy(samples, (sample) => sample.weight);
  // Overlapping windows count the same calls, which reduces the variance less than independent samples would.
  const overlapFactor = Math.max(
    1,
    (samples.length * windowMs) / (latest.takenAt - samples[0]!.takenAt + windowMs),
  );
  const shardLoads = shards.map(() => 0);
  const shardVariances = shards.map(() => 0);
  const keyLoads = new Map<number, number>();
  for (const sample of samples) {
    const scale = (sample.weight / totalWeight) * (totalLoad / sample.totalLoad);
    const load = sample.project(shards);
    for (const index of shards.keys()) {
      shardLoads[index]! += scale * load.shardLoads[index]!;
      shardVariances[index]! += overlapFactor * scale ** 2 * load.shardVariances[index]!;
    }
    for (const key of load.hotKeys)
      keyLoads.set(key.keyHash, (keyLoads.get(key.keyHash) ?? 0) + scale * key.load);
  }
  const hotKeys = Array.from(keyLoads, ([keyHash, load]) => ({ keyHash, load }))
    .sort((a, b) => b.load - a.load)
    .slice(0, keys.length);
  return { shardLoads, shardVariances, hotKeys, idleLoad };
}

function hasShifted(shards: readonly Shard[], average: MeasuredLoad, sample: LoadSample): boolean {
  const latest = sample.project(shards);
  const indexesByOwner = Map.groupBy(shards.keys(), (index) => getTargetOwner(shards[index]!));
  return indexesByOwner.values().some((indexes) => {
    const sumShards = (values: readonly number[]) => sumBy(indexes, (index) => values[index]!);
    const averageLoad = sumShards(average.shardLoads);
    const margin = Math.hypot(
      SHIFT.fraction * Math.max(averageLoad, sample.totalLoad / indexesByOwner.size),
      SHIFT.deviations * Math.sqrt(sumShards(latest.shardVariances) + sumShards(average.shardVariances)),
    );
    return Math.abs(sumShards(latest.shardLoads) - averageLoad) > margin;
  });
}

export class LoadHistory {
  /** Oldest first. */
  private samples: LoadSample[] = [];

  addSample(shards: readonly Shard[], profile: LoadProfile, takenAt: number): void {
    const sample = new LoadSample(profile, takenAt);
    if (sample.totalLoad === 0) return void (this.samples = []);
    const earlierSamples = this.samples.filter((earlier) => takenAt - earlier.takenAt < MAX_SAMPLE_AGE_MS);
    const isContinuation =
      earlierSamples.length > 0 &&
      !hasShifted(shards, computeAverage(shards, earlierSamples, sample.totalLoad), sample);
    this.samples = isContinuation ? [...earlierSamples, sample] : [sample];
  }

  /** Undefined if the latest sample had no load. */
  getAverage(shards: readonly Shard[]): MeasuredLoad | undefined {
    const latest = this.samples.at(-1);
    return latest && computeAverage(shards, this.samples, latest.totalLoad);
  }
}
