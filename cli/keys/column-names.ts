import { quote } from "../../core/text.ts";

const MAX_LISTED_NAMES = 20;

/** Makes `Tenant ID`, `tenant_id` and `tenantId` equal. */
export function normalizeColumnName(name: string): string {
  return name
    .normalize()
    .toLowerCase()
    .replace(/[\s_-]/g, "");
}

/** Returns the index of `column` in `names`, or -1. An exact match takes precedence. Throws if `column` is ambiguous. */
export function findColumnIndex(names: readonly string[], column: string): number {
  const exactMatches = names.filter((name) => name === column);
  const matches =
    exactMatches.length > 0
      ? exactMatches
      : names.filter((name) => normalizeColumnName(name) === normalizeColumnName(column));
  if (matches.length > 1)
    throw new Error(`${quote(column)} could be ${matches.map(quote).join(" or ")}; rename one`);
  return matches[0] === undefined ? -1 : names.indexOf(matches[0]);
}

export function createUnknownColumnError(column: string, names: readonly string[]): Error {
  const listedNames = names.slice(0, MAX_LISTED_NAMES).map(quote).join(", ") || "none";
  return new Error(
    `there is no column ${quote(column)}; the file has ${listedNames}${names.length > MAX_LISTED_NAMES ? ", …" : ""}`,
  );
}
