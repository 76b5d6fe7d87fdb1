import { isDeepStrictEqual } from "node:util";
import { quote } from "../../core/text.ts";
import type { CompletedOperation, Operation } from "./history.ts";

export type MergeResult<Input, Output> =
  | { operations: Operation<Input, Output>[] }
  | { conflictingAttempts: [CompletedOperation<Input, Output>, CompletedOperation<Input, Output>] };

/**
 * Merges the attempts that share an idempotency key into one operation. It takes effect after the first attempt
 * that may have been applied starts, and before the first reply arrives. Failed attempts are not merged.
 */
export function mergeAttempts<Input, Output>(
  attempts: readonly Operation<Input, Output>[],
): MergeResult<Input, Output> {
  const unmerged: Operation<Input, Output>[] = [];
  const merged = new Map<string, Operation<Input, Output>>();
  for (const attempt of attempts) {
    const { idempotencyKey } = attempt;
    if (idempotencyKey === undefined || attempt.outcome === "failed") {
      unmerged.push(attempt);
      continue;
    }
    const previous = merged.get(idempotencyKey) ?? attempt;
    if (!isDeepStrictEqual(previous.input, attempt.input)) {
      throw new Error(
        `idempotency key ${quote(idempotencyKey)} has 2 different inputs that may both have been applied`,
      );
    }
    if (
      previous.outcome === "ok" &&
      attempt.outcome === "ok" &&
      !isDeepStrictEqual(previous.output, attempt.output)
    ) {
      return { conflictingAttempts: [previous, attempt] };
    }
    const firstCompleted = getEndTime(attempt) < getEndTime(previous) ? attempt : previous;
    merged.set(idempotencyKey, { ...firstCompleted, start: Math.min(previous.start, attempt.start) });
  }
  return { operations: [...unmerged, ...merged.values()] };
}

function getEndTime(attempt: Operation<unknown, unknown>): number {
  return attempt.outcome === "ok" ? attempt.end : Infinity;
}
