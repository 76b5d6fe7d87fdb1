/** Shows a change's plan, asks for confirmation, and then shows its progress. */
import { useEffect, useState } from "preact/hooks";
import type { ChangeResult } from "../../admin/shard-operations.ts";
import { findFailedMove } from "../../admin/verify-moves.ts";
import { formatCount, formatNumber, formatPercent, formatRatio } from "../../core/format.ts";
import { pollAdmin, toAdminError } from "../data/admin-client.ts";
import type { Change } from "../data/changes.ts";
import { formatFailure, formatSentence } from "../data/display-text.ts";
import { Dialog } from "./dialog.tsx";
import { createTextColumn, Table } from "./table.tsx";
import { TextWithCode } from "./text.tsx";

const PROGRESS_POLL_INTERVAL_MS = 250;

type ChangeState =
  | { kind: "planning"; plan?: undefined }
  | { kind: "planned" | "applying" | "done"; plan: ChangeResult }
  | { kind: "moving"; plan: ChangeResult; remainingMoveCount: number; pollError?: string }
  | { kind: "failed"; plan: ChangeResult | undefined; message: string };

function PlanSummary({ plan: { before, after, moves, movedRingShare, steps } }: { plan: ChangeResult }) {
  const stepCounts = [...Map.groupBy(steps, (step) => step.kind)].map(([kind, { length }]) =>
    formatCount(length, kind),
  );
  if (moves === 0) return <p>{[...stepCounts, "no shard moves"].join(", ")}.</p>;
  const rows = after.nodes
    .map((node, index) => ({ before: before.nodes[index]!, after: node }))
    .filter((row) => row.after.ringShare !== row.before.ringShare)
    .sort((a, b) => b.before.costMsPerSecond - a.before.costMsPerSecond);
  const createColumn = (title: string, formatValue: (node: (typeof after.nodes)[number]) => string) => ({
    title,
    class: "numeric",
    renderCell: (row: (typeof rows)[number]) => `${formatValue(row.before)} → ${formatValue(row.after)}`,
  });
  return (
    <>
      <p>
        {stepCounts.join(", ")}; {formatPercent(movedRingShare)} of the ring changes owner. The busiest node
        goes from <strong>{formatRatio(before.imbalance)}</strong> its fair share of the cost to a predicted{" "}
        <strong>{formatRatio(after.imbalance)}</strong>.
      </p>
      <Table
        label="Plan"
        layout="figures"
        rows={rows}
        getRowKey={(row) => row.after.name}
        columns={[
          { ...createTextColumn<(typeof rows)[number]>("Node", (row) => row.after.name), class: "name" },
          createColumn("Cost ms/s", (node) => formatNumber(node.costMsPerSecond)),
          createColumn("Calls/s", (node) => formatNumber(node.callsPerSecond)),
          createColumn("Shards", (node) => formatNumber(node.shards)),
          createColumn("Ring", (node) => formatPercent(node.ringShare)),
        ]}
      />
    </>
  );
}

function getStatusText(state: ChangeState, change: Change): string {
  if (state.kind === "failed") return "";
  if (state.kind === "planning") return "Planning…";
  if (state.kind === "applying") return "Applying…";
  if (state.kind === "moving")
    return `Moving ${formatCount(state.remainingMoveCount, "shard")}. Closing this dialog does not stop the moves.`;
  if (!state.plan.changed) return change.noOpMessage;
  return state.kind === "done"
    ? "✓ Done."
    : "Nothing has changed yet. The plan is recomputed when you confirm.";
}

/** Without a `confirmedPlan`, it is a dry run. */
async function runChange(change: Change, confirmedPlan?: ChangeResult): Promise<ChangeState> {
  const dryRun = confirmedPlan === undefined;
  try {
    const plan = await change.run(dryRun);
    return dryRun ? { kind: "planned", plan } : { kind: "moving", plan, remainingMoveCount: plan.moves };
  } catch (thrown) {
    const outcome = dryRun ? "Nothing has changed." : "It may have been applied; see Recent changes.";
    return { kind: "failed", plan: confirmedPlan, message: formatFailure(toAdminError(thrown), outcome) };
  }
}

async function readProgress(plan: ChangeResult): Promise<ChangeState> {
  const { moving } = await pollAdmin("progress", { tableVersion: plan.tableVersion });
  if (moving > 0) return { kind: "moving", plan, remainingMoveCount: moving };
  const failure = findFailedMove(plan, (await pollAdmin("status")).nodes);
  return failure ? { kind: "failed", plan, message: `${failure}.` } : { kind: "done", plan };
}

export function ChangeDialog({ change, onClose }: { change: Change; onClose: () => void }) {
  const [state, setState] = useState<ChangeState>({ kind: "planning" });
  useEffect(() => void runChange(change).then(setState), [change]);
  useEffect(() => {
    if (state.kind !== "moving") return undefined;
    // The moves continue without this router, so after an error the new state schedules another poll.
    const onError = (thrown: unknown) =>
      setState({ ...state, pollError: `${formatSentence(toAdminError(thrown).message)} Retrying.` });
    const pollProgress = () => void readProgress(state.plan).then(setState, onError);
    const timer = setTimeout(pollProgress, PROGRESS_POLL_INTERVAL_MS);
    return () => clearTimeout(timer);
  }, [state]);

  const applyPlan = (plan: ChangeResult) => {
    setState({ kind: "applying", plan });
    void runChange(change, plan).then(setState);
  };
  const confirmButton = state.kind === "planned" && state.plan.changed && (
    <button class="primary" onClick={() => applyPlan(state.plan)}>
      {change.verb} now
    </button>
  );
  const error =
    state.kind === "failed" ? state.message : state.kind === "moving" ? state.pollError : undefined;
  return (
    <Dialog
      title={`${change.verb} ${change.subject}`}
      status={getStatusText(state, change)}
      error={error}
      buttons={confirmButton}
      onClose={onClose}
    >
      <p class="muted">
        <TextWithCode text={change.description} />
      </p>
      {state.plan?.changed && <PlanSummary plan={state.plan} />}
    </Dialog>
  );
}
