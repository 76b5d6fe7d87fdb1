import type { Codec } from "../../core/codec/codec.ts";
import { encodeJson } from "../../core/codec/json-text.ts";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { iterateAttempts } from "../../core/retry.ts";
import type { Runtime } from "../../core/runtime.ts";
import { ABSENT, DamagedRecordError, type Store } from "../store.ts";
import { readRecord, type ReadResult } from "./read-record.ts";

const CONFLICT_BACKOFF = { initialDelayMs: 5, maxDelayMs: 100, maxAttempts: 20 };

/**
 * Read, modify, compare-and-set. `update` runs again after each conflict, and returns undefined to skip the write. Its
 * result replaces a damaged record. Resolves with the last argument of `update`.
 */
export async function updateKey<Value>(
  runtime: Runtime,
  store: Store,
  key: string,
  codec: Codec<Value>,
  update: (current: ReadResult<Value>) => NoInfer<Value> | undefined,
): Promise<ReadResult<Value>> {
  for await (const _ of iterateAttempts(runtime, CONFLICT_BACKOFF)) {
    const current = await readRecord(store, "get", key, codec);
    const next = update(current);
    if (next === undefined) return current;
    if (current.damage && current.revision === ABSENT) throw new DamagedRecordError(current.damage);
    const result = await store.put(key, encodeJson(codec, next), current.revision);
    if (result.outcome === "accepted") return current;
    if (result.outcome === "unknown") {
      const message = `the store did not confirm the write to ${key}: ${getErrorMessage(result.cause)}`;
      throw new ShardlingError("unavailable", message, { applied: "unknown" });
    }
  }
  const message = `${CONFLICT_BACKOFF.maxAttempts} consecutive writes to ${key} conflicted`;
  throw new ShardlingError("unavailable", message, { applied: "unknown" });
}
