import { formatId, formatIsoTime } from "../core/format.ts";
import { escapeUnprintable } from "../core/text.ts";
import type { WorkflowStatus, WorkflowStep } from "../entity/workflow-status.ts";
import { formatLimitNotice } from "./read-pages.ts";
import { formatTable, formatTruncatedJson } from "./table.ts";

export interface ListedRun extends WorkflowStatus {
  workflow: string;
}

const formatPendingSteps = ({ pendingSteps }: WorkflowStatus) => pendingSteps.map(formatId).join(", ");

export function formatRunList({ runs, more }: { runs: ListedRun[]; more: boolean }): string[] {
  const rows = runs.map((run) => [
    run.workflow,
    formatId(run.id),
    run.status,
    formatIsoTime(run.startedAt),
    run.stepCount,
    formatPendingSteps(run) || "-",
    run.error?.message ?? "",
  ]);
  return [
    formatTable(["WORKFLOW", "ID", "STATUS", "STARTED", "STEPS", "PENDING", "ERROR"], rows),
    formatLimitNotice(runs.length, more),
  ];
}

function formatStepDetails({ result, error, wakeAt }: WorkflowStep): string {
  return [
    result !== undefined && formatTruncatedJson(result),
    wakeAt !== undefined && `until ${formatIsoTime(wakeAt)}`,
    error?.message,
  ]
    .filter(Boolean)
    .join("; ");
}

export function formatRunDetails(run: ListedRun & { steps: WorkflowStep[]; more: boolean }): string[] {
  const { workflow, id, status, version, startedAt, updatedAt, error, steps, more } = run;
  const summaryLines = [
    `run ${formatId(id)} of ${workflow} (version ${version}): ${status}`,
    `started ${formatIsoTime(startedAt)}, updated ${formatIsoTime(updatedAt)}`,
    ...(error ? [`${error.code}: ${error.message}`] : []),
  ];
  const rows = steps.map((step) => [
    formatId(step.name),
    step.target ? `${step.kind} ${step.target}` : step.kind,
    step.status,
    formatIsoTime(step.updatedAt),
    step.retryCount,
    formatStepDetails(step),
  ]);
  return [
    summaryLines.map(escapeUnprintable).join("\n"),
    rows.length > 0 ? formatTable(["STEP", "KIND", "STATUS", "UPDATED", "RETRIES", "RESULT"], rows) : "",
    formatLimitNotice(steps.length, more),
  ];
}
