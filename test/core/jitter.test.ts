import { expect, test } from "vitest";
import { getBackoffMs } from "../../core/jitter.ts";
import { createArray } from "../support/create-array.ts";

test("the backoff is a random fraction of a bound that doubles up to its maximum", () => {
  const getDelays = (fraction: number) =>
    createArray(6, (attempt) => getBackoffMs({ random: () => fraction }, attempt, 100, 1000));
  expect(getDelays(0)).toEqual([0, 0, 0, 0, 0, 0]);
  expect(getDelays(0.5)).toEqual([50, 100, 200, 400, 500, 500]);
});
