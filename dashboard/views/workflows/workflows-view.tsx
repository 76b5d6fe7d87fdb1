import { useEffect, useState } from "preact/hooks";
import { formatId, formatNumber } from "../../../core/format.ts";
import type { RunStatus, WorkflowStatus } from "../../../entity/workflow-status.ts";
import { usePages } from "../../data/use-pages.ts";
import { readRunPage, RUNS_PER_PAGE } from "../../data/workflows.ts";
import { createWorkflowsUrl, getViewParameter } from "../navigation.tsx";
import { PagedTable } from "../paged-table.tsx";
import type { DialogOpeners, PanelProps } from "../panel-props.ts";
import { type Column, createTextColumn } from "../table.tsx";
import { DateTime, DialogLink } from "../text.tsx";
import { STATUS_CLASS_NAMES, StatusTag } from "./run-status.tsx";

const STATUSES = Object.keys(STATUS_CLASS_NAMES) as RunStatus[];

type RunListProps = Pick<DialogOpeners, "openRunDialog"> & {
  workflow: string;
  status: RunStatus | undefined;
};

function RunList({ workflow, status, openRunDialog }: RunListProps) {
  const pages = usePages((cursor: string | undefined) => readRunPage(workflow, status, cursor), {
    queryKey: `${workflow} ${status}`,
    minRowCount: RUNS_PER_PAGE,
  });
  const openRun = (id: string) => openRunDialog({ workflow, id }, pages.reload);
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    openRun(new FormData(event.target as HTMLFormElement).get("id") as string);
  };
  const columns: Column<WorkflowStatus>[] = [
    { title: "Run", renderCell: ({ id }) => <DialogLink text={formatId(id)} onOpen={() => openRun(id)} /> },
    { title: "Status", renderCell: (run) => <StatusTag status={run.status} /> },
    { title: "Started", renderCell: ({ startedAt }) => <DateTime time={startedAt} /> },
    { title: "Updated", renderCell: ({ updatedAt }) => <DateTime time={updatedAt} /> },
    { title: "Steps ended", class: "numeric", renderCell: ({ stepCount }) => formatNumber(stepCount) },
    createTextColumn("Detail", ({ error, pendingSteps }) =>
      error ? error.message : pendingSteps.length > 0 ? `pending: ${pendingSteps.join(", ")}` : "-",
    ),
  ];
  return (
    <>
      <form class="toolbar" onSubmit={onSubmit}>
        <input name="id" aria-label="Run id" placeholder="Run id" required autocomplete="off" />
        <button>Open</button>
        <button type="button" onClick={pages.reload}>
          Refresh
        </button>
      </form>
      <PagedTable
        label="Runs"
        pages={pages}
        columns={columns}
        getRowKey={({ id }) => id}
        emptyText={status ? `No run of ${workflow} has the status ${status}.` : `${workflow} has no runs.`}
      />
      {pages.error?.code === "forbidden" && (
        <p class="muted">
          Workflows need a token with both permissions, <code>client,admin</code>, and middleware can refuse
          their calls.
        </p>
      )}
    </>
  );
}

export function WorkflowsView({ snapshot, openRunDialog }: PanelProps) {
  const { workflows } = snapshot.status;
  const [selectedName, setSelectedName] = useState(() => getViewParameter("workflow"));
  const [status, setStatus] = useState(() => STATUSES.find((name) => name === getViewParameter("status")));
  const workflow = workflows.find((name) => name === selectedName) ?? workflows[0];
  // The URL then reproduces the list after a reload.
  useEffect(() => {
    if (workflow) history.replaceState(null, "", createWorkflowsUrl(workflow, status));
  }, [workflow, status]);
  if (workflow === undefined)
    return (
      <section class="panel notice">
        <h2>No workflows</h2>
        <p>
          A node hosts each workflow that its module exports. Define one with <code>defineWorkflow</code>.
        </p>
      </section>
    );
  return (
    <section class="panel list-view">
      <div class="toolbar">
        <h2>Runs of</h2>
        <select
          aria-label="Workflow"
          value={workflow}
          onChange={({ currentTarget }) => setSelectedName(currentTarget.value)}
        >
          {workflows.map((name) => (
            <option>{name}</option>
          ))}
        </select>
      </div>
      <div class="toolbar filters" role="group" aria-label="Status">
        {[undefined, ...STATUSES].map((name) => (
          <button aria-pressed={name === status} onClick={() => setStatus(name)}>
            {name ?? "all"}
          </button>
        ))}
      </div>
      <RunList workflow={workflow} status={status} openRunDialog={openRunDialog} />
    </section>
  );
}
