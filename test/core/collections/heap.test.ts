import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Heap } from "../../../core/collections/heap.ts";

test("`first` is the minimum after any sequence of inserts, updates and removals", async () => {
  const arbitraryChanges = fc.array(fc.tuple(fc.nat(30), fc.option(fc.nat(50), { freq: 3 })), {
    size: "large",
  });
  await fc.assert(
    fc.property(arbitraryChanges, (changes) => {
      const items = Array.from({ length: 31 }, () => ({ key: Infinity, heapIndex: -1 }));
      const heap = new Heap<(typeof items)[number]>((a, b) => a.key < b.key);
      for (const [index, key] of changes) {
        items[index].key = key ?? Infinity;
        if (key === null) heap.remove(items[index]);
        else heap.upsert(items[index]);
        expect(heap.first?.key ?? Infinity).toBe(Math.min(...items.map((item) => item.key)));
      }
    }),
    { seed: 1, numRuns: 50 },
  );
});
