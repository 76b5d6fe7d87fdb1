import { inspect } from "node:util";
import { escapeUnprintable, quote } from "../../core/text.ts";
import type { Operation } from "./history.ts";
import type { LongestPrefix } from "./search.ts";

const MAX_LISTED_OPERATIONS = 4;
const MAX_STRING_LENGTH = 40;

/** Keeps the end of a long string, because that is where the results of different appends differ. */
function formatValue(value: unknown): string {
  const text = inspect(value, { breakLength: Infinity, compact: true, depth: 4, maxStringLength: null });
  return escapeUnprintable(
    text.replace(/'([^']*)'/g, (match, content: string) =>
      content.length > MAX_STRING_LENGTH ? `'…${content.slice(-MAX_STRING_LENGTH / 2)}'` : match,
    ),
  );
}

export function formatOperation(operation: Operation<unknown, unknown>): string {
  const { input, start, idempotencyKey, note } = operation;
  const [end, result] =
    operation.outcome === "ok" ? [operation.end, formatValue(operation.output)] : ["", operation.outcome];
  const key = idempotencyKey === undefined ? "" : ` with key ${quote(idempotencyKey)}`;
  return `[${start}..${end}] ${formatValue(input)}${key} -> ${result}${note ? ` (${escapeUnprintable(note)})` : ""}`;
}

export function formatOperations(
  heading: string,
  operations: readonly Operation<unknown, unknown>[],
): string[] {
  const lines = operations
    .slice(0, MAX_LISTED_OPERATIONS)
    .map((operation) => `  ${formatOperation(operation)}`);
  const hiddenCount = operations.length - lines.length;
  return [heading, ...lines, ...(hiddenCount > 0 ? [`  and ${hiddenCount} more`] : [])];
}

export function explainLongestPrefix(longestPrefix: LongestPrefix<unknown, unknown, unknown>): string[] {
  const { state, length, lastOperation, candidates, availableUnknownCount } = longestPrefix;
  const suffix =
    availableUnknownCount > 0 ? `, even with unknown operations (${availableUnknownCount} available)` : "";
  return [
    `the longest legal prefix has length ${length} and results in ${formatValue(state)}`,
    ...(lastOperation ? formatOperations("it ends with:", [lastOperation]) : []),
    ...formatOperations(
      `one of these must come next, but none is legal${suffix}:`,
      candidates.toSorted((a, b) => a.end - b.end),
    ),
  ];
}
