/** Merges the journal's keys into a listing of rows, in SQLite's order: by UTF-8 bytes. */
import { findPartitionPoint } from "../../../core/collections/binary-search.ts";
import { ABSENT, type StoredValue } from "../../store.ts";
import { encodeHex, type ListedRow } from "../reader.ts";
import type { JournalItem } from "./journal-index.ts";

type Items = ReadonlyMap<string, JournalItem>;

/** Returns the index of the first key that is not before `cursor`. */
function findCursorIndex(sortedKeys: readonly string[], cursor: string): number {
  const cursorBytes = Buffer.from(cursor, "hex");
  return findPartitionPoint(sortedKeys, (key) => cursorBytes.compare(Buffer.from(key)) > 0);
}

/** Returns the first `count` of `sortedKeys` from `cursor` on that are not removed. */
export function selectFirstKeys(
  items: Items,
  sortedKeys: readonly string[],
  cursor: string,
  count: number,
): string[] {
  const selectedKeys: string[] = [];
  for (let index = findCursorIndex(sortedKeys, cursor); index < sortedKeys.length; index++) {
    const key = sortedKeys[index]!;
    if (items.get(key)!.revision !== ABSENT && selectedKeys.push(key) === count) break;
  }
  return selectedKeys;
}

/** `readItem` is called for each item that is listed or that hides a row. */
export function* mergeRows(
  rows: Iterable<ListedRow>,
  sortedKeys: readonly string[],
  items: Items,
  readItem: (item: JournalItem, key: string) => StoredValue | undefined,
): Generator<ListedRow> {
  let nextIndex = 0;
  let nextHexKey: string | undefined;
  /** Without `lastHexKey`, it takes all that remain. */
  function* takeKeys(lastHexKey?: string): Generator<ListedRow> {
    for (; nextIndex < sortedKeys.length; nextIndex++) {
      const key = sortedKeys[nextIndex]!;
      if (lastHexKey !== undefined && (nextHexKey ??= encodeHex(key)) > lastHexKey) return;
      nextHexKey = undefined;
      const { revision, value } = readItem(items.get(key)!, key)!;
      yield [undefined, key, revision, value];
    }
  }
  for (const row of rows) {
    const [hexKey, key] = row;
    if (nextIndex < sortedKeys.length) yield* takeKeys(hexKey);
    const item = items.get(key);
    if (!item) yield row;
    else if (item.revision === ABSENT) readItem(item, key);
  }
  yield* takeKeys();
}
