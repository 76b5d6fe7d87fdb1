import { formatSentence } from "../data/display-text.ts";
import type { Pages } from "../data/use-pages.ts";
import { type Column, Table } from "./table.tsx";
import { WrappedText } from "./text.tsx";

/** A page can be longer than requested. */
const COLLAPSED_ROW_COUNT = 100;

interface Props<Row> {
  label: string;
  pages: Pages<Row>;
  columns: Column<Row>[];
  getRowKey: (row: Row) => string | number;
  emptyText: string;
}

export function PagedTable<Row>({ pages, emptyText, ...tableProps }: Props<Row>) {
  const { rows, error, isLoading, pageNumber, showPreviousPage, showNextPage } = pages;
  return (
    <div class="paged-table" aria-busy={isLoading}>
      {/* Above the rows, so that it does not move between pages. A `disabled` button would lose the focus. */}
      {(showPreviousPage ?? showNextPage) && (
        <div class="buttons pager">
          <button aria-disabled={!showPreviousPage} onClick={showPreviousPage}>
            Previous
          </button>
          <span aria-live="polite">Page {pageNumber}</span>
          <button aria-disabled={!showNextPage} onClick={showNextPage}>
            Next
          </button>
        </div>
      )}
      {error && (
        <p role="alert" class="error">
          <WrappedText text={formatSentence(error.message)} />
        </p>
      )}
      {rows && (
        <Table
          {...tableProps}
          layout="fields"
          rows={rows}
          emptyText={pageNumber > 1 ? "There are no more." : emptyText}
          collapsedRowCount={COLLAPSED_ROW_COUNT}
        />
      )}
      {!rows && !error && <p class="muted">Loading…</p>}
    </div>
  );
}
