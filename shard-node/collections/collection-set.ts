/**
 * An immutable version of an entity's collections. Each is a B+tree plus the changes that the tree lacks. Those are
 * stored in the record, so an ordinary command is 1 write, and a small collection has no page.
 */
import { sumBy } from "../../core/collections/sum.ts";
import type { Runtime } from "../../core/runtime.ts";
import {
  type CollectionKind,
  encodeCollection,
  type StoredCollection,
} from "../../store/records/collection-record.ts";
import { NO_PAGE, type PageId } from "../../store/records/page.ts";
import {
  createEntryChange,
  type EntryChange,
  findChange,
  findChangeIndex,
  joinChanges,
  mergeChanges,
  sumChangeBytes,
} from "./changes.ts";

export interface Collection extends Omit<StoredCollection, "changes"> {
  readonly changes: readonly EntryChange[];
  /** Of `changes`. */
  readonly bufferedBytes: number;
}

export type CollectionChange =
  /** What 1 command did to 1 collection. */
  | { kind: "write"; draft: Omit<Collection, "root" | "treeFirstIndex" | "bufferedBytes"> }
  | {
      kind: "flush";
      name: string;
      root: PageId;
      treeFirstIndex: number;
      flushedChanges: readonly EntryChange[];
    }
  /** Deletes every collection. */
  | { kind: "clear" };

/** Returns the key of a list's entry. Its first digit is the number of further digits, so that keys sort as indexes do. */
export function formatListKey(index: number): string {
  const digits = index.toString(36);
  return digits.length.toString(36) + digits;
}

export const parseListKey = (key: string) => Number.parseInt(key.slice(1), 36);

/** Entries with lower keys are trimmed. */
export function getMinKey({ kind, firstIndex }: Pick<Collection, "kind" | "firstIndex">): string {
  return kind === "list" ? formatListKey(firstIndex) : "";
}

export function createEmptyCollection(name: string, kind: CollectionKind): Collection {
  return {
    name,
    kind,
    epoch: undefined,
    root: NO_PAGE,
    size: 0,
    firstIndex: 0,
    treeFirstIndex: 0,
    changes: [],
    bufferedBytes: 0,
  };
}

/** It does not visit the changes that stay, since a backlog has thousands and each command replaces few. */
function getMergedBytes({ changes, bufferedBytes }: Collection, newChanges: readonly EntryChange[]): number {
  for (const { key, sizeBytes } of newChanges)
    bufferedBytes += sizeBytes - (findChange(changes, key)?.sizeBytes ?? 0);
  return bufferedBytes;
}

export class CollectionSet {
  static readonly EMPTY = new CollectionSet([], 0, 0);

  readonly collections: readonly Collection[];
  /** Increases with each change of the contents, and not with a flush. */
  readonly writeCount: number;
  readonly clearCount: number;
  readonly bufferedBytes: number;

  private constructor(collections: readonly Collection[], writeCount: number, clearCount: number) {
    this.collections = collections;
    this.writeCount = writeCount;
    this.clearCount = clearCount;
    this.bufferedBytes = sumBy(collections, (collection) => collection.bufferedBytes);
  }

  static fromStored(storedCollections: readonly StoredCollection[]): CollectionSet {
    const collections = storedCollections.map((stored) => {
      const changes = stored.changes.map(([key, value]) => createEntryChange(key, value));
      return { ...stored, changes, bufferedBytes: sumChangeBytes(changes) };
    });
    return new CollectionSet(collections, 0, 0);
  }

  get roots(): PageId[] {
    return this.collections.map(({ root }) => root).filter((root) => root !== NO_PAGE);
  }

  findCollection(name: string): Collection | undefined {
    return this.collections.find((collection) => collection.name === name);
  }

  withChange(change: CollectionChange, runtime: Pick<Runtime, "createUniqueId">): CollectionSet {
    if (change.kind === "clear") return new CollectionSet([], this.writeCount + 1, this.clearCount + 1);
    if (change.kind === "write") {
      const { name, kind, size, firstIndex, changes: newChanges } = change.draft;
      const old = this.findCollection(name) ?? createEmptyCollection(name, kind);
      const changes = mergeChanges(old.changes, newChanges);
      let bufferedBytes = getMergedBytes(old, newChanges);
      if (firstIndex > old.firstIndex)
        bufferedBytes -= sumChangeBytes(changes.splice(0, findChangeIndex(changes, getMinKey(change.draft))));
      const epoch = kind === "list" ? (old.epoch ?? runtime.createUniqueId()) : undefined;
      const { root, treeFirstIndex } = old;
      const collection = {
        name,
        kind,
        epoch,
        root,
        size,
        firstIndex,
        treeFirstIndex,
        changes,
        bufferedBytes,
      };
      return this.withCollection(collection, this.writeCount + 1);
    }
    const { name, root, treeFirstIndex } = change;
    const old = this.findCollection(name)!;
    // By identity: a command may have changed a flushed key again meanwhile.
    const flushedChanges = new Set(change.flushedChanges);
    const changes = old.changes.filter((entryChange) => !flushedChanges.has(entryChange));
    const bufferedBytes = sumChangeBytes(changes);
    return this.withCollection({ ...old, root, treeFirstIndex, changes, bufferedBytes }, this.writeCount);
  }

  /** Undefined if there is no collection. */
  toJson(): string | undefined {
    if (this.collections.length === 0) return undefined;
    // Unlike `join`, concatenation copies no text, so the record is copied only once.
    let json = "";
    for (const collection of this.collections) {
      json += (json === "" ? "" : ",") + encodeCollection(collection, joinChanges(collection.changes));
    }
    return `[${json}]`;
  }

  private withCollection(collection: Collection, writeCount: number): CollectionSet {
    const collections = this.collections.slice();
    const index = collections.findIndex(({ name }) => name === collection.name);
    collections[index < 0 ? collections.length : index] = collection;
    return new CollectionSet(collections, writeCount, this.clearCount);
  }
}
