/** Reads what user code throws. Nested objects are never read, since an HTTP client's error holds its request's credentials. */
import { getErrorMessage } from "./errors.ts";

export type PrimitiveValue = string | number | boolean | bigint | null;

/** Bounds the work for a cyclic or very wide tree of causes. */
const MAX_CHAIN_LENGTH = 16;
const MAX_TEXT_LENGTH = 4096;
const MAX_STACK_LENGTH = 16 * 1024;
const PRIMITIVE_TYPES = new Set(["string", "number", "boolean", "bigint"]);
const NON_DATA_FIELDS = new Set(["stack", "cause", "__proto__"]);

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;

/** Returns the own enumerable primitive fields. It calls no getter. */
export function getPrimitiveFields(thrown: unknown): [name: string, value: PrimitiveValue][] {
  if (!isObject(thrown)) return [];
  return Object.entries(Object.getOwnPropertyDescriptors(thrown))
    .filter(([name, { enumerable }]) => enumerable && !NON_DATA_FIELDS.has(name))
    .filter(([, { value }]) => value === null || PRIMITIVE_TYPES.has(typeof value))
    .map(([name, { value }]) => [name, value as PrimitiveValue]);
}

export function getErrorName(thrown: unknown): string {
  return isObject(thrown) && typeof thrown.name === "string" ? thrown.name : "Error";
}

/** Returns `thrown`, and then each `cause` and each member of an `AggregateError` below it, breadth first. */
export function listErrorChain(thrown: unknown, shouldDescend = (_error: object) => true): unknown[] {
  const chain = new Set([thrown]);
  for (const error of chain) {
    if (!isObject(error) || !shouldDescend(error)) continue;
    const members = Array.isArray(error.errors) ? error.errors.slice(0, MAX_CHAIN_LENGTH) : [];
    for (const cause of [error.cause, ...members.filter((member) => Error.isError(member))])
      if (cause !== undefined && chain.size < MAX_CHAIN_LENGTH) chain.add(cause);
  }
  return [...chain];
}

/** Returns the lines of `error.stack` that are call frames. */
export function getStackFrames(error: unknown): string[] {
  const stack = isObject(error) && typeof error.stack === "string" ? error.stack : "";
  // A message can be of any length, and the frames follow it.
  return stack.slice(-MAX_STACK_LENGTH).match(/^ {4}at .*$/gm) ?? [];
}

/** A cause that is not an error can be anything, such as a request's headers, so its fields are omitted. */
function formatError(error: unknown, index: number): string {
  const fields = (index === 0 || Error.isError(error) ? getPrimitiveFields(error) : [])
    .filter(([name]) => name !== "name" && name !== "message")
    .map(([name, value]) => `${name}: ${typeof value === "string" ? JSON.stringify(value) : value}`);
  const message = getErrorMessage(error).slice(0, MAX_TEXT_LENGTH);
  const fieldText = fields.length > 0 ? ` { ${fields.join(", ").slice(0, MAX_TEXT_LENGTH)} }` : "";
  return [`${getErrorName(error)}: ${message}${fieldText}`, ...getStackFrames(error)].join("\n");
}

/** Returns the name, message, primitive fields and frames of `thrown` and of each of its causes. Never throws. */
export function formatErrorStack(thrown: unknown): string {
  try {
    return listErrorChain(thrown).map(formatError).join("\nCaused by: ").slice(0, MAX_STACK_LENGTH);
  } catch {
    // A getter or a revoked Proxy can throw.
    return getErrorMessage(thrown).slice(0, MAX_TEXT_LENGTH);
  }
}

/** Returns the log fields `error` and `stack`. */
export function getErrorLogFields(thrown: unknown): { error: string; stack: string } {
  return { error: getErrorMessage(thrown).slice(0, MAX_TEXT_LENGTH), stack: formatErrorStack(thrown) };
}
