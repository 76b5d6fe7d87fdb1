import { quote } from "../../core/text.ts";
import { explainLongestPrefix, formatOperations } from "./explanation.ts";
import type { History, Model, Operation } from "./history.ts";
import { mergeAttempts } from "./idempotency.ts";
import { LinearizationSearch } from "./search.ts";

export type Verdict =
  { verdict: "ok" } | { verdict: "violation" | "undecided"; key: string; explanation: string };

export interface CheckOptions {
  /** The step limit of the search for each key. Default: 1,000,000 plus 4 per operation. */
  maxSteps?: number;
}

/** Checks that each key is linearizable. A violation on any key takes precedence over "undecided" on another. */
export function checkHistory<State, Input, Output>(
  model: Model<State, Input, Output>,
  history: History<Input, Output>,
  { maxSteps }: CheckOptions = {},
): Verdict {
  let worstResult: Verdict = { verdict: "ok" };
  for (const [key, operations] of history) {
    const failure = checkKey(model, operations, maxSteps ?? 1_000_000 + 4 * operations.length);
    if (failure === undefined) continue;
    const { verdict, lines } = failure;
    const result = { verdict, key, explanation: [`${verdict} on key ${quote(key)}`, ...lines].join("\n  ") };
    if (verdict === "violation") return result;
    if (worstResult.verdict === "ok") worstResult = result;
  }
  return worstResult;
}

/** Returns undefined if the attempts are linearizable. */
function checkKey<State, Input, Output>(
  model: Model<State, Input, Output>,
  attempts: readonly Operation<Input, Output>[],
  maxSteps: number,
): { verdict: "violation" | "undecided"; lines: string[] } | undefined {
  for (const attempt of attempts) {
    // Negated, so that NaN and undefined are rejected too.
    if (!(attempt.start <= (attempt.outcome === "ok" ? attempt.end : Infinity))) {
      throw new Error(
        formatOperations("an operation's start must not exceed its end:", [attempt]).join("\n"),
      );
    }
  }
  const merged = mergeAttempts(attempts);
  if ("conflictingAttempts" in merged) {
    const lines = formatOperations(
      "attempts with one idempotency key got different replies:",
      merged.conflictingAttempts,
    );
    return { verdict: "violation", lines };
  }
  const completed = merged.operations.filter((operation) => operation.outcome === "ok");
  const unknownOrFailed = merged.operations.filter(({ outcome }) => outcome !== "ok");
  const unknown = unknownOrFailed.filter(({ outcome }) => outcome === "unknown");
  const result = new LinearizationSearch(model, completed, unknown).run(maxSteps);
  if (result.verdict === "ok") return undefined;

  const lines = explainLongestPrefix(result.longestPrefix);
  if (result.verdict === "undecided") {
    lines.unshift(
      `the search exceeded maxSteps (${maxSteps}), or the model cannot distinguish so many unknown operations`,
    );
  } else if (unknownOrFailed.length > unknown.length) {
    // Diagnoses whether failed operations took effect.
    const relaxedResult = new LinearizationSearch(model, completed, unknownOrFailed).run(maxSteps);
    if (relaxedResult.verdict === "ok") {
      const appliedFailures = relaxedResult.appliedUnknown.filter(({ outcome }) => outcome === "failed");
      lines.push(
        ...formatOperations(
          'the history is linearizable if these took effect despite applied: "no":',
          appliedFailures,
        ),
      );
    }
  }
  return { verdict: result.verdict, lines };
}
