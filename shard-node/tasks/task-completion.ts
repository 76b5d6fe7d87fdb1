/** Turns the outcome of an attempt into the one commit that removes or postpones the task, and queues its result. */
import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import { type Failure, formatFailure } from "../../core/errors.ts";
import type { TaskFailure } from "../../entity/context.ts";
import { decodeFailure } from "../../rpc/replies.ts";
import type { StoredTask } from "../../store/records/pending-work.ts";
import { toReportedError } from "../outbox/reported-error.ts";
import { MAX_PENDING_BYTES } from "../pending-work/limits.ts";
import type { PendingWork, PendingWorkChange } from "../pending-work/pending-work.ts";

export const NO_SPACE_ERROR = `the result cannot be stored while pending work exceeds ${MAX_PENDING_BYTES} bytes`;

export interface TaskCompletion {
  sequence: number;
  /** A sequence is reused if the record is deleted and created again. */
  taskId: string;
  /** `ctx.attempt`. */
  attempt: number;
  /** `result` and `failure` are encoded. `retryAt` is undefined if the failure is final. */
  outcome: { result: string } | { failure: string; retryAt?: number | undefined };
}

/** Returns the argument of `onError`, or undefined if the task has none or it exceeds the limits of a value. */
export function encodeTaskFailure(
  task: StoredTask,
  attemptCount: number,
  error: Failure,
): string | undefined {
  if (task.onError === undefined) return undefined;
  try {
    const failure: TaskFailure = {
      task: task.name,
      input: decodeValue(task.input),
      idempotencyKey: task.id,
      attemptCount,
      error: toReportedError(error),
    };
    return encodeValue(failure, "failure");
  } catch {
    return undefined;
  }
}

/** Returns no changes for a duplicate, and undefined if the record has no space for the result yet. */
export function getCompletionChanges(
  pendingWork: PendingWork | undefined,
  { sequence, taskId, attempt, outcome }: TaskCompletion,
  wallNow: number,
): PendingWorkChange[] | undefined {
  const task = pendingWork?.outbox.get(sequence);
  if (!pendingWork || task?.kind !== "task" || task.id !== taskId) return [];
  const removal: PendingWorkChange = { kind: "remove", item: task };
  const queueCommand = (method: string | undefined, input: string): PendingWorkChange[] | undefined => {
    if (method === undefined || pendingWork.isPurged(task)) return [removal];
    const { metadata } = task;
    const item = { kind: "inbox", method, input, metadata, at: 0, receivedAt: wallNow } as const;
    return pendingWork.canAcceptResult(task, item) ? [removal, { kind: "add", item }] : undefined;
  };
  if ("result" in outcome) return queueCommand(task.replyTo, outcome.result);

  if (attempt <= (task.failures ?? 0)) return [];
  const { retryAt } = outcome;
  const failure = decodeFailure(outcome.failure);
  const error = formatFailure(failure);
  if (retryAt !== undefined)
    return [
      { kind: "replace", item: { ...task, failures: attempt, retryAt, lease: undefined } },
      { kind: "record-delivery-error", sequence, error, code: failure.code },
    ];
  const input = encodeTaskFailure(task, attempt, failure);
  return input
    ? queueCommand(task.onError, input)
    : [removal, { kind: "add-dead-letter", item: task, error, at: wallNow }];
}
