import type { RunStatus } from "../../../entity/workflow-status.ts";

/** By status, in the order of a run's lifecycle. */
export const STATUS_CLASS_NAMES: Record<RunStatus, string> = {
  running: "active",
  waiting: "",
  paused: "danger",
  completed: "success",
  failed: "danger",
  cancelled: "",
};

/** "pending" is the status of a step that has not ended. */
export function StatusTag({ status }: { status: RunStatus | "pending" }) {
  return <span class={`tag ${STATUS_CLASS_NAMES[status === "pending" ? "running" : status]}`}>{status}</span>;
}
