/** An entry's text is its encoded value. Above the entity's version 1, "vVERSION:" precedes it; no value starts with "v". */
import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { exceedsBytes } from "../../core/text.ts";
import type { CollectionDefinition } from "../../entity/definition.ts";
import { createUnreadableError } from "../../store/unreadable-error.ts";
import { MAX_ENTRY_BYTES } from "./limits.ts";

export function encodeEntry(value: unknown, version: number): string {
  const text = encodeValue(value, "value");
  if (exceedsBytes(text, MAX_ENTRY_BYTES))
    throw new ShardlingError(
      "too_large",
      `value has ${Buffer.byteLength(text)} bytes; the limit is ${MAX_ENTRY_BYTES}`,
    );
  return version === 1 ? text : `v${version}:${text}`;
}

export function decodeEntry(
  text: string,
  version: number,
  migrate: CollectionDefinition["migrate"],
): unknown {
  const valueStart = text.startsWith("v") ? text.indexOf(":") + 1 : 0;
  const value = decodeValue(text.slice(valueStart));
  const storedVersion = valueStart === 0 ? 1 : Number(text.slice(1, valueStart - 1));
  if (storedVersion === version || !migrate) return value;
  try {
    const migrated = migrate(value, storedVersion);
    if (migrated === undefined || migrated instanceof Promise)
      throw new Error("migrate must return the new value, and must not be async");
    return migrated;
  } catch (error) {
    throw createUnreadableError(
      "an entry of a collection",
      `its migration from version ${storedVersion} to ${version} failed: ${getErrorMessage(error)}`,
    );
  }
}
