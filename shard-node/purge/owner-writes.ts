import type { Runtime } from "../../core/runtime.ts";
import { readText } from "../../store/access/read-record.ts";
import { ABSENT, type Store, type WriteResult } from "../../store/store.ts";
import { assertNotUnknown } from "../../store/write-result.ts";
import type { OutputGate } from "../activation/output-gate.ts";

export interface OwnerServices {
  readonly runtime: Runtime;
  readonly store: Store;
  readonly outputGate: Pick<OutputGate, "waitForValidLease">;
}

/**
 * Resolves only while this node owns the entity. So everything read before the call predates any later owner, and a
 * write that expects such a revision cannot affect a later owner's data, however late it commits.
 */
export type OwnershipCheck = () => Promise<void>;

/** `signal` aborts when the loaded record is discarded. */
export function createOwnershipCheck(
  { outputGate }: OwnerServices,
  signal: Pick<AbortSignal, "aborted">,
): OwnershipCheck {
  return async () => {
    await outputGate.waitForValidLease();
    if (signal.aborted)
      throw new Error(
        "the purge has stopped on this node, because a handoff, eviction or write conflict unloaded the record",
      );
  };
}

/**
 * Every step of a purge is idempotent, and is repeated if it throws. The error is logged, so it names only the first
 * segment of `key`: the others may contain the id.
 */
export function assertAccepted(result: WriteResult, key: string): void {
  assertNotUnknown(result);
  if (result.outcome === "conflict")
    throw new Error(`a purge's write to a key under ${key.split("/", 1)[0]}/ conflicted with another write`);
}

export async function removeKey(store: Store, key: string, checkOwnership: OwnershipCheck): Promise<void> {
  const { revision } = await readText(store, "get", key);
  if (revision === ABSENT) return;
  await checkOwnership();
  assertAccepted(await store.remove(key, revision), key);
}
