/** The fields of an entity record that hold its pages and collections. docs/stored-format.md describes them. */
import * as codec from "../../core/codec/codec.ts";
import type { PageId } from "./page.ts";

export interface StoredPageSet {
  /** Random, so that a record that is removed and created again reuses no page key. */
  epoch: string;
  nextId: PageId;
  /** Pages that nothing refers to any more, and that may still exist. */
  retiredPages: readonly PageId[];
  /** The same, for pages whose descendants are retired with them. */
  retiredTrees: readonly PageId[];
}

/** Whether the retired pages are too many, or too final, to wait for the entity's next write. */
export function needsPageCollection(
  hasRetiredPages: boolean,
  hasRetiredTrees: boolean,
  state: string | undefined,
): boolean {
  return hasRetiredTrees || (hasRetiredPages && state === undefined);
}

export type CollectionKind = "sortedMap" | "list";

/** A null value deletes the key. */
export type StoredChange = [key: string, value: string | null];

export interface StoredCollection {
  name: string;
  kind: CollectionKind;
  /** Only for a list. It is random, so that a subscriber notices a list that was deleted and created again. */
  epoch?: string | undefined;
  root: PageId;
  /** A sorted map's number of entries, or a list's next index. */
  size: number;
  /** A list's entries below it are trimmed. The tree may still hold those from `treeFirstIndex`. */
  firstIndex: number;
  treeFirstIndex: number;
  /** The changes that the tree lacks, in ascending order of key. */
  changes: readonly StoredChange[];
}

export const pageSetCodec = codec.object<StoredPageSet>({
  epoch: ["epoch", codec.string],
  nextId: ["next", codec.number],
  retiredPages: ["retiredPages", codec.array(codec.number)],
  retiredTrees: ["retiredTrees", codec.array(codec.number)],
});

export const collectionCodec = codec.object<StoredCollection>({
  name: ["name", codec.string],
  kind: ["kind", codec.literal("sortedMap", "list")],
  epoch: ["epoch", codec.optional(codec.string)],
  root: ["root", codec.number],
  size: ["size", codec.number],
  firstIndex: ["first", codec.number],
  treeFirstIndex: ["treeFirst", codec.number],
  changes: ["changes", codec.array(codec.tuple<StoredChange>(codec.string, codec.nullable(codec.string)))],
});

/** `changesJson` is the encoded changes, joined by commas, so that a write need not encode them again. */
export function encodeCollection(
  { name, kind, epoch, root, size, firstIndex, treeFirstIndex }: Omit<StoredCollection, "changes">,
  changesJson: string,
): string {
  const epochField = epoch === undefined ? "" : `,"epoch":"${epoch}"`;
  return `{"name":${JSON.stringify(name)},"kind":"${kind}"${epochField},"root":${root},"size":${size},"first":${firstIndex},"treeFirst":${treeFirstIndex},"changes":[${changesJson}]}`;
}
