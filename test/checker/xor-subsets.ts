interface Row {
  bits: bigint;
  /** The input vectors whose XOR is `bits`, as a bit mask. */
  vectorMask: bigint;
}

/** Finds which vectors XOR to a target, by Gaussian elimination over GF(2). */
export class XorSubsetSolver {
  readonly #rows: (Row & { pivot: bigint })[] = [];
  /** False if only a prefix of the vectors is searched, because the next vector is linearly dependent on it. */
  readonly isExhaustive: boolean;

  constructor(vectors: readonly bigint[]) {
    for (const [index, vector] of vectors.entries()) {
      const { bits, vectorMask } = this.#reduceRow(vector, 1n << BigInt(index));
      if (bits === 0n) break;
      this.#rows.push({ bits, vectorMask, pivot: bits & -bits });
    }
    this.isExhaustive = this.#rows.length === vectors.length;
  }

  /** Returns the indexes of the unique subset whose XOR is `target`, if there is one. */
  findSubset(target: bigint): number[] | undefined {
    const { bits, vectorMask } = this.#reduceRow(target, 0n);
    return bits === 0n
      ? [...this.#rows.keys()].filter((index) => (vectorMask >> BigInt(index)) & 1n)
      : undefined;
  }

  #reduceRow(bits: bigint, vectorMask: bigint): Row {
    for (const row of this.#rows) {
      if (bits & row.pivot) {
        bits ^= row.bits;
        vectorMask ^= row.vectorMask;
      }
    }
    return { bits, vectorMask };
  }
}
