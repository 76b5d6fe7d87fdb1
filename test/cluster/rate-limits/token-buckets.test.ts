import { expect, test } from "vitest";
import { TokenBucketTable } from "../../../cluster/rate-limits/token-buckets.ts";

const MAX_KEY_COUNT = 65_536;
const FREQUENT_KEY = -1;

test("the table keeps the 65,536 most recently used buckets, and drops idle ones", () => {
  const table = new TokenBucketTable(1, 0);
  const frequentBucket = table.recordCall(FREQUENT_KEY, 0);
  frequentBucket.tokens--;
  const entries: { key: number; bucket: object }[] = [];
  for (let key = 0; key < 200_000; key++) {
    if (key % 1000 === 0) table.recordCall(FREQUENT_KEY, 0);
    else entries.push({ key, bucket: table.recordCall(key, 0) });
  }
  // A key that was dropped gets a new bucket.
  const isRetained = ({ key, bucket }: (typeof entries)[number], now = 0) =>
    table.recordCall(key, now) === bucket;
  expect(table.recordCall(FREQUENT_KEY, 0).tokens).toBe(0);
  const newestEntries = entries.slice(-(MAX_KEY_COUNT - 1));
  expect(isRetained(newestEntries[0]!)).toBe(true);
  expect(isRetained(entries.at(-MAX_KEY_COUNT)!)).toBe(false);
  expect(table.endRound(500)).toMatchObject({ length: 1024, 0: { 0: FREQUENT_KEY } });

  table.endRound(60_000);
  const idleEntries = [{ key: FREQUENT_KEY, bucket: frequentBucket }, ...newestEntries];
  expect(idleEntries.some((entry) => isRetained(entry, 60_000))).toBe(false);
});
