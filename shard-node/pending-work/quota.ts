import type { Failure } from "../../core/errors.ts";
import { createOverloadFailure } from "../../rpc/replies.ts";
import type { HandlerInvocation, RemoteInvocation } from "../activation/invocation.ts";
import {
  DEAD_LETTER_OVERHEAD_BYTES,
  getCommandLimitError,
  MAX_BYTES_WITH_RESERVE,
  getItemSize,
  MAX_PENDING_BYTES,
  MAX_PENDING_ITEMS,
  PENDING_WORK_LIMITS,
} from "./limits.ts";
import type { PendingWork, PendingWorkChange } from "./pending-work.ts";

/**
 * The multiple of the limits up to which a command may add pending work. Work in progress gets more than new work, or
 * an outbox full of sends whose handlers also send could never drain.
 */
const QUOTA_FACTOR_BY_ORIGIN = { client: 1, otherEntity: 1.1, sameEntity: 1.25 };

/** For the name of a field of a new item, and a value that is not a string. */
const MAX_FIELD_OVERHEAD_BYTES = 64;

export interface Usage {
  itemCount: number;
  sizeBytes: number;
}

function getQuotaFactor(invocation: HandlerInvocation, { callerId }: PendingWork): number {
  if (invocation.kind === "stored" || invocation.call.caller === callerId)
    return QUOTA_FACTOR_BY_ORIGIN.sameEntity;
  return invocation.kind === "send" ? QUOTA_FACTOR_BY_ORIGIN.otherEntity : QUOTA_FACTOR_BY_ORIGIN.client;
}

export function measureGrowth(pendingWork: PendingWork | undefined, changes: readonly PendingWorkChange[]) {
  const growth = { itemCount: 0, sizeBytes: 0 };
  const countItem = (item: object | undefined, sign: 1 | -1) => {
    if (!item) return;
    growth.itemCount += sign;
    growth.sizeBytes += sign * getItemSize(item);
  };
  for (const change of changes) {
    if (change.kind === "add") countItem(change.item, 1);
    if (change.kind === "remove") countItem(change.item, -1);
    if (change.kind === "cancel-timer") countItem(pendingWork?.commands.get(change.name), -1);
    if (change.kind === "schedule-timer") {
      countItem(change.timer, 1);
      countItem(pendingWork?.commands.get(change.timer.name), -1);
    }
  }
  return growth;
}

/** Nearly every command passes this check, which needs no encoding. JSON takes at most 6 bytes per code unit. */
function isFarBelowQuota(
  pendingWork: PendingWork | undefined,
  changes: readonly PendingWorkChange[],
): boolean {
  let maxBytes = pendingWork?.sizeBytes ?? 0;
  for (const change of changes) {
    if (change.kind !== "add" && change.kind !== "schedule-timer") continue;
    const item: Record<string, unknown> = change.kind === "add" ? change.item : change.timer;
    for (const name in item) {
      const field = item[name];
      maxBytes += MAX_FIELD_OVERHEAD_BYTES + (typeof field === "string" ? 6 * field.length : 0);
    }
  }
  return maxBytes <= MAX_PENDING_BYTES && (pendingWork?.itemCount ?? 0) + changes.length <= MAX_PENDING_ITEMS;
}

function exceedsQuota(usage: Usage, growth: Usage, quotaFactor: number): boolean {
  return (
    (growth.itemCount > 0 && usage.itemCount + growth.itemCount > MAX_PENDING_ITEMS * quotaFactor) ||
    (growth.sizeBytes > 0 && usage.sizeBytes + growth.sizeBytes > MAX_PENDING_BYTES * quotaFactor)
  );
}

function fitsInReserve({ itemCount, sizeBytes, deadLetters }: PendingWork, growth: Usage): boolean {
  const overheadBytes = DEAD_LETTER_OVERHEAD_BYTES * (itemCount - deadLetters.size + growth.itemCount);
  return sizeBytes + growth.sizeBytes + overheadBytes <= MAX_BYTES_WITH_RESERVE;
}

const formatUsage = ({ itemCount, sizeBytes }: Usage) => `it has ${itemCount} items of ${sizeBytes} bytes`;

const createFullOutboxFailure = (label: string, usage: Usage) =>
  createOverloadFailure(
    `${label}: the outbox is full; ${formatUsage(usage)}, and an entity may hold ${PENDING_WORK_LIMITS}`,
  );

/** For a command in a transaction. If an outbox has sent that transaction, it may be this entity's. */
export function getTransactionQuotaError(
  usage: Usage,
  growth: Usage,
  isSend: boolean,
  { method, entity }: Pick<HandlerInvocation, "method" | "entity">,
): Failure | undefined {
  if (!exceedsQuota(usage, growth, QUOTA_FACTOR_BY_ORIGIN[isSend ? "sameEntity" : "client"]))
    return undefined;
  const label = `${method.name} on ${entity.label}`;
  const limitError = getCommandLimitError(growth.itemCount, growth.sizeBytes);
  return limitError
    ? { code: limitError.code, message: `${label}: ${limitError.message}` }
    : createFullOutboxFailure(label, usage);
}

/** For a send whose handler exceeds the quota. It waits, unless waiting would never end. */
function decideOnSend(
  pendingWork: PendingWork,
  growth: Usage,
  { call, startedAt }: RemoteInvocation,
): "accept" | "wait" | "fail" {
  const { outbox, deadLetters, deadlockDetector } = pendingWork;
  const deadLetterUsage = { itemCount: deadLetters.size, sizeBytes: deadLetters.sizeBytes };
  // Only an operator removes dead letters.
  const isFullOfDeadLetters =
    outbox.size === 0 && exceedsQuota(deadLetterUsage, growth, QUOTA_FACTOR_BY_ORIGIN.otherEntity);
  const stage = isFullOfDeadLetters ? "fail-sends" : deadlockDetector?.getStage(call.caller, startedAt);
  if (!stage) return "wait";
  if (fitsInReserve(pendingWork, growth)) return "accept";
  deadlockDetector?.recordReserveExhausted();
  return stage === "fail-sends" ? "fail" : "wait";
}

/** Returns an error if the entity's pending work cannot grow by the `changes` that the handler of `invocation` made. */
export function getQuotaError(
  pendingWork: PendingWork | undefined,
  changes: readonly PendingWorkChange[],
  invocation: HandlerInvocation,
): Failure | undefined {
  if (isFarBelowQuota(pendingWork, changes)) return undefined;
  const growth = measureGrowth(pendingWork, changes);
  // The same commit removes the inbox message that the command handles.
  const isInboxMessage = invocation.kind === "stored" && invocation.item.kind === "inbox";
  if (isInboxMessage) growth.sizeBytes -= getItemSize(invocation.item);
  const { method, entity } = invocation;
  const limitError = getCommandLimitError(growth.itemCount, growth.sizeBytes);
  if (limitError)
    return { code: limitError.code, message: `${method.name} on ${entity.label}: ${limitError.message}` };
  if (!pendingWork || !exceedsQuota(pendingWork, growth, getQuotaFactor(invocation, pendingWork)))
    return undefined;
  // The outbox cannot drain until the results of its sends have been handled.
  if (isInboxMessage && fitsInReserve(pendingWork, growth)) return undefined;

  const label = `${method.name} on ${entity.label}`;
  const refusal = createFullOutboxFailure(label, pendingWork);
  if (invocation.kind !== "send") return refusal;
  const decision = decideOnSend(pendingWork, growth, invocation);
  if (decision === "accept") return undefined;
  // Unlike `overloaded`, this is stored as the send's reply, so no other attempt of the send can be applied.
  if (decision === "fail")
    return {
      code: "too_large",
      message: `not applied, outbox cannot drain: ${label}; ${formatUsage(pendingWork)}`,
    };
  const probe = pendingWork.deadlockDetector?.createProbe(
    invocation.call.caller,
    pendingWork.outbox.toArray(),
  );
  return { ...refusal, fullOutbox: { probe } };
}
