import { isUnreadableError } from "../../core/errors.ts";
import { iterateAttempts } from "../../core/retry.ts";
import { getIndexKey } from "../../store/records/pending-work-index.ts";
import { ABSENT, type Revision } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";
import type { WriteOutcome } from "../persistence/resolve-write-outcome.ts";
import { WRITE_BACKOFF, type WriteRetry } from "../persistence/write-retry.ts";
import { assertAccepted, createOwnershipCheck, type OwnerServices, removeKey } from "./owner-writes.ts";
import type { PurgeMarkers } from "./purge-markers.ts";

/** The last write of a purge. The index entry goes last, so that the next owner resumes the purge after a crash at any step. */
export async function removePurgedRecord(
  services: OwnerServices & { readonly purgeMarkers: PurgeMarkers },
  entity: EntityIdentity,
  record: LoadedRecord,
  expected: Revision,
  retry: WriteRetry,
): Promise<WriteOutcome> {
  const { store, purgeMarkers } = services;
  const { definition, idText, keyHash, recordKey } = entity;
  const marker = { purgeCount: record.purgeCount, spilledUntil: record.dedupTable.spilledUntil };
  const checkOwnership = createOwnershipCheck(services, retry);
  for await (const _ of iterateAttempts(services.runtime, { ...WRITE_BACKOFF, signal: retry })) {
    try {
      const stored = await store.get(recordKey);
      if (stored && stored.revision !== expected)
        return { outcome: "superseded", stored: await purgeMarkers.applyMarker(entity, stored) };
      await purgeMarkers.writeMarker(entity, marker, checkOwnership);
      if (stored) assertAccepted(await store.remove(recordKey, stored.revision), recordKey);
      await removeKey(store, getIndexKey({ type: definition.name, idText, keyHash }), checkOwnership);
      return { outcome: "accepted", revision: ABSENT };
    } catch (error) {
      if (retry.aborted) break;
      if (isUnreadableError(error)) return { outcome: "damaged", error };
      retry.recordWriteFailure(error);
    }
  }
  return { outcome: "aborted" };
}
