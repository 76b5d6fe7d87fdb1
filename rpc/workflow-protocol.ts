/**
 * On the wire, a workflow is an entity type and a run is its entity. So routers route, limit and retry its calls like
 * any others, and the shard table's type catalog lists the workflows.
 */
import type { RunError, RunStatus, WorkflowStatus, WorkflowStep } from "../entity/workflow-status.ts";

export { getWorkflowName, getWorkflowType, listWorkflowNames } from "../core/workflow-type.ts";

/** The id on which to call `listRuns`. A run may have it too. */
export const RUN_LISTING_ID = "(list)";

/** `limit` is 1 to 1,000, and 100 by default. */
interface PageQuery {
  limit?: number | undefined;
  cursor?: string | undefined;
}

/** Only the last page has no cursor. An earlier one may have fewer than `limit` items, or none. */
interface ResultPage<Item> {
  items: Item[];
  cursor?: string;
}

export interface RunQuery extends PageQuery {
  /** Default: runs of every status. */
  status?: RunStatus | undefined;
}

export interface RunOutcome {
  status: RunStatus;
  result?: unknown;
  error?: RunError;
}

/** The public methods of a run. All but `start` and `listRuns` fail with `WorkflowNotFoundError` if it does not exist. */
export interface RunMethods {
  /** Returns false, and changes nothing, if the run exists. */
  start(input: unknown): boolean;
  /** Returns false if the run has ended, and cannot be retried. */
  sendSignal(signal: { name: string; value?: unknown }): boolean;
  /** Returns false if the run has ended. `force` ends it at once, without compensation. */
  cancel(options?: { force?: boolean | undefined }): boolean;
  /** Resumes a paused or failed run, and otherwise fails with `invalid_input`. */
  retry(): void;
  getStatus(): WorkflowStatus;
  getSteps(page?: PageQuery): ResultPage<WorkflowStep>;
  /** Waits for up to 1 s until the run has ended or is paused. As a live query, it does not wait. */
  getOutcome(): RunOutcome;
  listRuns(query?: RunQuery): ResultPage<WorkflowStatus>;
}

/** False if only a call can change the status. */
export const isRunInProgress = (status: RunStatus) => status === "running" || status === "waiting";

export const hasRunEnded = (status: RunStatus) => status !== "paused" && !isRunInProgress(status);
