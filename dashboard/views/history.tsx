import type { ChangeGroup } from "../../cluster/coordinator/change-summary.ts";
import type { HistoryEntry } from "../../cluster/coordinator/history.ts";
import type { TableUpdateCause } from "../../cluster/coordinator/table-update.ts";
import { formatCount, formatNumber } from "../../core/format.ts";
import type { Snapshot } from "../data/snapshot.ts";
import { ANNOTATIONS, getAnnotationKind } from "../data/timeline.ts";
import { type Column, createTextColumn, Table } from "./table.tsx";
import { DateTime } from "./text.tsx";

const CHANGE_VERBS = { move: "moved", split: "split", merge: "merged", pin: "pinned", unpin: "unpinned" };

function formatCause(cause: TableUpdateCause): string {
  if ("node" in cause) return `${cause.kind === "leave" ? "departure" : cause.kind} of ${cause.node}`;
  return "command" in cause ? `operator: ${cause.command}` : "automatic rebalancing";
}

function formatChangeGroup({ kind, count, shards, from, to }: ChangeGroup): string {
  const route = `${from ? ` from ${from}` : ""}${to ? ` to ${to}` : ""}`;
  const omitted = count > shards.length ? ` and ${formatNumber(count - shards.length)} more` : "";
  return `${formatCount(count, "shard")} ${CHANGE_VERBS[kind]}${route}: ${shards.join(", ")}${omitted}`;
}

const COLUMNS: Column<HistoryEntry>[] = [
  { title: "Time", renderCell: ({ at }) => <DateTime time={at} /> },
  createTextColumn(
    "Cause",
    (entry) =>
      `${ANNOTATIONS[getAnnotationKind(entry)].symbol} ${entry.causes.map(formatCause).join(", ") || "shards assigned"}`,
  ),
  { title: "Moves", class: "numeric", renderCell: ({ moves }) => formatNumber(moves) },
  createTextColumn("Shards", ({ changes }) => changes.map(formatChangeGroup).join("\n") || "-"),
];

export function History({ snapshot: { history } }: { snapshot: Snapshot }) {
  return (
    <section class="panel history">
      <h2>Recent changes</h2>
      <Table
        label="Recent changes"
        layout="fields"
        columns={COLUMNS}
        rows={history.toReversed()}
        getRowKey={(entry) => entry.tableVersion}
        collapsedRowCount={5}
        keepsFocusedRow
      />
    </section>
  );
}
