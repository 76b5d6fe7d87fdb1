import { MAX_ID_BYTES } from "../../core/ids.ts";
import { exceedsBytes, quote } from "../../core/text.ts";
import { TopK } from "../../hotspots/top-k.ts";
import { planPlacement } from "../../placement/planner.ts";
import { predictBalance } from "../../placement/predict-balance.ts";
import { findShardIndex, hashShardKey, RING_SIZE } from "../../placement/ring.ts";
import { MAX_SHARDS, type ShardTable } from "../../placement/shard-table.ts";
import { CardinalityEstimator } from "./cardinality.ts";

const MAX_COUNTED_KEYS = 10_000;
const MAX_LISTED_KEYS = 5;
/** An idle cluster's shards start at multiples of this, so their totals are exact. */
const BUCKET_WIDTH = RING_SIZE / MAX_SHARDS;
/** The sample is scaled to a high load, so that the planner does not treat it as idle. */
const SIMULATED_CALLS_PER_SECOND = 1e9;

/** Printed by --json, so its property names are public. */
export interface Candidate {
  by: string[];
  /** Rows that have no value in one of the columns, and are skipped. */
  missing: number;
  cardinality: number;
  cardinalityExact: boolean;
  /** A key's true count is from `rows` to `rows + error`. */
  heaviest: { key: string[]; rows: number; error: number; share: number }[];
  /** The busiest node's load divided by the mean, after the planner has balanced the shards. */
  imbalance: number;
  /** With more nodes than this, the heaviest key alone exceeds 1 node's share. A lower bound unless exact. */
  maxNodes: number;
  maxNodesExact: boolean;
}

/** Measures the distribution of 1 candidate shard key over a sample, in bounded memory. */
export class KeyProfile {
  readonly #by: string[];
  readonly #indexes: number[];
  readonly #topKeys = new TopK(MAX_COUNTED_KEYS);
  readonly #cardinality = new CardinalityEstimator();
  readonly #bucketCounts = new Float64Array(RING_SIZE / BUCKET_WIDTH);
  #missingCount = 0;

  /** Each row has a value for each of `columns`. With no columns, a row's only value is its key. */
  constructor(by: string[], columns: readonly string[]) {
    this.#by = by;
    this.#indexes = by.length === 0 ? [0] : by.map((name) => columns.indexOf(name));
  }

  addRow(row: readonly string[]): void {
    const values = this.#indexes.map((index) => row[index]!);
    if (values.includes("")) {
      this.#missingCount++;
      return;
    }
    const text = values.join("");
    if (exceedsBytes(text, MAX_ID_BYTES)) {
      throw new Error(`${quote(text)} exceeds the maximum id size of ${MAX_ID_BYTES} bytes`);
    }
    const key = JSON.stringify(values);
    const keyHash = hashShardKey(key);
    this.#topKeys.add(key);
    this.#cardinality.addKey(key, keyHash);
    this.#bucketCounts[Math.floor(keyHash / BUCKET_WIDTH)]!++;
  }

  evaluateCandidate(idleTable: ShardTable): Candidate {
    const { totalWeight, maxError } = this.#topKeys;
    if (totalWeight === 0) throw new Error(`no row has a value for ${this.#by.map(quote).join(" and ")}`);
    const countedKeys = this.#topKeys.getHeaviest(Infinity);
    const maxKeyRowCount = countedKeys.reduce(
      (max, { weight, error }) => Math.max(max, weight + error),
      maxError,
    );

    const callsPerRow = SIMULATED_CALLS_PER_SECOND / totalWeight;
    const shardLoads = idleTable.shards.map(() => 0);
    this.#bucketCounts.forEach(
      (rowCount, bucketIndex) =>
        (shardLoads[findShardIndex(idleTable.shards, bucketIndex * BUCKET_WIDTH)]! += rowCount * callsPerRow),
    );
    const hotKeys = countedKeys.map(({ key, weight }) => ({
      keyHash: hashShardKey(key),
      load: weight * callsPerRow,
    }));
    const load = { shardLoads, hotKeys, shardVariances: shardLoads.map(() => 0) };

    return {
      by: this.#by,
      missing: this.#missingCount,
      cardinality: Math.min(totalWeight, this.#cardinality.count),
      cardinalityExact: this.#cardinality.isExact,
      heaviest: countedKeys
        // A key with fewer rows than its error may be listed only because it was added last.
        .filter(({ weight, error }) => weight > error)
        .slice(0, MAX_LISTED_KEYS)
        .map(({ key, weight, error }) => ({
          key: JSON.parse(key),
          rows: weight,
          error,
          share: weight / totalWeight,
        })),
      imbalance: predictBalance(idleTable, planPlacement(idleTable, { goal: "balance", load }), load).after
        .imbalance,
      maxNodes: Math.floor(totalWeight / maxKeyRowCount),
      maxNodesExact: maxKeyRowCount === countedKeys[0]!.weight,
    };
  }
}
