/**
 * The writes that a sorted map's leaf lacks, which follow its id in its parent. A large map gets about 1 write per leaf
 * in a flush, and many per parent, so most flushes then need not replace the leaf.
 */
import type { StoredChange } from "../../store/records/collection-record.ts";
import { encodeLine, type PageId } from "../../store/records/page.ts";
import { createEntryChange, type EntryChange, joinChanges, sumChangeBytes } from "./changes.ts";

/** For 1 leaf. More would leave each parent too few children to share its write. */
const MAX_DEFERRED_BYTES = 640;

/** `childValue` is the value of the leaf's line in its parent. */
function parseStoredChanges(childValue: string): StoredChange[] {
  const index = childValue.indexOf("\t");
  return index < 0 ? [] : (JSON.parse(childValue.slice(index + 1)) as StoredChange[]);
}

export const readDeferredWrites = (childValue: string): EntryChange[] =>
  parseStoredChanges(childValue).map(([key, value]) => createEntryChange(key, value));

export const findDeferredValue = (childValue: string, key: string): string | undefined =>
  parseStoredChanges(childValue).find(([otherKey]) => otherKey === key)?.[1] ?? undefined;

/** A deletion must erase the stored value, and a scan does not look below `lowestKey` in the leaf's line. */
export function canDeferChanges(changes: readonly EntryChange[], lowestKey: string): boolean {
  return (
    sumChangeBytes(changes) <= MAX_DEFERRED_BYTES &&
    changes.every(({ key, value }) => value !== null && key >= lowestKey)
  );
}

export const encodeDeferringLine = (lowestKey: string, leafId: PageId, changes: readonly EntryChange[]) =>
  encodeLine(lowestKey, `${leafId}\t[${joinChanges(changes)}]`);
