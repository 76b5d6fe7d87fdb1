/** What a handler's sorted maps and lists share. entity/collections.ts documents them. */
import { checkKnownOptions } from "../../core/validate-options.ts";
import type { Range } from "../../entity/collections.ts";
import { checkValue } from "../../entity/validate-spec.ts";
import type { CollectionDraft } from "./draft.ts";
import { MAX_RANGE_ENTRIES } from "./limits.ts";

export const RANGE_OPTION_NAMES = ["start", "end", "reverse", "limit"];

/** One collection in one run of a handler. */
export interface CollectionAccess {
  readonly draft: CollectionDraft;
  /** Starts `operation` at once. The handler does not end before it does, and fails if it fails. */
  runOperation<Result>(name: string, operation: () => Result | Promise<Result>): Promise<Result>;
  /** Throws in a query. */
  assertWritable(): void;
  setEntry(key: string, value: unknown): void;
  deleteEntry(key: string): void;
  decodeEntry(text: string): unknown;
}

export function checkRange(range: Range<unknown>, optionNames: readonly string[]): void {
  checkValue(typeof range === "object" && range !== null, "range must be an object", range);
  checkKnownOptions(range, optionNames, "range option");
  const { reverse = false, limit = 0 } = range;
  checkValue(typeof reverse === "boolean", "reverse must be true or false", reverse);
  checkValue(
    Number.isInteger(limit) && limit >= 0 && limit <= MAX_RANGE_ENTRIES,
    `limit must be an integer from 0 to ${MAX_RANGE_ENTRIES}`,
    limit,
  );
}
