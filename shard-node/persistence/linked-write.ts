/** A write of 1 record that a transaction commits atomically with those of other records, possibly on another node. */
import { isUnreadableError } from "../../core/errors.ts";
import { iterateAttempts } from "../../core/retry.ts";
import type { Runtime } from "../../core/runtime.ts";
import { ABSENT, type Operation, type Revision, type Store, type StoredValue } from "../../store/store.ts";
import type { ChangeSet } from "./change-set.ts";
import type { WriteOutcome } from "./resolve-write-outcome.ts";
import { type RecordOwner, WRITE_BACKOFF } from "./write-retry.ts";

/** Gets the record's revision after the commit, or undefined if no commit is confirmed. */
export type OutcomeCallback = (revision: Revision | undefined) => void;

export interface WriteLink {
  /** Called once no earlier write is in flight. Returns what to apply, or undefined to cancel the write. */
  takeChanges(): Iterable<ChangeSet> | undefined;
  /** The changes are applied, and this write is in flight. `isCheck` if it only checks the record's revision. */
  onStarted(isCheck: boolean): void;
  submitOperation(operation: Operation, onOutcome: OutcomeCallback): void;
}

/**
 * Determines the outcome of an operation whose commit is not confirmed, without the coordinator. It rewrites the stored
 * value by compare-and-set: either that wins and the transaction can never commit, or the record has already changed.
 */
export async function resolveLinkedWrite(
  { store, runtime }: { store: Store; runtime: Runtime },
  operation: Operation,
  owner: RecordOwner,
): Promise<WriteOutcome> {
  const { key, expected } = operation;
  const isUnchanged = (stored: StoredValue | undefined) => (stored?.revision ?? ABSENT) === expected;
  for await (const _ of iterateAttempts(runtime, { ...WRITE_BACKOFF, signal: owner })) {
    if (owner.aborted) break;
    try {
      let stored = await store.get(key);
      if (isUnchanged(stored) && operation.kind === "check")
        return { outcome: "accepted", revision: expected };
      if (isUnchanged(stored)) {
        const value = stored?.value ?? (await owner.prepareEmptyRecord());
        const result = await store.put(key, value, expected);
        if (result.outcome === "unknown") owner.recordWriteFailure(result.cause);
        if (result.outcome !== "accepted") continue;
        stored = { value, revision: result.revision };
      }
      if (operation.kind === "put" && stored?.value === operation.value)
        return { outcome: "accepted", revision: stored.revision };
      return { outcome: "superseded", stored: await owner.applyPurgeMarker(stored) };
    } catch (error) {
      if (isUnreadableError(error)) return { outcome: "damaged", error };
      owner.recordWriteFailure(error);
    }
  }
  return { outcome: "aborted" };
}
