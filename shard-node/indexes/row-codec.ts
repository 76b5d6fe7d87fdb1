/** Computes an entity's row in 1 index. The row keys of 1 key sort, as strings, by sort value and then by id. */
import { hash } from "node:crypto";
import { isDate } from "node:util/types";
import { encodeValue } from "../../core/codec/value-codec.ts";
import { describeValue } from "../../core/describe-value.ts";
import { ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { exceedsBytes } from "../../core/text.ts";
import type { IndexDefinition } from "../../entity/definition.ts";
import { hashIndexKey } from "../../rpc/index-protocol.ts";
import type { IndexRow } from "../../store/records/index-row.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";

const MAX_VALUE_BYTES = 4096;
/** With these, a row key stays below the limit of a collection's key. */
const MAX_SORT_BYTES = 256;
const MAX_ID_BYTES = 384;

const floatBytes = Buffer.alloc(8);
/** Most commands leave the key as it was, and a key that many entities share recurs. */
const lastKeyHashes = new WeakMap<IndexDefinition, { key: unknown; keyHash: string }>();

function checkBytes(text: string, subject: string, maxBytes: number): string {
  if (!exceedsBytes(text, maxBytes)) return text;
  throw new ShardlingError(
    "too_large",
    `${subject} has ${Buffer.byteLength(text)} bytes; the limit is ${maxBytes}`,
  );
}

/** No encoding is a prefix of another, so the id that follows it cannot affect the order of different values. */
export function encodeSortValue(value: unknown): string {
  if (typeof value === "string")
    return `s${checkBytes(value, "the result of sort", MAX_SORT_BYTES).replaceAll("\0", "\0\x01")}\0\0`;
  const number = isDate(value) ? value.getTime() : value;
  if (typeof number !== "number" || Number.isNaN(number))
    throwInvalidInput(`sort must return a string, a number or a valid Date; got ${describeValue(value)}`);
  // Adding 0 converts -0 to 0.
  floatBytes.writeDoubleBE(number + 0);
  // The bytes then sort as the numbers do.
  if (number >= 0) floatBytes[0]! |= 0x80;
  else for (let index = 0; index < floatBytes.length; index++) floatBytes[index]! ^= 0xff;
  return `n${floatBytes.toString("hex")}`;
}

/** Runs the index's `key` function. Undefined if the entity has no row. */
export function computeKeyHash(
  { definition }: EntityIdentity,
  index: string,
  indexDefinition: IndexDefinition,
  state: unknown,
): string | undefined {
  const { key: getKey } = indexDefinition;
  const key = getKey(state);
  if (key === undefined || key === null) return undefined;
  const last = lastKeyHashes.get(indexDefinition);
  if (last?.key === key) return last.keyHash;
  const keyHash = hashIndexKey(definition.name, index, key);
  lastKeyHashes.set(indexDefinition, { key, keyHash });
  return keyHash;
}

/** Runs the index's functions. Undefined if the entity has no row. */
export function computeRow(
  entity: EntityIdentity,
  index: string,
  definition: IndexDefinition,
  state: unknown,
): IndexRow | undefined {
  const keyHash = computeKeyHash(entity, index, definition, state);
  if (keyHash === undefined) return undefined;
  const { sort, select, isUnique } = definition;
  const subject = "the result of select";
  const value = checkBytes(encodeValue(select?.(state), subject), subject, MAX_VALUE_BYTES);
  if (isUnique) return { index, rowKey: keyHash, value, isUnique };
  const { idText } = entity;
  const idSuffix = exceedsBytes(idText, MAX_ID_BYTES)
    ? `#${hash("sha256", idText, "base64url")}`
    : `:${idText}`;
  return { index, rowKey: keyHash + (sort ? encodeSortValue(sort(state)) : "") + idSuffix, value };
}
