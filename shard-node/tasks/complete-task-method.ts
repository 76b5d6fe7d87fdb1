import { RetryableError } from "../../entity/retryable-error.ts";
import { COMPLETE_TASK } from "../../rpc/system-methods.ts";
import { definePendingWorkCommand } from "../pending-work/operator-methods.ts";
import { getCompletionChanges, NO_SPACE_ERROR, type TaskCompletion } from "./task-completion.ts";

/** Receives the outcome of an attempt that ended while its entity was not active on the attempt's node. */
export const completeTaskMethod = definePendingWorkCommand<TaskCompletion>(
  COMPLETE_TASK,
  (pendingWork, completion, { wallNow }) => {
    const changes = getCompletionChanges(pendingWork, completion, wallNow);
    if (changes) return [changes];
    throw new RetryableError(NO_SPACE_ERROR);
  },
);
