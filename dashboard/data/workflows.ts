/** Reads and controls workflow runs by the router's public routes, so their permission and middleware apply. */
import { formatId } from "../../core/format.ts";
import type { RunStatus, WorkflowStatus, WorkflowStep } from "../../entity/workflow-status.ts";
import { hasRunEnded, type RunOutcome } from "../../rpc/workflow-protocol.ts";
import type { Action } from "./actions.ts";
import { AdminError, requestJson } from "./admin-client.ts";
import type { RowPage } from "./use-pages.ts";

export const RUNS_PER_PAGE = 50;
const STEPS_PER_PAGE = 50;

/** Captures the signal's name from the name of a step that waits for it. */
const SIGNAL_STEP_PATTERN = /^signal(?:#\d+)?:(.*)/s;

export interface RunReference {
  workflow: string;
  id: string;
}

type Query = Record<string, string | number | boolean | undefined>;

function createPath(segments: string[], query: Query): string {
  const parameters = Object.entries(query).flatMap(([name, value]) =>
    value === undefined ? [] : [[name, `${value}`]],
  );
  return `v1/workflows/${segments.map(encodeURIComponent).join("/")}?${new URLSearchParams(parameters)}`;
}

/** The id is in the query, because a browser removes an id such as ".." from a path. */
const createRunPath = ({ workflow, id }: RunReference, segments: string[] = [], query: Query = {}) =>
  createPath([workflow, "-", ...segments], { id, ...query });

async function readPage<Row>(path: string): Promise<RowPage<Row, string>> {
  const { items, cursor } = await requestJson<{ items: Row[]; cursor?: string }>(path, { method: "GET" });
  return { rows: items, nextCursor: cursor };
}

export const readRunPage = (workflow: string, status: RunStatus | undefined, cursor: string | undefined) =>
  readPage<WorkflowStatus>(createPath([workflow], { status, limit: RUNS_PER_PAGE, cursor }));

export const readStepPage = (run: RunReference, cursor: string | undefined) =>
  readPage<WorkflowStep>(createRunPath(run, ["steps"], { limit: STEPS_PER_PAGE, cursor }));

/** `result` is set only for a completed run. */
export async function readRunStatus(run: RunReference): Promise<WorkflowStatus & Pick<RunOutcome, "result">> {
  const status = await requestJson<WorkflowStatus>(createRunPath(run), { method: "GET" });
  if (status.status !== "completed") return status;
  const { result } = await requestJson<RunOutcome>(createRunPath(run, ["result"]), { method: "GET" });
  return { ...status, result };
}

/** The idempotency key makes a proxy's retry harmless. */
async function sendCommand(path: string, outcome: string, body = ""): Promise<string> {
  // `crypto.randomUUID` does not exist on plain HTTP.
  const headers = { "idempotency-key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const { accepted } = await requestJson<{ accepted: boolean }>(path, { body, headers });
  if (accepted) return outcome;
  throw new AdminError("the run has already ended", "rejected", "no");
}

/** Returns the actions that the run's status allows. */
export function createRunActions(run: RunReference, { status, pendingSteps }: WorkflowStatus): Action[] {
  const commonFields = { details: { Workflow: run.workflow, Run: formatId(run.id) } };
  const awaitedSignal = pendingSteps.map((name) => SIGNAL_STEP_PATTERN.exec(name)?.[1]).find(Boolean);
  const signal: Action = {
    ...commonFields,
    verb: "Send signal",
    description: "Sends a signal. If the run is not waiting for it yet, it keeps the signal until it is.",
    inputs: [
      { kind: "text", name: "name", label: "Signal name", defaultValue: awaitedSignal },
      { kind: "json", name: "value", label: "Value, as JSON (optional)" },
    ],
    // The router parses the value, and refuses a number that parsing would change.
    run: ({ name = "", value }) => sendCommand(createRunPath(run, ["signals", name]), "Sent.", value),
  };
  const cancel: Action = {
    ...commonFields,
    verb: "Cancel run",
    description:
      "Aborts the run's pending steps, and then runs its compensations in reverse order. This cannot be undone.",
    inputs: [{ kind: "checkbox", name: "force", label: "End it at once, without compensation" }],
    run: ({ force }) =>
      sendCommand(createRunPath(run, ["cancel"], { force: force !== undefined }), "Cancellation accepted."),
  };
  const retry: Action = {
    ...commonFields,
    verb: "Retry run",
    description: "Resumes the run with the current code. Its completed steps do not run again.",
    run: () => sendCommand(createRunPath(run, ["retry"]), "Resumed."),
  };
  return [
    ...(hasRunEnded(status) ? [] : [signal, cancel]),
    ...(status === "paused" || status === "failed" ? [retry] : []),
  ];
}
