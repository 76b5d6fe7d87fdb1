const ID_CHARACTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
const ID_LENGTH = 12;

/** A seeded pseudorandom generator: a Weyl sequence passed through the MurmurHash3 finalizer. */
export class SeededRandom {
  private state: number;

  constructor(seed: number) {
    this.state = seed;
    // Hashes the seed. Otherwise related seeds would generate the same sequence at different offsets.
    this.state = this.random() * 2 ** 32;
  }

  /** Uniform in [0, 1), like `Math.random`. */
  random(): number {
    let bits = (this.state = (this.state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  nextBoolean(probability: number): boolean {
    return this.random() < probability;
  }

  nextUniform(min: number, max: number): number {
    return min + this.random() * (max - min);
  }

  /** Each order of magnitude between `min` and `max` is equally likely. */
  nextLogUniform(min: number, max: number): number {
    return min * (max / min) ** this.random();
  }

  /** Uniform from 0 to `bound` - 1. */
  nextInteger(bound: number): number {
    return Math.floor(this.random() * bound);
  }

  /** Returns undefined if `items` is empty. */
  pickItem<Item>(items: readonly Item[]): Item {
    return items[this.nextInteger(items.length)]!;
  }

  /** Includes each item with `probability`, and returns at least 1 item. */
  pickSubset<Item>(items: readonly Item[], probability = 0.5): Item[] {
    const subset = items.filter(() => this.nextBoolean(probability));
    return subset.length > 0 ? subset : [this.pickItem(items)];
  }

  /** In the format of `Runtime.createUniqueId`. */
  nextId(): string {
    let id = "";
    while (id.length < ID_LENGTH) id += ID_CHARACTERS[this.nextInteger(ID_CHARACTERS.length)];
    return id;
  }
}
