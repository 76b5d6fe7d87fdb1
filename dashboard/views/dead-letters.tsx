import type { EntityInput } from "../../admin/parse-input.ts";
import { formatDeadLetterOperation } from "../../core/format.ts";
import { createDeadLetterActions, type DeadLetter, formatActionTitle } from "../data/actions.ts";
import { callAdmin } from "../data/admin-client.ts";
import { formatInlineJson } from "../data/display-text.ts";
import { formatEntityName } from "../data/subjects.ts";
import { usePages } from "../data/use-pages.ts";
import { PagedTable } from "./paged-table.tsx";
import type { DialogOpeners, PanelProps } from "./panel-props.ts";
import { type Column, createTextColumn } from "./table.tsx";
import { DateTime, EntityLink } from "./text.tsx";

const MIN_PAGE_SIZE = 50;

export function createDeadLetterColumns(
  { openActionDialog }: DialogOpeners,
  onSettled: () => void,
): Column<DeadLetter & EntityInput>[] {
  const renderActions = (row: DeadLetter & EntityInput) =>
    createDeadLetterActions(row, row).map((action) => (
      <button
        class="link"
        aria-label={formatActionTitle(action)}
        onClick={() => openActionDialog(action, onSettled)}
      >
        {action.verb}…
      </button>
    ));
  return [
    { title: "Number", renderCell: ({ sequence }) => sequence },
    { title: "Failed", renderCell: ({ at }) => <DateTime time={at} /> },
    createTextColumn("Operation", (row) => formatDeadLetterOperation(row, formatInlineJson)),
    createTextColumn("Error", ({ error }) => error),
    { title: "Action", class: "actions", renderCell: renderActions },
  ];
}

async function readDeadLetterPage(cursor: string | undefined) {
  const page = await callAdmin("listDeadLetters", { cursor });
  return { rows: page.deadLetters, nextCursor: page.cursor };
}

export function DeadLettersView(props: PanelProps) {
  const pages = usePages(readDeadLetterPage, { queryKey: "", minRowCount: MIN_PAGE_SIZE });
  return (
    <section class="panel list-view">
      <div class="toolbar">
        <h2>Dead letters</h2>
        <button onClick={pages.reload}>Refresh</button>
      </div>
      <p class="muted">
        Sends, timers, tasks and events that failed permanently or were skipped. Those of a volatile entity
        are shown only when you look it up.
      </p>
      <PagedTable
        label="Dead letters"
        pages={pages}
        columns={[
          {
            title: "Entity",
            renderCell: (row) => <EntityLink entity={row} onOpen={props.openEntityDialog} />,
          },
          ...createDeadLetterColumns(props, pages.reload),
        ]}
        getRowKey={(row) => `${row.sequence} ${formatEntityName(row)}`}
        emptyText="There are no dead letters."
      />
    </section>
  );
}
