/** How clients, routers and nodes address the system entities that hold indexes. */
import { hash } from "node:crypto";
import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";

export const INDEX_ENTITY_TYPE = "shardling.index";
/** Its public queries. The id is `TYPE/INDEX/PARTITION`, or `TYPE/INDEX` at the cost of 1 more hop. */
export const QUERY_INDEX = "queryIndex";
/** The id is `TYPE`. */
export const LIST_ENTITIES = "listEntities";

/** 132 bits. */
export const KEY_HASH_LENGTH = 22;

/** Only this hash of a key is stored. It is also the start of each of the key's row keys. */
export function hashIndexKey(type: string, index: string, key: unknown): string {
  const isValid = Number.isFinite(key) || ["string", "bigint", "boolean"].includes(typeof key);
  if (!isValid)
    throwInvalidInput(
      `key must be a string, a finite number, a bigint or a boolean; got ${describeValue(key)}`,
    );
  // JSON keeps lone surrogates distinct, which UTF-8 would not.
  return hash("sha256", JSON.stringify([type, index, String(key)]), "base64url").slice(0, KEY_HASH_LENGTH);
}

/** The first character of a key's hash selects 1 of 64 partitions. */
export const getPartitionId = (type: string, index: string, keyHash: string) =>
  `${type}/${index}/${keyHash[0]}`;
