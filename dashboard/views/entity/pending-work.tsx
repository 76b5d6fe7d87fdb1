import { formatCall, formatId, formatOutboxOperation, formatRecurrence } from "../../../core/format.ts";
import type { Inspection } from "../../data/admin-client.ts";
import { formatInlineJson } from "../../data/display-text.ts";
import { createDeadLetterColumns } from "../dead-letters.tsx";
import type { DialogOpeners } from "../panel-props.ts";
import { type Column, createTextColumn, Table } from "../table.tsx";
import { DateTime } from "../text.tsx";

const NUMBER_COLUMN: Column<{ sequence: number }> = {
  title: "Number",
  renderCell: ({ sequence }) => sequence,
};

const TIMER_COLUMNS: Column<Inspection["timers"][number]>[] = [
  NUMBER_COLUMN,
  createTextColumn("Name", ({ name }) => (name === null ? "-" : formatId(name))),
  createTextColumn("Operation", ({ method, input }) => formatCall(method, input, formatInlineJson)),
  { title: "Due", renderCell: ({ dueAt }) => <DateTime time={dueAt} /> },
  createTextColumn("Repeats", formatRecurrence),
  { title: "Failures", class: "numeric", renderCell: ({ failures }) => failures },
];

const OUTBOX_COLUMNS: Column<Inspection["outbox"][number]>[] = [
  NUMBER_COLUMN,
  { title: "Since", renderCell: ({ at }) => <DateTime time={at} /> },
  createTextColumn("Operation", (item) => formatOutboxOperation(item, formatInlineJson)),
  createTextColumn("Last error", ({ error }) => error ?? "-"),
];

type Task = Extract<Inspection["outbox"][number], { idempotencyKey: string }>;

const isTask = (item: Inspection["outbox"][number]): item is Task => item.kind === "task";

const TASK_COLUMNS: Column<Task>[] = [
  NUMBER_COLUMN,
  { title: "Since", renderCell: ({ at }) => <DateTime time={at} /> },
  createTextColumn(
    "Task",
    ({ method, value, idempotencyKey }) =>
      `${formatCall(method, value, formatInlineJson)}\nidempotency key ${idempotencyKey}`,
  ),
  { title: "Failures", class: "numeric", renderCell: ({ failures }) => failures },
  { title: "Retry", renderCell: ({ retryAt }) => (retryAt === null ? "-" : <DateTime time={retryAt} />) },
  createTextColumn("Last error", ({ error }) => error ?? "-"),
];

interface ItemTableProps<Row> {
  title: string;
  rows: Row[];
  columns: Column<Row>[];
}

function ItemTable<Row extends { sequence: number }>({ title, rows, columns }: ItemTableProps<Row>) {
  return (
    <section>
      <h3>{title}</h3>
      <Table label={title} layout="fields" rows={rows} columns={columns} getRowKey={(row) => row.sequence} />
    </section>
  );
}

type Props = DialogOpeners & { inspection: Inspection; onSettled: () => void };

export function PendingWork({ inspection, onSettled, ...openers }: Props) {
  const { type, id, timers, outbox, deadLetters } = inspection;
  return (
    <>
      <ItemTable title="Timers" rows={timers} columns={TIMER_COLUMNS} />
      <ItemTable title="Tasks" rows={outbox.filter(isTask)} columns={TASK_COLUMNS} />
      <ItemTable title="Outbox" rows={outbox.filter((item) => !isTask(item))} columns={OUTBOX_COLUMNS} />
      <ItemTable
        title="Dead letters"
        rows={deadLetters.map((deadLetter) => ({ ...deadLetter, type, id }))}
        columns={createDeadLetterColumns(openers, onSettled)}
      />
    </>
  );
}
