/** A backfill's visit to 1 entity: the system method that the entity runs, and the check of its result. */
import type { BackfillFailure } from "../../cluster/backfill-progress.ts";
import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import { type ErrorCode, formatFailure, isShardlingError, getErrorMessage } from "../../core/errors.ts";
import { formatEntityLabel } from "../../core/ids.ts";
import { iterateAttempts } from "../../core/retry.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { Method } from "../../entity/definition.ts";
import type { CallTarget } from "../../rpc/calls.ts";
import { BACKFILL_INDEXES } from "../../rpc/system-methods.ts";
import { decodeEntityRecord, type EntityRecord } from "../../store/records/entity-record.ts";
import { type IndexRow, isSameRow } from "../../store/records/index-row.ts";
import { getEntityPath, RECORD_PREFIX } from "../../store/records/keys.ts";
import { hasIndexUpdateFrom } from "../../store/records/pending-work.ts";
import type { Store } from "../../store/store.ts";
import { HandlerContext } from "../handlers/context.ts";
import type { PeerClient } from "../node/peer-client.ts";
import { readClaim } from "./claims.ts";
import { computeRows } from "./row-changes.ts";

const VISIT_TIMEOUT_MS = 10_000;
const DELIVERY_POLL_POLICY = { initialDelayMs: 10, maxDelayMs: 500, timeoutMs: VISIT_TIMEOUT_MS };
const MAX_ERROR_LENGTH = 500;
/** These last until the entity or the code changes. */
const PERMANENT_CODES = new Set<ErrorCode>([
  "rejected",
  "invalid_input",
  "too_large",
  "unreadable",
  "quarantined",
]);

interface VisitReply {
  /** The entity's wall time. */
  at: number;
  uniqueRows: IndexRow[];
}

/**
 * Its input is the `token` of a `BackfillVisit`. It writes the record even if no row changes, so that a delayed write of
 * a node with the old definitions conflicts.
 */
export const backfillMethod: Method = {
  name: BACKFILL_INDEXES,
  kind: "command",
  schema: undefined,
  run(ctx: HandlerContext): VisitReply {
    const execution = HandlerContext.getExecution(ctx);
    const rows = execution.exists ? computeRows(execution, decodeValue(execution.source.state!)) : [];
    // The reply is stored for deduplication, so it omits the values.
    const uniqueRows = rows.filter(({ isUnique }) => isUnique).map((row) => ({ ...row, value: "" }));
    return { at: execution.wallNow, uniqueRows };
  },
};

export interface VisitServices {
  readonly runtime: Runtime;
  readonly store: Store;
  readonly peerClient: PeerClient;
}

/** Limits the concurrent calls and store reads of all visits. A visit that waits for a delivery does not count. */
export type RequestLimiter = <Result>(sendRequest: () => Promise<Result>) => Promise<Result>;

/** With `duplicateIndexes`, the entity has its rows in all other indexes. */
export type VisitFailure = BackfillFailure & { duplicateIndexes?: readonly string[] };

/** Resolves to undefined once the indexes have all of the entity's rows. Never rejects. */
export async function backfillEntity(
  services: VisitServices,
  target: CallTarget,
  token: string,
  runLimited: RequestLimiter,
): Promise<VisitFailure | undefined> {
  const { store, peerClient } = services;
  const { type, id: idText, composite } = target;
  try {
    const input = encodeValue(token, "token");
    const { at, uniqueRows } = (await runLimited(() =>
      peerClient
        .getRpcClient(0)
        .call(target, BACKFILL_INDEXES, input, { timeoutMs: VISIT_TIMEOUT_MS }, decodeValue),
    )) as VisitReply;
    const storedRows = (await waitForDelivery(services, target, at, runLimited))?.indexRows ?? [];
    const missingRows = uniqueRows.filter((row) => !storedRows.some((other) => isSameRow(row, other)));
    if (missingRows.length === 0) return undefined;
    const { holder } = await runLimited(() => readClaim(store, type, missingRows[0]!));
    if (!holder || holder.idText === idText) throw new Error("a key changed during the visit");
    const labels = [idText, holder.idText].map((id) => formatEntityLabel(type, { id, composite }));
    const error = `${labels.join(" and ")} have the same key in the unique index ${holder.row.index}`;
    return { idText, error, isTransient: false, duplicateIndexes: missingRows.map(({ index }) => index) };
  } catch (error) {
    const isPermanent = isShardlingError(error) && PERMANENT_CODES.has(error.code);
    const message = isShardlingError(error) ? formatFailure(error) : getErrorMessage(error);
    return { idText, error: message.slice(0, MAX_ERROR_LENGTH), isTransient: !isPermanent };
  }
}

/** Returns the stored record once it has no index update from the wall time `at` or earlier. */
async function waitForDelivery(
  { runtime, store }: VisitServices,
  target: CallTarget,
  at: number,
  runLimited: RequestLimiter,
): Promise<EntityRecord | undefined> {
  const label = formatEntityLabel(target.type, target);
  for await (const _ of iterateAttempts(runtime, DELIVERY_POLL_POLICY)) {
    const stored = await runLimited(() => store.get(RECORD_PREFIX + getEntityPath(target.type, target.id)));
    const record = stored && decodeEntityRecord(stored.value, `the record of ${label}`);
    if (!record || !hasIndexUpdateFrom(record.outbox, at)) return record;
  }
  throw new Error(`the index updates of ${label} were not delivered within ${VISIT_TIMEOUT_MS} ms`);
}
