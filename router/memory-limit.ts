import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { getHeapLimitBytes } from "../core/heap-limit.ts";
import { MIN_BUDGET_BYTES } from "../transport/memory-budget.ts";

/** Sizes count UTF-16 code units, so text outside Latin-1 takes twice its counted size. */
const DEFAULT_HEAP_FRACTION = 0.25;

/** Validates a router's `maxMemoryBytes` option, or returns its default. */
export function resolveMaxMemoryBytes(maxMemoryBytes: number | undefined): number {
  if (maxMemoryBytes === undefined)
    return Math.max(MIN_BUDGET_BYTES, DEFAULT_HEAP_FRACTION * getHeapLimitBytes());
  if (!Number.isFinite(maxMemoryBytes) || maxMemoryBytes < MIN_BUDGET_BYTES)
    throwInvalidInput(
      `maxMemoryBytes must be a number of at least ${MIN_BUDGET_BYTES}; got ${describeValue(maxMemoryBytes)}`,
    );
  return maxMemoryBytes;
}
