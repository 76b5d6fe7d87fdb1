/**
 * Reads the claims that a command needs, after its handler has returned and before its changes are applied. The entity's
 * next command waits, so a duplicate rejects only its own command, and no other command has seen its state.
 */
import { encodeJson } from "../../core/codec/json-text.ts";
import { getErrorMessage, isUnreadableError } from "../../core/errors.ts";
import type { Runtime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import { DuplicateKeyError } from "../../entity/indexes.ts";
import { claimCodec, type IndexRow } from "../../store/records/index-row.ts";
import type { Store } from "../../store/store.ts";
import type { HandlerResult, ReturnedResult } from "../handlers/execute-handler.ts";
import type { HandlerCall } from "../handlers/handler-call.ts";
import type { ClaimWrite } from "../persistence/change-set.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";
import { readClaim } from "./claims.ts";
import type { IndexStatus } from "./index-status.ts";

/** So that the claims of 1 group commit fit in a store commit beside its pages. */
const MAX_UNWRITTEN_CLAIMS = 64;

export interface ClaimServices {
  readonly runtime: Runtime;
  readonly store: Store;
  readonly indexStatus: IndexStatus;
}

/** Returns the id of the entity that holds the key of `row`, given the one that the store shows. */
type HolderLookup = (row: IndexRow, storedHolder: string | undefined) => string | undefined;

/** Never rejects. A "returned" result has `claimWrites` in place of `claimRequests`. */
export async function checkClaims(
  services: ClaimServices,
  call: HandlerCall,
  record: Pick<LoadedRecord, "unwrittenClaims">,
  result: ReturnedResult,
  findHolder: HolderLookup = (_row, storedHolder) => storedHolder,
): Promise<HandlerResult> {
  const { runtime } = services;
  const label = `${call.method.name} on ${call.entity.label}`;
  const remainingMs = Math.max(0, call.deadline - runtime.now());
  try {
    if ((record.unwrittenClaims?.size ?? 0) >= MAX_UNWRITTEN_CLAIMS)
      throw new Error(`${MAX_UNWRITTEN_CLAIMS} keys of earlier commands are not stored yet`);
    return await withTimeout(
      runtime,
      remainingMs,
      resolveRequests(services, call, label, result, findHolder),
      () => {
        throw new Error(`the store did not reply by the deadline (timeoutMs ${call.timeoutMs})`);
      },
    );
  } catch (error) {
    const message = `${label} cannot check a unique index: ${getErrorMessage(error)}`;
    return {
      outcome: "read-failed",
      error: { code: isUnreadableError(error) ? "unreadable" : "unavailable", message },
    };
  }
}

async function resolveRequests(
  { store, indexStatus }: ClaimServices,
  { entity }: HandlerCall,
  label: string,
  result: ReturnedResult,
  findHolder: HolderLookup,
): Promise<HandlerResult> {
  const { claimRequests: requests = [], ...changes } = result.changes;
  const { definition, idText } = entity;
  // An entity that the backfill has not visited may have the key. This precedes the reads, which must follow the backfill.
  for (const { row, isNewKey } of requests)
    if (isNewKey && !indexStatus.hasReached(definition, row.index, "scanned"))
      throw new Error(
        `index ${row.index} accepts no new key until its backfill has visited every ${definition.name}`,
      );
  const claims = await Promise.all(requests.map(({ row }) => readClaim(store, definition.name, row)));
  const claimWrites: ClaimWrite[] = [];
  for (const [requestIndex, { row, isNewKey }] of requests.entries()) {
    const { key, revision, holder } = claims[requestIndex]!;
    if ((findHolder(row, holder?.idText) ?? idText) === idText) {
      claimWrites.push({ key, value: encodeJson(claimCodec, { idText }), expected: revision });
    } else if (isNewKey) {
      const reason = `another ${definition.name} has the same key in the unique index ${row.index}`;
      const { code, cause } = new DuplicateKeyError({ index: row.index }, reason);
      return { outcome: "threw", error: { code, message: `${label}: ${reason}`, cause } };
    } else {
      // The duplicate predates the command. The entity stays usable without the row, and the backfill reports it.
      changes.indexRows = changes.indexRows!.filter((other) => other !== row);
      const visit = changes.backfillVisit;
      if (visit) visit.duplicateIndexes = [...(visit.duplicateIndexes ?? []), row.index];
    }
  }
  return { ...result, changes: { ...changes, claimWrites } };
}
