import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { formatNumber } from "../../core/format.ts";
import { UserText } from "./text.tsx";

const DEFAULT_COLLAPSED_ROW_COUNT = 10;
/** An entity can have 10,000 pending items, which would take seconds to render at once. */
const ROWS_PER_EXPANSION = 200;

export interface Column<Row> {
  title: string;
  renderCell: (row: Row) => ComponentChildren;
  /** Makes the column numeric and sortable, in descending order. */
  getSortValue?: (row: Row) => number;
  class?: string;
  /** Explains the title. */
  tooltip?: string;
}

interface Props<Row> {
  label: string;
  /**
   * How a narrow table wraps a row. With "figures", the numeric cells share 1 line below the others. With "fields",
   * each cell has its own line and label.
   */
  layout: "figures" | "fields";
  columns: Column<Row>[];
  rows: Row[];
  getRowKey: (row: Row) => string | number;
  emptyText?: string;
  /** The title of a column. */
  initialSortColumn?: string;
  collapsedRowCount?: number;
  /** For rows that change on every poll: the row with the focus stays, even if it is no longer among them. */
  keepsFocusedRow?: boolean;
}

export function createTextColumn<Row>(title: string, formatCell: (row: Row) => string): Column<Row> {
  return { title, renderCell: (row) => <UserText text={formatCell(row)} /> };
}

/** A dialog returns the focus to the row that opened it. */
const hasOrAwaitsFocus = (element: Element) =>
  element.contains(document.activeElement) || document.querySelector("dialog") !== null;

/** Appends the focused row to `visibleRows` if they lack it. `staleRow` is that row if `rows` lacks it too. */
function useFocusedRow<Row>({ rows, getRowKey, keepsFocusedRow }: Props<Row>, visibleRows: Row[]) {
  const focusRef = useRef<{ row: Row; element: Element } | undefined>(undefined);
  const onRowFocus = (row: Row, element: Element) => (focusRef.current = { row, element });
  if (focusRef.current && !hasOrAwaitsFocus(focusRef.current.element)) focusRef.current = undefined;
  const focus = keepsFocusedRow ? focusRef.current : undefined;
  if (!focus) return { displayedRows: visibleRows, staleRow: undefined, onRowFocus };
  const currentRow = rows.find((row) => getRowKey(row) === getRowKey(focus.row));
  focus.row = currentRow ?? focus.row;
  return {
    displayedRows: visibleRows.includes(focus.row) ? visibleRows : [...visibleRows, focus.row],
    staleRow: currentRow ? undefined : focus.row,
    onRowFocus,
  };
}

export function Table<Row>(props: Props<Row>) {
  const { label, layout, columns, rows, getRowKey, collapsedRowCount = DEFAULT_COLLAPSED_ROW_COUNT } = props;
  const [sortColumn, setSortColumn] = useState(props.initialSortColumn);
  const [expansionCount, setExpansionCount] = useState(0);
  const getSortValue = columns.find(({ title }) => title === sortColumn)?.getSortValue;
  const sortedRows = getSortValue ? rows.toSorted((a, b) => getSortValue(b) - getSortValue(a)) : rows;
  const visibleRows = sortedRows.slice(0, collapsedRowCount + expansionCount * ROWS_PER_EXPANSION);
  const { displayedRows, staleRow, onRowFocus } = useFocusedRow(props, visibleRows);
  if (displayedRows.length === 0) return <p class="muted">{props.emptyText ?? "None."}</p>;

  const hiddenRowCount = rows.length - visibleRows.length;
  const expandText =
    hiddenRowCount > ROWS_PER_EXPANSION
      ? `Show ${ROWS_PER_EXPANSION} more of ${formatNumber(rows.length)}`
      : `Show all ${formatNumber(rows.length)}`;
  const getClassName = (column: Column<Row>) => column.class ?? (column.getSortValue ? "numeric" : undefined);
  return (
    <div class="table-container">
      <table aria-label={label} class={layout}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th
                class={getClassName(column)}
                title={column.tooltip}
                aria-sort={column.title === sortColumn ? "descending" : undefined}
              >
                {column.getSortValue ? (
                  <button onClick={() => setSortColumn(column.title)}>{column.title}</button>
                ) : (
                  column.title
                )}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {displayedRows.map((row) => (
            <tr
              key={getRowKey(row)}
              class={row === staleRow ? "stale-row" : undefined}
              onFocusIn={({ currentTarget }) => onRowFocus(row, currentTarget)}
            >
              {columns.map((column) => (
                <td class={getClassName(column)} data-label={column.title}>
                  <div>{column.renderCell(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > collapsedRowCount && (
        <button
          class="link expand"
          aria-expanded={hiddenRowCount === 0}
          onClick={() => setExpansionCount(hiddenRowCount > 0 ? expansionCount + 1 : 0)}
        >
          {hiddenRowCount > 0 ? expandText : "Show fewer"}
        </button>
      )}
    </div>
  );
}
