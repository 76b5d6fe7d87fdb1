/** What the commands and queries of a run share. */
import { type ErrorCode, ShardlingError } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { WorkflowNotFoundError } from "../../entity/workflow-status.ts";
import type { Execution } from "../handlers/execution.ts";
import { FrameworkError } from "../handlers/handler-errors.ts";
import { decodeRunState, type RunState } from "./stored-run.ts";

/** It bypasses `ctx.state`, which a command would encode again. */
export function readRunState(execution: Execution): RunState {
  const { source, entity } = execution;
  if (source.state !== undefined) return decodeRunState(source.state);
  // Like a denial, it is not stored under an idempotency key: a webhook may be delivered again after the run has started.
  execution.isAwaitingAuthorization = execution.method.kind === "command";
  const { name } = entity.definition.workflow!;
  throw new WorkflowNotFoundError({}, `workflow ${name} has no run with the id ${quote(entity.idText)}`);
}

export function refuseCall({ label }: Execution, code: ErrorCode, reason: string): never {
  throw new FrameworkError({ code, message: `${label}: ${reason}` });
}

/** Converts a validation error to the caller's `invalid_input`. */
export function checkArgument<Result>(execution: Execution, check: () => Result): Result {
  try {
    return check();
  } catch (error) {
    if (error instanceof ShardlingError) refuseCall(execution, error.code, error.message);
    throw error;
  }
}
