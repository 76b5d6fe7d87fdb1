/**
 * The encoding of arguments, replies and state.
 *
 *   ""       undefined
 *   "~" + …  devalue's format, for a value that JSON would change
 *   else     plain JSON
 */
import { DevalueError, parse, stringify } from "devalue";
import { ShardlingError } from "../errors.ts";
import { exceedsBytes } from "../text.ts";
import {
  MAX_VALUE_BYTES,
  createTooLargeError,
  UnserializableValueError,
  ValueValidator,
} from "./value-validator.ts";

const DEVALUE_PREFIX = "~";

// devalue would write the whole ArrayBuffer behind a view, with whatever else is in it.
const toBase64 = (view: ArrayBufferView) => [
  Buffer.from(view.buffer, view.byteOffset, view.byteLength).toString("base64"),
];
const reducers = {
  Buffer: (value: unknown) => Buffer.isBuffer(value) && toBase64(value),
  // `ValueValidator` has rejected every view but a Uint8Array, which may be of another realm.
  Bytes: (value: unknown) => ArrayBuffer.isView(value) && toBase64(value),
};
const revivers = {
  Buffer: ([text]: [string]) => Buffer.from(text, "base64"),
  Bytes: ([text]: [string]) => new Uint8Array(Buffer.from(text, "base64")),
};

export function checkSize(text: string, label: string): void {
  if (exceedsBytes(text, MAX_VALUE_BYTES))
    throw createTooLargeError(label, `${Buffer.byteLength(text)} bytes`);
}

function serializeValue(value: unknown, label: string): string {
  try {
    const validator = new ValueValidator();
    validator.visit(value, 0);
    return validator.isJsonSafe ? JSON.stringify(value) : DEVALUE_PREFIX + stringify(value, reducers);
  } catch (error) {
    if (!(error instanceof UnserializableValueError || error instanceof DevalueError)) throw error;
    if (error instanceof UnserializableValueError && error.code === "too_large") {
      throw new ShardlingError("too_large", `${label} ${error.message}`);
    }
    throw new ShardlingError(
      "invalid_input",
      `${label}${error.path} ${error instanceof UnserializableValueError ? error.message : `cannot be encoded (${error.message})`}; ` +
        "values may hold JSON's types, undefined, Date, BigInt, Map, Set and Uint8Array",
    );
  }
}

/** True if `encodeValue` would accept `value`, apart from its size, and would return plain JSON. */
export function isJsonSafe(value: object): boolean {
  const validator = new ValueValidator();
  try {
    validator.visit(value, 0);
  } catch (error) {
    if (error instanceof UnserializableValueError) return false;
    throw error;
  }
  return validator.isJsonSafe;
}

/** `label` names the value in errors: "argument", "reply" or "state". */
export function encodeValue(value: unknown, label: string): string {
  if (value === undefined) return "";
  if (Number.isSafeInteger(value) && value !== 0) return (value as number).toString();
  const text = serializeValue(value, label);
  checkSize(text, label);
  return text;
}

/** The most common argument and reply. Skipping `JSON.parse` for it saves about 2% of a call. */
function isPositiveInteger(text: string): boolean {
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code < (index === 0 ? 0x31 : 0x30) || code > 0x39) return false;
  }
  return true;
}

export function decodeValue(text: string): unknown {
  if (text === "") return undefined;
  if (isPositiveInteger(text)) return Number(text);
  return isDevalueEncoded(text) ? parse(text.slice(1), revivers) : JSON.parse(text);
}

export function isDevalueEncoded(text: string): boolean {
  return text.startsWith(DEVALUE_PREFIX);
}
