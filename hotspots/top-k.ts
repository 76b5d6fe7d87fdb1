/**
 * Tracks the heaviest keys of a stream in bounded memory: weighted Misra-Gries with batched eviction.
 *
 * Up to 2k keys are counted. When a new key finds the table full, the median count is subtracted from every count, and
 * the keys that reach 0 are evicted. At least k keys lose the full median each time, so the decrements sum to at most
 * `totalWeight / k`. A reported weight is therefore never too high, is too low by at most `totalWeight / k`, and every
 * key heavier than that is retained.
 *
 * An update is 1 map lookup. An eviction sorts 2k numbers, and occurs at most once per k new keys.
 */
export interface HeavyKey<Key, Detail = never> {
  key: Key;
  /** The true weight is from `weight` to `weight + error`. */
  weight: number;
  error: number;
  /** The caller's data for this key. It is evicted with the key. */
  detail?: Detail | undefined;
}

export class TopK<Key = string, Detail = never> {
  readonly #k: number;
  readonly #entries = new Map<Key, HeavyKey<Key, Detail>>();
  #totalWeight = 0;
  #totalDecrement = 0;

  constructor(k: number) {
    if (!Number.isInteger(k) || k < 1) throw new RangeError(`k must be a positive integer, not ${k}`);
    this.#k = k;
  }

  get totalWeight(): number {
    return this.#totalWeight;
  }

  /** Bounds both the error of every weight and the weight of every untracked key. At most `totalWeight / k`. */
  get maxError(): number {
    return this.#totalDecrement;
  }

  /** Returns the key's entry. Ignores a `weight` that is not positive. `hint` is an earlier result, which may save the lookup. */
  add(key: Key, weight = 1, hint?: HeavyKey<Key, Detail>): HeavyKey<Key, Detail> | undefined {
    if (!(weight > 0)) return undefined;
    this.#totalWeight += weight;
    const isHintCurrent = hint?.key === key && hint.weight + hint.error > this.#totalDecrement;
    let entry = isHintCurrent ? hint : this.#entries.get(key);
    if (!entry) {
      if (this.#entries.size === 2 * this.#k) this.#evictLightest();
      this.#entries.set(key, (entry = { key, weight: 0, error: this.#totalDecrement, detail: undefined }));
    }
    entry.weight += weight;
    return entry;
  }

  getDetail(key: Key): Detail | undefined {
    return this.#entries.get(key)?.detail;
  }

  /** Returns copies of the entries, heaviest first. */
  getHeaviest(count = this.#k): HeavyKey<Key, Detail>[] {
    const heaviest = [...this.#entries.values()].sort((a, b) => b.weight - a.weight).slice(0, count);
    return heaviest.map((entry) => ({ ...entry }));
  }

  #evictLightest(): void {
    const upperBounds = new Float64Array(this.#entries.size);
    let index = 0;
    for (const { weight, error } of this.#entries.values()) upperBounds[index++] = weight + error;
    this.#totalDecrement = upperBounds.sort()[this.#k - 1]!;
    for (const { key, weight, error } of this.#entries.values()) {
      if (weight + error <= this.#totalDecrement) this.#entries.delete(key);
    }
  }
}
