import { readFileSync } from "node:fs";

const MIN_SAMPLE_COUNT = 1_000_000;

export const getRandomIndex = (count: number) => Math.floor(Math.random() * count);

export const getRandomId = (count: number) => String(getRandomIndex(count));

/** Samples ranks from 0 to `keyCount - 1` in advance, so that sampling is not measured. With an `exponent` of 0 they are uniform. */
export function sampleZipfRanks(keyCount: number, exponent: number): number[] {
  let totalWeight = 0;
  const cumulativeWeights = Array.from(
    { length: keyCount },
    (_, rank) => (totalWeight += (rank + 1) ** -exponent),
  );
  return Array.from({ length: Math.max(MIN_SAMPLE_COUNT, keyCount) }, () => {
    const sample = Math.random() * totalWeight;
    let [low, high] = [0, keyCount - 1];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (cumulativeWeights[middle]! < sample) low = middle + 1;
      else high = middle;
    }
    return low;
  });
}

export function sampleZipfKeys(keyCount: number, exponent: number): string[] {
  const keys = Array.from({ length: keyCount }, (_, rank) => `key-${rank}`);
  return sampleZipfRanks(keyCount, exponent).map((rank) => keys[rank]!);
}

/** The file is UTF-8, with 1 key per line. */
export function readKeysFile(path: string): string[] {
  const keys = new TextDecoder("utf-8", { fatal: true })
    .decode(readFileSync(path))
    .split(/\r\n|\r|\n/)
    .filter(Boolean);
  if (keys.length === 0) throw new Error(`${path} has no keys`);
  return keys;
}
