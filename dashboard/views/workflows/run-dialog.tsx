/** Shows a run's status and steps, and follows the run until it has ended. */
import { useEffect } from "preact/hooks";
import { formatId, formatNumber } from "../../../core/format.ts";
import type { WorkflowStep } from "../../../entity/workflow-status.ts";
import { hasRunEnded } from "../../../rpc/workflow-protocol.ts";
import { formatDateTime, formatInlineJson, formatSentence } from "../../data/display-text.ts";
import { usePages } from "../../data/use-pages.ts";
import { useRequest } from "../../data/use-request.ts";
import { createRunActions, readRunStatus, readStepPage, type RunReference } from "../../data/workflows.ts";
import { Dialog } from "../dialog.tsx";
import { PagedTable } from "../paged-table.tsx";
import type { DialogOpeners } from "../panel-props.ts";
import { type Column, createTextColumn } from "../table.tsx";
import { DateTime, FieldList } from "../text.tsx";
import { StatusTag } from "./run-status.tsx";

const POLL_INTERVAL_MS = 1000;

type RunDetails = Awaited<ReturnType<typeof readRunStatus>>;

function formatStepDetail({ kind, result, error, wakeAt }: WorkflowStep): string {
  const wakeEvent = kind === "sleep" ? "ends" : kind === "signal" ? "times out" : "next attempt";
  const lines = [
    result !== undefined && formatInlineJson(result),
    error?.message,
    wakeAt !== undefined && `${wakeEvent} at ${formatDateTime(wakeAt)}`,
  ];
  return lines.filter(Boolean).join("\n") || "-";
}

const STEP_COLUMNS: Column<WorkflowStep>[] = [
  createTextColumn("Step", ({ name }) => formatId(name)),
  createTextColumn("Kind", ({ kind, target }) => (target ? `${kind} ${target}` : kind)),
  { title: "Status", renderCell: ({ status }) => <StatusTag status={status} /> },
  { title: "Updated", renderCell: ({ updatedAt }) => <DateTime time={updatedAt} /> },
  { title: "Retries", class: "numeric", renderCell: ({ retryCount }) => formatNumber(retryCount) },
  createTextColumn("Detail", formatStepDetail),
];

function RunSummary({ details }: { details: RunDetails }) {
  const { status, version, startedAt, updatedAt, wakeAt, result, error } = details;
  const fields = {
    Version: `${version}`,
    Started: formatDateTime(startedAt),
    [hasRunEnded(status) ? "Ended" : "Updated"]: formatDateTime(updatedAt),
    ...(wakeAt !== undefined && { Resumes: `by ${formatDateTime(wakeAt)}` }),
    ...(status === "completed" && { Result: formatInlineJson(result) }),
    ...(error && { Cause: error.message }),
  };
  return (
    <>
      <p role="status">
        <StatusTag status={status} />
      </p>
      <FieldList fields={fields} />
    </>
  );
}

/** Each page reads the run's whole journal, so it is read again only after the run has changed. */
function StepList({ run, details }: { run: RunReference; details: RunDetails }) {
  const { status, updatedAt, stepCount, pendingSteps } = details;
  const pages = usePages((cursor: string | undefined) => readStepPage(run, cursor), {
    queryKey: "",
    revision: [status, updatedAt, stepCount, ...pendingSteps].join(),
  });
  return (
    <section>
      <h3>Steps</h3>
      <PagedTable
        label="Steps"
        pages={pages}
        columns={STEP_COLUMNS}
        getRowKey={({ name }) => name}
        emptyText="None."
      />
    </section>
  );
}

type Props = Pick<DialogOpeners, "openActionDialog"> & { run: RunReference; onClose: () => void };

export function RunDialog({ run, openActionDialog, onClose }: Props) {
  const { result: details, error, isLoading, reload } = useRequest(() => readRunStatus(run), [run]);
  const shouldPoll = !isLoading && details !== undefined && !hasRunEnded(details.status);
  useEffect(() => {
    const timer = shouldPoll ? setTimeout(reload, POLL_INTERVAL_MS) : undefined;
    return () => clearTimeout(timer);
  }, [shouldPoll, details]);
  const buttons = (
    <>
      {!details || hasRunEnded(details.status) ? <button onClick={reload}>Refresh</button> : null}
      {details &&
        createRunActions(run, details).map((action) => (
          <button key={action.verb} onClick={() => openActionDialog(action, reload)}>
            {action.verb}…
          </button>
        ))}
    </>
  );
  return (
    <Dialog
      title={`workflow ${run.workflow} ${formatId(run.id)}`}
      isWide
      status={isLoading && !details ? "Loading…" : undefined}
      error={error && formatSentence(error.message)}
      buttons={buttons}
      onClose={onClose}
    >
      {details && <RunSummary details={details} />}
      {details && <StepList run={run} details={details} />}
    </Dialog>
  );
}
