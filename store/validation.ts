import { sumBy } from "../core/collections/sum.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { exceedsBytes, quote } from "../core/text.ts";
import {
  ALL_KEYS,
  MAX_COMMIT_BYTES,
  MAX_COMMIT_OPERATIONS,
  MAX_KEY_BYTES,
  MAX_STORED_BYTES,
  type Operation,
} from "./store.ts";

const hasEmptySegment = (key: string) =>
  key === "" || key[0] === "/" || key.at(-1) === "/" || key.includes("//");

export function checkKey(key: string): void {
  if (hasEmptySegment(key) || exceedsBytes(key, MAX_KEY_BYTES) || !key.isWellFormed()) {
    throwInvalidInput(
      `store key ${quote(key)} must be well-formed text of at most ${MAX_KEY_BYTES} bytes with no empty segment`,
    );
  }
}

export function checkValue(value: string): void {
  if (exceedsBytes(value, MAX_STORED_BYTES)) {
    throw new ShardlingError(
      "too_large",
      `a stored value has ${Buffer.byteLength(value)} bytes; the maximum is ${MAX_STORED_BYTES}`,
    );
  }
}

export function checkOperations(operations: readonly Operation[]): void {
  if (operations.length === 0) throwInvalidInput("a commit needs at least 1 operation");
  if (operations.length > MAX_COMMIT_OPERATIONS) {
    throw new ShardlingError(
      "too_large",
      `a commit has ${operations.length} operations; the maximum is ${MAX_COMMIT_OPERATIONS}`,
    );
  }
  const keys = new Set<string>();
  let totalLength = 0;
  for (const operation of operations) {
    checkKey(operation.key);
    if (keys.has(operation.key))
      throwInvalidInput(`store key ${quote(operation.key)} occurs twice in one commit`);
    keys.add(operation.key);
    if (operation.kind !== "put") continue;
    checkValue(operation.value);
    totalLength += operation.value.length;
  }
  // A UTF-16 code unit takes at most 3 bytes.
  if (3 * totalLength <= MAX_COMMIT_BYTES) return;
  const totalBytes = sumBy(operations, (operation) =>
    operation.kind === "put" ? Buffer.byteLength(operation.value) : 0,
  );
  if (totalBytes > MAX_COMMIT_BYTES) {
    throw new ShardlingError(
      "too_large",
      `a commit has ${totalBytes} bytes of values; the maximum is ${MAX_COMMIT_BYTES}`,
    );
  }
}

export function checkPrefix(prefix: string): void {
  if (prefix === ALL_KEYS) return;
  if (!prefix.endsWith("/")) throwInvalidInput(`prefix ${quote(prefix)} must be empty or end with "/"`);
  checkKey(prefix.slice(0, -1));
}

export function checkListing(prefix: string, limit: number): void {
  checkPrefix(prefix);
  if (!Number.isInteger(limit) || limit < 1) throwInvalidInput(`limit (${limit}) must be a positive integer`);
}

export function createStoreClosedError(): ShardlingError {
  return new ShardlingError("unavailable", "the store is closed");
}
