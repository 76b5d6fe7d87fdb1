import { expect, test } from "vitest";
import { compareKeys, sortByKey } from "../../store/key-order.ts";

test("keys are ordered as their UTF-8 bytes are", () => {
  const keys = ["a", "a/b", "a\0", "b", "é", "\uD7FF", "\uE000", "\uFFFF", "😀", "😁", "😀a", "\u{10FFFF}"];
  for (const left of keys)
    for (const right of keys)
      expect(Math.sign(compareKeys(left, right))).toBe(Buffer.compare(Buffer.from(left), Buffer.from(right)));
});

test.for(
  [
    ["", "b", "é", "a\0", "a", "\uD7FF", "a", "a/b"],
    ["😀", "\uFFFF", "a", "\uE000", "😀"],
  ].map((keys) => ({ keys })),
)("sortByKey is stable, and uses the order of compareKeys for $keys", ({ keys }) => {
  const items = keys.map((key, index) => ({ key, index }));
  expect(sortByKey([...items])).toEqual(items.toSorted((left, right) => compareKeys(left.key, right.key)));
});
