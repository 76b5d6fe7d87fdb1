/** The progress of a type's index backfill, in the cluster's store, so that another node can resume it. */
import * as codec from "../core/codec/codec.ts";
import { readRecord } from "../store/access/read-record.ts";
import type { Store } from "../store/store.ts";

export interface BackfillFailure {
  idText: string;
  error: string;
  /** The entity was not reached. */
  isTransient: boolean;
}

export interface BackfillProgress {
  backfillId: number;
  /** The number of earlier listings. See `hasOmittedFailures`. */
  pass: number;
  /** Of the store's listing of the type's records. */
  cursor?: string | undefined;
  isListingComplete: boolean;
  entityCount: number;
  /** The entities that are retried. */
  failures: readonly BackfillFailure[];
  /** `failures` was full, so the listing must be repeated. */
  hasOmittedFailures: boolean;
  /** The indexes that lack a row because of a failure that is not transient. */
  blockedIndexes: readonly string[];
}

export const backfillProgressCodec = codec.object<BackfillProgress>({
  backfillId: ["backfill", codec.number],
  pass: ["pass", codec.number],
  cursor: ["cursor", codec.optional(codec.string)],
  isListingComplete: ["listed", codec.boolean],
  entityCount: ["entities", codec.number],
  failures: [
    "failures",
    codec.array(
      codec.object<BackfillFailure>({
        idText: ["id", codec.string],
        error: ["error", codec.string],
        isTransient: ["transient", codec.boolean],
      }),
    ),
  ],
  hasOmittedFailures: ["omitted", codec.boolean],
  blockedIndexes: ["blocked", codec.array(codec.string)],
});

export const getBackfillKey = (type: string) => `backfill/${type}`;

export function createBackfillProgress(backfillId: number, pass = 0): BackfillProgress {
  return {
    backfillId,
    pass,
    isListingComplete: false,
    entityCount: 0,
    failures: [],
    hasOmittedFailures: false,
    blockedIndexes: [],
  };
}

/** A damaged record, or that of another backfill, counts as no progress. */
export async function readBackfillProgress(
  store: Store,
  type: string,
  backfillId: number,
): Promise<BackfillProgress> {
  const { value } = await readRecord(store, "get", getBackfillKey(type), backfillProgressCodec);
  return value?.backfillId === backfillId ? value : createBackfillProgress(backfillId);
}
