/** Retries for jobs that scan a whole store, such as a migration or an import, which 1 failed request must not abort. */
import { isUnreadableError } from "../../core/errors.ts";
import { type RetryPolicy, retryWithBackoff } from "../../core/retry.ts";
import type { Runtime } from "../../core/runtime.ts";
import { listPages, type Page, type Store, type WriteResult } from "../store.ts";
import { assertNotUnknown } from "../write-result.ts";

const BULK_RETRY_POLICY: RetryPolicy = {
  initialDelayMs: 50,
  maxDelayMs: 2000,
  // Longer than a leader election or a server restart.
  timeoutMs: 30_000,
  shouldRetry: (error) => !isUnreadableError(error),
};

export function retryRead<Result>(runtime: Runtime, read: () => Promise<Result>): Promise<Result> {
  return retryWithBackoff(runtime, BULK_RETRY_POLICY, read);
}

/** Retries an unknown outcome. Resolves with false after a conflict, which an earlier attempt may have caused. */
export function retryWrite(runtime: Runtime, write: () => Promise<WriteResult>): Promise<boolean> {
  return retryWithBackoff(runtime, BULK_RETRY_POLICY, async () => {
    const result = await write();
    assertNotUnknown(result);
    return result.outcome === "accepted";
  });
}

export function listPagesWithRetry(runtime: Runtime, store: Store, prefix: string): AsyncIterable<Page> {
  return listPages({ list: (...parameters) => retryRead(runtime, () => store.list(...parameters)) }, prefix);
}
