import * as fc from "fast-check";
import { expect, test } from "vitest";
import { decodeDedupEntry, DedupEntry } from "../../../store/records/dedup-entry.ts";

test("an entry keeps each reply from its mark on, whatever their order, and is stored whole", async () => {
  const steps = fc.array(fc.tuple(fc.nat(4), fc.nat(30)), { maxLength: 60, size: "max" });
  const property = fc.property(steps, (steps) => {
    let entry = new DedupEntry("cme");
    const model = new Map<number, string>();
    for (const [action, offset] of steps) {
      const sequence = entry.lowWatermark + offset;
      if (action === 0) {
        entry.advanceLowWatermark(sequence);
        for (let pruned; (pruned = entry.pruneOldestReply()) !== undefined;)
          expect(model.delete(pruned)).toBe(true);
        expect([...model.keys()].filter((kept) => kept < sequence)).toEqual([]);
      } else if (action === 1) {
        const stored = decodeDedupEntry(JSON.parse(entry.toJson()));
        expect([stored.toJson(), stored.sizeBytes]).toEqual([entry.toJson(), entry.sizeBytes]);
        entry = stored;
      } else if (!model.has(sequence)) {
        model.set(sequence, action === 2 ? "" : `"${sequence}"`);
        entry.addReply(sequence, model.get(sequence)!, 5);
      }
      const near = Array.from({ length: 40 }, (_, index) => entry.lowWatermark + index - 5);
      expect(near.map((each) => entry.getReply(each))).toEqual(near.map((each) => model.get(each)));
      expect([entry.replyCount, entry.oldestReply]).toEqual([
        model.size,
        model.get(Math.min(...model.keys())),
      ]);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
