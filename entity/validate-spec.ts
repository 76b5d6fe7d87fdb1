/** Validation shared by `defineEntity` and the other `define…` functions. */
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { describeValue } from "../core/describe-value.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import type { Freshness } from "./definition.ts";
import { MAX_CACHE_AGE_MS } from "./reference.ts";

export const NAME_REQUIREMENT =
  "name must be up to 128 letters, digits and _ $ . -, not starting with a digit, . or -";

/** Calls `validate`, and prefixes the message of a validation error with `subject`, such as `entity "cart"`. */
export function withErrorPrefix<Result>(subject: string, validate: () => Result): Result {
  try {
    return validate();
  } catch (error) {
    if (!(error instanceof ShardlingError)) throw error;
    throwInvalidInput(`${subject}: ${error.message}`);
  }
}

/** Throws `invalid_input`, with `requirement` and `value` in the message, unless `isValid`. */
export function checkValue(isValid: boolean, requirement: string, value: unknown): asserts isValid {
  if (!isValid) throwInvalidInput(`${requirement}; got ${describeValue(value)}`);
}

export function checkSchema(schema: StandardSchemaV1 | undefined): void {
  checkValue(
    schema === undefined || typeof schema?.["~standard"]?.validate === "function",
    "input must be a Standard Schema, such as one from Zod, Valibot or ArkType",
    schema,
  );
}

export function parseFreshness(freshness: Freshness): Required<Freshness> {
  checkValue(
    typeof freshness === "object" && freshness !== null,
    "cache must be { ttlMs, staleMs? }",
    freshness,
  );
  checkKnownOptions(freshness, ["ttlMs", "staleMs"], "cache option");
  const { ttlMs, staleMs = 0 } = freshness;
  checkValue(Number.isSafeInteger(ttlMs) && ttlMs > 0, "ttlMs must be an integer above 0", ttlMs);
  checkValue(
    Number.isSafeInteger(staleMs) && staleMs >= 0,
    "staleMs must be an integer of at least 0",
    staleMs,
  );
  const maxAgeMs = ttlMs + staleMs;
  checkValue(
    maxAgeMs <= MAX_CACHE_AGE_MS,
    `ttlMs + staleMs must be at most ${MAX_CACHE_AGE_MS} (30 days)`,
    maxAgeMs,
  );
  return { ttlMs, staleMs };
}
