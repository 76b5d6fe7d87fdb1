/** One handler's view of one collection: the version that it started with, and its own writes. Values are encoded. */
import { ShardlingError } from "../../core/errors.ts";
import type { PageSource } from "../pages/page-reader.ts";
import { type EntryChange, findChange, mergeChanges, sortChanges } from "./changes.ts";
import type { Collection, CollectionChange } from "./collection-set.ts";
import { MAX_RANGE_ENTRIES, MAX_RANGE_LENGTH } from "./limits.ts";
import { findValue, type KeyRange, scanEntries } from "./tree-search.ts";

export class CollectionDraft {
  size: number;
  firstIndex: number;
  /** Of `stagedByKey`. */
  stagedBytes = 0;
  private readonly base: Collection;
  private readonly pages: PageSource;
  private readonly stagedByKey = new Map<string, EntryChange>();
  /** The changes that the last scan saw, and those staged since, so that a loop of scans and writes sorts each once. */
  private lastScan: { changes: readonly EntryChange[]; laterByKey: Map<string, EntryChange> } | undefined;

  constructor(base: Collection, pages: PageSource) {
    this.base = base;
    this.pages = pages;
    this.size = base.size;
    this.firstIndex = base.firstIndex;
  }

  get epoch(): string {
    return this.base.epoch ?? "";
  }

  /** A read sees exactly the writes that were staged before it started. */
  async readValue(key: string): Promise<string | undefined> {
    const change = this.stagedByKey.get(key) ?? findChange(this.base.changes, key);
    return change ? (change.value ?? undefined) : findValue(this.pages, this.base.root, key);
  }

  /** As `scanEntries`. */
  scanRange(range: KeyRange, visit: (key: string, value: string) => boolean): Promise<boolean> {
    const { changes: older = this.base.changes, laterByKey = this.stagedByKey } = this.lastScan ?? {};
    const changes = laterByKey.size > 0 ? mergeChanges(older, sortChanges(laterByKey.values())) : older;
    this.lastScan = { changes, laterByKey: new Map() };
    return scanEntries(this.pages, this.base.root, changes, range, visit);
  }

  /** Throws `too_large` instead of returning a part of the range, unless `limit` asks for one. */
  async readRange(range: KeyRange, limit = Infinity): Promise<[key: string, value: string][]> {
    const entries: [string, string][] = [];
    let length = 0;
    if (limit === 0) return entries;
    await this.scanRange(range, (key, value) => {
      length += key.length + value.length;
      if (entries.push([key, value]) <= MAX_RANGE_ENTRIES && length <= MAX_RANGE_LENGTH)
        return entries.length < limit;
      throw new ShardlingError(
        "too_large",
        `the range exceeds ${MAX_RANGE_ENTRIES} entries or ${MAX_RANGE_LENGTH} characters at entry ${entries.length}; read it in parts with start and limit`,
      );
    });
    return entries;
  }

  stageChange(change: EntryChange): void {
    this.stagedBytes += change.sizeBytes - (this.stagedByKey.get(change.key)?.sizeBytes ?? 0);
    this.stagedByKey.set(change.key, change);
    this.lastScan?.laterByKey.set(change.key, change);
  }

  /** Undefined if the handler has changed nothing. */
  createChange(): CollectionChange | undefined {
    const { base, size, firstIndex } = this;
    if (this.stagedByKey.size === 0 && firstIndex === base.firstIndex) return undefined;
    const changes = sortChanges(this.stagedByKey.values());
    return { kind: "write", draft: { name: base.name, kind: base.kind, size, firstIndex, changes } };
  }
}
