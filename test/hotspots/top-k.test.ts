import * as fc from "fast-check";
import { expect, test } from "vitest";
import { TopK } from "../../hotspots/top-k.ts";

test("every weight is within the error bound, and no heavy key is evicted", async () => {
  const keyArbitrary = fc.oneof(fc.nat(3), fc.nat(200));
  const streamArbitrary = fc.array(fc.tuple(keyArbitrary, fc.integer({ min: 1, max: 50 })), {
    maxLength: 500,
    size: "max",
  });
  const property = fc.property(fc.integer({ min: 1, max: 12 }), streamArbitrary, (k, updates) => {
    const sketch = new TopK<number>(k);
    const exactWeights = new Map<number, number>();
    for (const [key, weight] of updates) {
      sketch.add(key, weight);
      exactWeights.set(key, (exactWeights.get(key) ?? 0) + weight);
    }
    const entries = new Map(sketch.getHeaviest(Infinity).map((entry) => [entry.key, entry]));
    expect(entries.size).toBeLessThanOrEqual(2 * k);
    expect(sketch.maxError).toBeLessThanOrEqual(sketch.totalWeight / k);
    for (const [key, exactWeight] of exactWeights) {
      const { weight, error } = entries.get(key) ?? { weight: 0, error: sketch.maxError };
      expect(exactWeight).toBeGreaterThanOrEqual(weight);
      expect(exactWeight).toBeLessThanOrEqual(weight + error);
      expect(error).toBeLessThanOrEqual(sketch.maxError);
    }
  });
  await fc.assert(property, { seed: 1 });
});

test("a key with 5% of 1,000,000 calls ranks first, even if it appears only in the second half", () => {
  const sketch = new TopK<number>(64);
  for (let index = 0; index < 1_000_000; index++)
    sketch.add(index >= 500_000 && index % 10 === 0 ? -1 : index);
  expect(sketch.getHeaviest(1)).toMatchObject([{ key: -1, weight: 50_000 }]);
  expect(sketch.getHeaviest(Infinity).length).toBeLessThanOrEqual(128);
});

test("weights that are not positive are ignored", () => {
  const sketch = new TopK(2);
  for (const weight of [0, -1, NaN]) sketch.add("a", weight);
  expect([sketch.totalWeight, sketch.getHeaviest()]).toEqual([0, []]);
});
