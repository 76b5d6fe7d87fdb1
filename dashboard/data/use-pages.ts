import { useState } from "preact/hooks";
import { useRequest } from "./use-request.ts";

export interface RowPage<Row, Cursor> {
  rows: Row[];
  /** Undefined on the last page. */
  nextCursor: Cursor | undefined;
}

export type PageReader<Row, Cursor> = (cursor: Cursor | undefined) => Promise<RowPage<Row, Cursor>>;

/** A filtered scan can return short or empty pages, so this joins them until it has `minRowCount` rows. */
export async function readFilledPage<Row, Cursor>(
  readPage: PageReader<Row, Cursor>,
  cursor: Cursor | undefined,
  minRowCount: number,
  signal: AbortSignal,
): Promise<RowPage<Row, Cursor>> {
  let page = await readPage(cursor);
  while (page.rows.length < minRowCount && page.nextCursor !== undefined && !signal.aborted) {
    const { rows, nextCursor } = await readPage(page.nextCursor);
    page = { rows: [...page.rows, ...rows], nextCursor };
  }
  return page;
}

interface PagingOptions {
  /** Identifies the query. A change returns to the first page. */
  queryKey: string;
  /** A change reads the current page again. */
  revision?: unknown;
  minRowCount?: number;
}

/** A cursor leads only forward, so it keeps those of the earlier pages. */
export function usePages<Row, Cursor>(
  readPage: PageReader<Row, Cursor>,
  { queryKey, revision, minRowCount = 1 }: PagingOptions,
) {
  const [position, setPosition] = useState({ queryKey, cursors: [] as Cursor[] });
  if (position.queryKey !== queryKey) setPosition({ queryKey, cursors: [] });
  const cursors = position.queryKey === queryKey ? position.cursors : [];
  const { result, ...request } = useRequest(
    async (signal) => ({
      ...(await readFilledPage(readPage, cursors.at(-1), minRowCount, signal)),
      queryKey,
      cursors,
    }),
    [queryKey, cursors.at(-1), revision],
  );
  const page = result?.queryKey === queryKey ? result : undefined;
  const nextCursor = page?.nextCursor;
  const createNavigator = (newCursors: Cursor[]) => () => setPosition({ queryKey, cursors: newCursors });
  return {
    ...request,
    rows: page?.rows,
    pageNumber: (page?.cursors ?? cursors).length + 1,
    /** Each is undefined if there is no such page. */
    showPreviousPage: cursors.length > 0 ? createNavigator(cursors.slice(0, -1)) : undefined,
    showNextPage:
      page && nextCursor !== undefined ? createNavigator([...page.cursors, nextCursor]) : undefined,
  };
}

export type Pages<Row> = ReturnType<typeof usePages<Row, unknown>>;
