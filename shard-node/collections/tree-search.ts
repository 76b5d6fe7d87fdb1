/** Reads a copy-on-write B+tree. */
import { NO_PAGE, type PageId, parseChildId } from "../../store/records/page.ts";
import type { PageSource } from "../pages/page-reader.ts";
import { type EntryChange, findChangeIndex } from "./changes.ts";
import { findDeferredValue, readDeferredWrites } from "./deferred-writes.ts";

export interface KeyRange {
  /** Inclusive. */
  readonly start: string;
  /** Exclusive. Undefined if the range is unbounded. */
  readonly end: string | undefined;
  readonly isReverse: boolean;
}

export async function findValue(pages: PageSource, root: PageId, key: string): Promise<string | undefined> {
  if (root === NO_PAGE) return undefined;
  let page = await pages.readPage(root);
  while (page.height > 0) {
    const childValue = page.readValue(page.findChildOffset(key));
    const deferredValue = findDeferredValue(childValue, key);
    if (deferredValue !== undefined) return deferredValue;
    page = await pages.readPage(parseChildId(childValue));
  }
  const offset = page.findOffset(key);
  return page.hasKeyAt(offset, key) ? page.readValue(offset) : undefined;
}

/** Calls `visit` for each entry of `range`, in its order, with `changes` applied. If that returns false, it stops and resolves to false. */
export async function scanEntries(
  pages: PageSource,
  root: PageId,
  changes: readonly EntryChange[],
  range: KeyRange,
  visit: (key: string, value: string) => boolean,
): Promise<boolean> {
  if (changes.length === 0) return root === NO_PAGE || scanTree(pages, root, range, visit);
  const { start, end, isReverse } = range;
  // The changes between these indexes have not been visited.
  let startIndex = findChangeIndex(changes, start);
  let endIndex = end === undefined ? changes.length : findChangeIndex(changes, end);
  const visitNextChange = () => {
    const { key, value } = changes[isReverse ? --endIndex : startIndex++]!;
    return value === null || visit(key, value);
  };

  const visitTreeEntry = (key: string, value: string) => {
    while (startIndex < endIndex) {
      const change = changes[isReverse ? endIndex - 1 : startIndex]!;
      if (change.key === key) return visitNextChange();
      if (change.key < key === isReverse) break;
      if (!visitNextChange()) return false;
    }
    return visit(key, value);
  };
  if (root !== NO_PAGE && !(await scanTree(pages, root, range, visitTreeEntry))) return false;
  while (startIndex < endIndex) if (!visitNextChange()) return false;
  return true;
}

/** Resolves to false if `visit` stopped the scan. */
async function scanTree(
  pages: PageSource,
  id: PageId,
  range: KeyRange,
  visit: (key: string, value: string) => boolean,
): Promise<boolean> {
  const page = await pages.readPage(id);
  const offsets = page.listOffsets(
    page.height > 0 ? page.findChildOffset(range.start) : page.findOffset(range.start),
    range.end === undefined ? page.end : page.findOffset(range.end),
  );
  for (const offset of range.isReverse ? offsets.reverse() : offsets) {
    const value = page.readValue(offset);
    const shouldContinue =
      page.height > 0
        ? await scanEntries(pages, parseChildId(value), readDeferredWrites(value), range, visit)
        : visit(page.readKey(offset), value);
    if (!shouldContinue) return false;
  }
  return true;
}
