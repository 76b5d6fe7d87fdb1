/** Declared indexes: they find the entities of 1 type by a value that is computed from the state. */
import { isValidName } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import { defineError, type ErrorDefinition } from "./define-error.ts";
import type { IndexDefinition } from "./definition.ts";
import { checkValue, NAME_REQUIREMENT, withErrorPrefix } from "./validate-spec.ts";

const MAX_INDEX_COUNT = 16;

/** Keys are compared as text, so 7 and "7" are 1 key. */
export type IndexKey = string | number | bigint | boolean;

/** Each function must be synchronous, and depend only on the state. */
export interface IndexSpec<State> {
  /** Returns the key under which the entity is found, or `undefined` or `null` to omit the entity. */
  key: (state: State) => IndexKey | undefined | null;
  /** Orders the entities of 1 key. Default: they are ordered by id. */
  sort?: (state: State) => string | number | Date;
  /** Returns the `value` of the entity's item in a query's result, of at most 4 KiB. */
  select?: (state: State) => unknown;
  /** Rejects a command with `DuplicateKeyError` if another entity has its key. Default: `false`. */
  unique?: boolean;
  /** If set, the index is rebuilt when this number changes. Default: it is rebuilt when a function's source text changes. */
  version?: number;
}

/** The error of a command that would give its entity another entity's key in a unique index. */
export const DuplicateKeyError: ErrorDefinition<string, { index: string }> = defineError<{ index: string }>(
  "DuplicateKeyError",
);

function parseIndex(spec: IndexSpec<unknown>): IndexDefinition {
  checkValue(typeof spec?.key === "function", "expected { key, sort?, select?, unique?, version? }", spec);
  checkKnownOptions(spec, ["key", "sort", "select", "unique", "version"], "option");
  const { key, sort, select, unique: isUnique = false, version } = spec;
  for (const [name, value] of Object.entries({ sort, select }))
    checkValue(value === undefined || typeof value === "function", `${name} must be a function`, value);
  checkValue(typeof isUnique === "boolean", "unique must be true or false", isUnique);
  checkValue(!isUnique || !sort, "a unique index has 1 entity per key, so sort must be omitted", sort);
  checkValue(version === undefined || Number.isSafeInteger(version), "version must be an integer", version);
  const sources = [key, sort, select].map((code) => (version === undefined ? String(code) : Boolean(code)));
  return { key, sort, select, isUnique, identity: JSON.stringify([isUnique, version, sources]) };
}

/** Returns undefined if there are none. */
export function parseIndexes(specs: unknown = {}): Map<string, IndexDefinition> | undefined {
  checkValue(typeof specs === "object" && specs !== null, "indexes must be an object", specs);
  const entries = Object.entries(specs).map(([name, spec]): [string, IndexDefinition] => {
    checkValue(isValidName(name) && name !== "__proto__", `an index's ${NAME_REQUIREMENT}`, name);
    return [name, withErrorPrefix(`index ${quote(name)}`, () => parseIndex(spec))];
  });
  checkValue(
    entries.length <= MAX_INDEX_COUNT,
    `there may be at most ${MAX_INDEX_COUNT} indexes`,
    entries.length,
  );
  return entries.length > 0 ? new Map(entries) : undefined;
}
