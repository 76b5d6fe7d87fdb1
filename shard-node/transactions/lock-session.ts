import type { Failure } from "../../core/errors.ts";
import type { Operation, Revision } from "../../store/store.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import type { RecordView } from "./record-view.ts";

export interface LockRequest {
  readonly type: string;
  /** The canonical encoding. */
  readonly idText: string;
  /** The `version` of the coordinator's definition. */
  readonly version: number;
  /** How many transactions wait for the lock. */
  readonly transactionCount: number;
}

export type LockResult = RecordView | Failure;

export const isLockFailure = (result: LockResult): result is Failure => "code" in result;

/** The locks of 1 round on 1 node. Its methods are called once each, in this order, and never reject. */
export interface LockSession {
  /** Requests all locks at once, so that 2 sessions on a node never wait for each other. `waitMs` bounds the wait. */
  lockEntities(requests: readonly LockRequest[], waitMs: number): Promise<LockResult[]>;
  /**
   * `changes` has an item per request, which is undefined to release an unused entity. Resolves to an operation per used
   * entity, or to a failure if a lock was lost.
   */
  prepareWrites(changes: readonly (readonly ChangeSet[] | undefined)[]): Promise<Operation[] | Failure>;
  /** `revisions` has an item per operation if the commit was accepted. Without them, it can be called at any time. */
  finish(revisions?: readonly Revision[]): void;
}
