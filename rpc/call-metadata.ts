/** A call's `metadata` on the wire and in the store: a JSON object with sorted keys, or "" if it has no entry. */
import { describeValue } from "../core/describe-value.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { exceedsBytes, quote } from "../core/text.ts";
import type { Metadata } from "../entity/reference.ts";

export const MAX_METADATA_BYTES = 4096;
const EMPTY_METADATA: Metadata = Object.freeze({});

/** Errors name only the type, because the value may contain a credential. */
const getTypeName = (value: unknown) => Object.prototype.toString.call(value).slice("[object ".length, -1);

/** `overrides` replace the entries of `inherited`, which is encoded. An undefined value removes its entry. */
export function encodeMetadata(overrides: unknown, inherited = ""): string {
  if (overrides === undefined) return inherited;
  // Spreading a Map or Headers would drop its entries.
  if (typeof overrides !== "object" || overrides === null || Symbol.iterator in overrides)
    throwInvalidInput(
      `metadata must be a plain object of strings; got a value of type ${getTypeName(overrides)}`,
    );
  const entries = Object.entries({ ...decodeMetadata(inherited), ...overrides })
    .filter(([, value]) => value !== undefined)
    .sort(([left], [right]) => (left < right ? -1 : 1));
  for (const [key, value] of entries)
    if (typeof value !== "string")
      throwInvalidInput(`metadata ${quote(key)} must be a string; got ${describeValue(value)}`);
  const text = entries.length === 0 ? "" : JSON.stringify(Object.fromEntries(entries));
  checkMetadataSize(text);
  return text;
}

export function decodeMetadata(text: string): Metadata {
  return text === "" ? EMPTY_METADATA : Object.freeze(JSON.parse(text));
}

/** Parses and validates JSON from outside the process. No error quotes `json`, which may contain a credential. */
export function parseMetadata(json: string): Metadata {
  checkMetadataSize(json);
  let metadata: Metadata;
  try {
    metadata = JSON.parse(json);
  } catch {
    throwInvalidInput('metadata must be a JSON object of strings, such as {"userId":"alice"}');
  }
  encodeMetadata(metadata);
  return metadata;
}

function checkMetadataSize(text: string): void {
  if (!exceedsBytes(text, MAX_METADATA_BYTES)) return;
  const message = `metadata is ${Buffer.byteLength(text)} bytes as JSON; the limit is ${MAX_METADATA_BYTES}`;
  throw new ShardlingError("too_large", message);
}
