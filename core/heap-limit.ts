import { getHeapStatistics } from "node:v8";

const getNodeFlags = () => `${process.env.NODE_OPTIONS ?? ""} ${process.execArgv.join(" ")}`;

export function hasExplicitHeapLimit(): boolean {
  return /--max[-_](old[-_]space|heap)[-_]size/.test(getNodeFlags());
}

/**
 * Returns the heap that long-lived objects can use. V8's `heap_size_limit` includes the young generation, which
 * `--max-old-space-size` does not shrink, so under a small setting it overstates that by 100 MB or more.
 */
export function getHeapLimitBytes(): number {
  const oldSpaceMb = [...getNodeFlags().matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  return Math.min(getHeapStatistics().heap_size_limit, Number(oldSpaceMb) * 2 ** 20 || Infinity);
}
