import { isUnreadableError, type ShardlingError } from "../../core/errors.ts";
import { iterateAttempts } from "../../core/retry.ts";
import type { Runtime } from "../../core/runtime.ts";
import { ABSENT, type Revision, type Store, type StoredValue } from "../../store/store.ts";
import { expectLeftoverPages, hasChangedClaim, type RecordWrite, sendRecordWrite } from "./record-write.ts";
import { type RecordOwner, WRITE_BACKOFF } from "./write-retry.ts";

export type WriteOutcome =
  | { outcome: "accepted"; revision: Revision }
  /** The record has a later revision, so this write can no longer commit. It may have committed before that. */
  | { outcome: "superseded"; stored: StoredValue | undefined }
  /** As "superseded", by a record that cannot be read. */
  | { outcome: "damaged"; error: ShardlingError }
  | { outcome: "aborted" };

/**
 * Determines the outcome of a write that the store did not accept. `write.value` holds a unique write id, so no other
 * write equals it.
 *
 * A read cannot resolve an unknown outcome, since the write may commit just after the read. Only a change of revision
 * can, so the identical write is repeated until it is accepted or conflicts.
 */
export async function resolveWriteOutcome(
  { store, runtime }: { store: Store; runtime: Runtime },
  write: RecordWrite,
  firstOutcome: "conflict" | "unknown",
  owner: RecordOwner,
): Promise<WriteOutcome> {
  const { key, value, expected, pages, claims } = write;
  let hasConflicted = firstOutcome === "conflict";
  for await (const _ of iterateAttempts(runtime, { ...WRITE_BACKOFF, signal: owner })) {
    if (owner.aborted) break;
    if (!hasConflicted) {
      const result = await sendRecordWrite(store, write);
      if (result.outcome === "accepted") return result;
      if (result.outcome === "unknown") owner.recordWriteFailure(result.cause);
      hasConflicted = result.outcome === "conflict";
    }
    if (!hasConflicted) continue;
    try {
      const stored = await store.get(key);
      if (stored?.value === value) return { outcome: "accepted", revision: stored.revision };
      if (!(pages || claims) || (stored?.revision ?? ABSENT) !== expected)
        return { outcome: "superseded", stored: await owner.applyPurgeMarker(stored) };
      if (claims && (await hasChangedClaim(store, claims))) {
        // An absent claim can be absent again, and let a delayed attempt commit. A new revision of the record prevents that.
        const result = await store.put(key, stored?.value ?? (await owner.prepareEmptyRecord()), expected);
        if (result.outcome === "unknown") owner.recordWriteFailure(result.cause);
        continue;
      }
      if (pages) await expectLeftoverPages(store, pages);
      hasConflicted = false;
    } catch (error) {
      if (isUnreadableError(error)) return { outcome: "damaged", error };
      owner.recordWriteFailure(error);
    }
  }
  return { outcome: "aborted" };
}
