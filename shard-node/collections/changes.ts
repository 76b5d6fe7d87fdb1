/** Writes that a collection's tree does not hold yet. Every list of them is immutable and sorted by key. */
import { findPartitionPoint } from "../../core/collections/binary-search.ts";
import { sumBy } from "../../core/collections/sum.ts";

export interface EntryChange {
  readonly key: string;
  /** Null deletes the key. */
  readonly value: string | null;
  /** As the record stores it. */
  readonly json: string;
  readonly sizeBytes: number;
}

export function createEntryChange(key: string, value: string | null): EntryChange {
  const json = JSON.stringify([key, value]);
  return { key, value, json, sizeBytes: Buffer.byteLength(json) + 1 };
}

/** Returns the index of the first change whose key is at least `key`. */
export function findChangeIndex(changes: readonly EntryChange[], key: string): number {
  return findPartitionPoint(changes, (change) => change.key < key);
}

export function findChange(changes: readonly EntryChange[], key: string): EntryChange | undefined {
  const change = changes[findChangeIndex(changes, key)];
  return change?.key === key ? change : undefined;
}

export function sortChanges(changes: Iterable<EntryChange>): EntryChange[] {
  return [...changes].sort((a, b) => (a.key < b.key ? -1 : 1));
}

/** A change in `newer` replaces that of the same key in `older`. */
export function mergeChanges(older: readonly EntryChange[], newer: readonly EntryChange[]): EntryChange[] {
  if (newer.length > 0 && (older.at(-1)?.key ?? "") < newer[0]!.key) return older.concat(newer);
  if (newer.length === 1) {
    const index = findChangeIndex(older, newer[0]!.key);
    return older.toSpliced(index, Number(older[index]?.key === newer[0]!.key), newer[0]!);
  }
  const merged: EntryChange[] = [];
  let olderIndex = 0;
  for (const change of newer) {
    const endIndex = findChangeIndex(older, change.key);
    while (olderIndex < endIndex) merged.push(older[olderIndex++]!);
    if (older[olderIndex]?.key === change.key) olderIndex++;
    merged.push(change);
  }
  while (olderIndex < older.length) merged.push(older[olderIndex++]!);
  return merged;
}

export const sumChangeBytes = (changes: readonly EntryChange[]) =>
  sumBy(changes, (change) => change.sizeBytes);

export const joinChanges = (changes: readonly EntryChange[]) => changes.map((change) => change.json).join();
