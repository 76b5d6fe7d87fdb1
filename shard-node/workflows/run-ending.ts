/** Converts the end of a replay to the status that its run gets. */
import { encodeValue } from "../../core/codec/value-codec.ts";
import { type Failure, getErrorMessage, isShardlingError } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { encodeFailure } from "../../rpc/replies.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { ErrorReporter } from "../handlers/error-reporter.ts";
import type { PendingWork } from "../pending-work/pending-work.ts";
import type { StatusUpdate } from "./journal.ts";
import type { Replay } from "./replay.ts";
import { formatStep, type PendingStep } from "./step.ts";

/** It stands for a workflow's code in errors, the quarantine and metrics. */
export const RUN_METHOD = { name: "run" };
const MAX_LISTED_STEPS = 10;

export const CANCELLED_FAILURE = encodeFailure({ code: "cancelled", message: "the run was cancelled" });

export function listPendingSteps({ pendingSteps }: Replay): string[] {
  const names: string[] = [];
  for (const name of pendingSteps.keys()) if (names.push(name) === MAX_LISTED_STEPS) break;
  return names;
}

export function createPause(failure: Failure, replay?: Replay): StatusUpdate {
  return {
    status: "paused",
    failure: encodeFailure(failure),
    pendingSteps: replay && listPendingSteps(replay),
  };
}

/** Returns undefined while the code can continue. */
export function findRunEnding(
  errorReporter: ErrorReporter,
  entity: EntityIdentity,
  replay: Replay,
): StatusUpdate | undefined {
  const { state } = replay;
  const getFailure = (thrown: unknown) =>
    replay.findStepFailure(thrown) ??
    errorReporter.reportThrown({ entity, method: RUN_METHOD, label: entity.label }, thrown);
  switch (state.phase) {
    case "returned":
      return createCompletion(state.result);
    case "compensated": {
      if (state.isCancelled) return { status: "cancelled", failure: CANCELLED_FAILURE };
      const retryFrom = replay.findRetryIndex(state.thrown);
      return {
        status: "failed",
        failure: encodeFailure(toFinalFailure(getFailure(state.thrown))),
        retryFrom,
      };
    }
    case "compensation-failed": {
      const failure = getFailure(state.thrown);
      const message = `compensation ${quote(state.name)} failed: ${failure.message}`;
      return {
        ...createPause({ ...failure, message }, replay),
        retryFrom: replay.findRetryIndex(state.thrown),
      };
    }
    case "running":
    case "stopping":
    case "compensating": {
      if (replay.pendingSteps.size > 0) return undefined;
      const message = "the code awaits a promise that is not from ctx; move that work into ctx.runStep";
      return createPause({ code: "invalid_input", message });
    }
  }
}

function createCompletion(result: unknown): StatusUpdate {
  try {
    return { status: "completed", outcome: encodeValue({ status: "completed", result }, "outcome") };
  } catch (error) {
    const code = isShardlingError(error) ? error.code : "invalid_input";
    return createPause({ code, message: `the run's result cannot be stored: ${getErrorMessage(error)}` });
  }
}

/** A code such as `timeout` would tell the caller of `getResult` that its own call had failed, and might be retried. */
function toFinalFailure(failure: Failure): Failure {
  const { code, message, cause, errorId, handlerStack } = failure;
  return {
    code: "rejected",
    message,
    cause: cause ?? { name: "ShardlingError", message, code },
    errorId,
    handlerStack,
  };
}

/** For a call whose send has left the outbox without a reply. It may have been applied, so the code gets no failure. */
export function createLostCallPause(
  step: PendingStep,
  pendingWork: PendingWork,
  replay: Replay,
): StatusUpdate {
  const deadLetter = pendingWork.deadLetters.toArray().findLast(({ item }) => item.kind === "send");
  const message = `${formatStep(step)} has no reply: ${deadLetter?.error ?? "its dead letter was dropped"}`;
  return createPause({ code: "unavailable", message }, replay);
}
