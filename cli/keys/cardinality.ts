import { RING_SIZE } from "../../placement/ring.ts";

const MAX_SAMPLED_KEYS = 65_536;

/** Counts distinct keys exactly up to `MAX_SAMPLED_KEYS`. Above that it samples a hash range, halved on each overflow. */
export class CardinalityEstimator {
  readonly #hashesByKey = new Map<string, number>();
  #sampledWidth = RING_SIZE;

  get isExact(): boolean {
    return this.#sampledWidth === RING_SIZE;
  }

  get count(): number {
    return this.#hashesByKey.size * (RING_SIZE / this.#sampledWidth);
  }

  addKey(key: string, keyHash: number): void {
    if (keyHash >= this.#sampledWidth) return;
    this.#hashesByKey.set(key, keyHash);
    if (this.#hashesByKey.size <= MAX_SAMPLED_KEYS) return;
    this.#sampledWidth /= 2;
    for (const [sampledKey, sampledHash] of this.#hashesByKey)
      if (sampledHash >= this.#sampledWidth) this.#hashesByKey.delete(sampledKey);
  }
}
