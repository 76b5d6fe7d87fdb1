import type { CommitResult, Revision, WriteResult } from "./store.ts";

export function createWriteResult(isAccepted: boolean, revision: Revision): WriteResult {
  return isAccepted ? { outcome: "accepted", revision } : { outcome: "conflict" };
}

export function createUnknownResult(cause: unknown): Extract<WriteResult, { outcome: "unknown" }> {
  return { outcome: "unknown", cause };
}

/** Throws the cause of an unknown outcome. */
export function assertNotUnknown(result: WriteResult): void {
  if (result.outcome === "unknown") throw result.cause;
}

/** For a commit of 1 operation. */
export function toWriteResult(result: CommitResult): WriteResult {
  return result.outcome === "accepted" ? { outcome: "accepted", revision: result.revisions[0]! } : result;
}
