import type { BackoffPolicy } from "../../core/retry.ts";
import type { StoredValue } from "../../store/store.ts";

/** Each step of a record's write is retried without limit, until it succeeds or its `WriteRetry` is aborted. */
export const WRITE_BACKOFF: BackoffPolicy = { initialDelayMs: 20, maxDelayMs: 1000 };

export interface WriteRetry {
  /** True once the record has been discarded. The name lets it serve as a `BackoffPolicy.signal`. */
  readonly aborted: boolean;
  /** Call it after each attempt that the store failed. */
  recordWriteFailure(cause: unknown): void;
}

/** What it takes to determine the outcome of a record's write. */
export interface RecordOwner extends WriteRetry {
  /** Returns the record to load, given that its key has just been read as `stored`. */
  applyPurgeMarker(
    stored: StoredValue | undefined,
  ): Promise<StoredValue | undefined> | StoredValue | undefined;
  /** Resolves to a tombstone that stands for an absent record. */
  prepareEmptyRecord(): Promise<string>;
}
