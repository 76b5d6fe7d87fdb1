/** Converts values to plain JSON, for HTTP, unary gRPC and event consumers. */
import { getErrorMessage, hasThrownCause, throwInvalidInput, ShardlingError } from "../errors.ts";
import { quote } from "../text.ts";
import { MAX_VALUE_BYTES } from "./value-validator.ts";
import { checkSize, decodeValue, encodeValue, isDevalueEncoded } from "./value-codec.ts";

/** Matches all JSON that has a number which `isPreserved` refuses. Other JSON skips the reviver, which is slow. */
const EXTREME_NUMBER_PATTERN = /(?:^|[\s,:[])-?(?:\d{16}|0\.0{200}|[\d.]+e[+-]?\d{3})/i;

/** A fraction or exponent denotes a floating-point number, which is rounded to the nearest double within its range. */
function isPreserved(value: number, source: string): boolean {
  if (!Number.isFinite(value)) return false;
  if (value === 0) return !/^[^e]*[1-9]/i.test(source);
  if (Math.abs(value) <= Number.MAX_SAFE_INTEGER || /e/i.test(source)) return true;
  // 2^60 is exact, but a reply would print it with other digits.
  const digits = source.replace(/\.0+$/, "");
  return digits === BigInt(value).toString() && digits === value.toString();
}

/** Parses JSON from a user. Rejects a number that parsing would change, such as a 64-bit id. */
export function parseJson(json: string, label: string): unknown {
  if (json === "") return undefined;
  checkSize(json, label);
  try {
    if (!EXTREME_NUMBER_PATTERN.test(json)) return JSON.parse(json);
    return JSON.parse(json, (key, value: unknown, context?: { source: string }) => {
      if (typeof value !== "number" || isPreserved(value, context!.source)) return value;
      throwInvalidInput(
        `${label} has the number ${quote(context!.source)}${key && ` at key ${quote(key)}`}, ` +
          `which JavaScript would change to ${value}; send it as a string`,
      );
    });
  } catch (error) {
    if (error instanceof ShardlingError) throw error;
    throwInvalidInput(`${label} is not JSON: ${getErrorMessage(error)}`);
  }
}

function replaceNonJsonValue(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // `value` has already been through toJSON, which a Buffer has.
  const original = this[key];
  if (ArrayBuffer.isView(original)) return Buffer.from(original as Uint8Array).toString("base64");
  if (typeof value === "bigint") return value.toString();
  return value instanceof Map || value instanceof Set ? [...value] : value;
}

/** JSON repeats an object for each reference to it, so a small value can have an exponentially large form. */
function createBoundedReplacer(): typeof replaceNonJsonValue {
  let remainingLength = 8 * MAX_VALUE_BYTES;
  return function (key, value) {
    const replacement = replaceNonJsonValue.call(this, key, value);
    remainingLength -=
      8 + (Array.isArray(this) ? 0 : key.length) + (typeof replacement === "string" ? replacement.length : 0);
    if (remainingLength < 0) throw new Error("it has too many references to the same objects");
    return replacement;
  };
}

/** Throws for a value that has a circular reference, or whose JSON would exceed about 4 MiB. */
export function encodedToJson(text: string): string {
  if (text === "") return "null";
  return isDevalueEncoded(text) ? JSON.stringify(decodeValue(text), createBoundedReplacer()) : text;
}

export function valueToJson(value: unknown): string {
  return encodedToJson(encodeValue(value, "value"));
}

/** Returns what a handler threw. Undefined for any other error, and for a cause with a circular reference. */
export function causeToJson(error: ShardlingError): string | undefined {
  try {
    return hasThrownCause(error) && error.cause !== undefined ? valueToJson(error.cause) : undefined;
  } catch {
    return undefined;
  }
}

/** Equal for equal values, whatever the order of their keys. Text that has no such form is returned unchanged. */
export function toCanonicalForm(text: string): string {
  if (!text.includes("{")) return text;
  const replacer = createBoundedReplacer();
  try {
    return JSON.stringify(decodeValue(text), function (this: Record<string, unknown>, key, value: unknown) {
      const replacement = replacer.call(this, key, value);
      if (typeof replacement !== "object") return `${typeof this[key]} ${replacement as string}`;
      if (replacement === null || Array.isArray(replacement)) return replacement;
      return Object.fromEntries(Object.entries(replacement).sort(([a], [b]) => (a < b ? -1 : 1)));
    });
  } catch {
    return text;
  }
}
