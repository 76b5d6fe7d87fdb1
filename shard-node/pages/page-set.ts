/**
 * Which pages one loaded record owns. It does no I/O. A page has these stages:
 *
 *   unwritten   It is in memory, and commits atomically with the record's next write.
 *   live        A root in the record leads to it. It never changes, so any copy of it is current.
 *   retired     It is listed in the record, so no crash leaks it. It is removed once no reader can reach it.
 *
 * Each `applyChanges` starts a new version. A reader pins the version whose roots it holds.
 */
import type { StoredPageSet } from "../../store/records/collection-record.ts";
import { encodePage, getPageKey, type PageId } from "../../store/records/page.ts";
import { LoadedPage } from "./loaded-page.ts";

/** More are moved into a page of their own, so that a long query does not make the record grow. */
const MAX_LISTED_PAGES = 512;

export interface PageChanges {
  /** The text of each. */
  readonly createdPages?: ReadonlyMap<PageId, string>;
  readonly retiredPages?: readonly PageId[];
  /** Retired with all their descendants. */
  readonly retiredTrees?: readonly PageId[];
}

export interface RetiredPage {
  readonly id: PageId;
  readonly isTree: boolean;
  /** The first version that cannot reach it. */
  readonly version: number;
}

export class PageSet {
  version = 0;
  committedVersion = 0;
  /** A volatile entity's pages stay here. */
  readonly unwrittenPages = new Map<PageId, LoadedPage>();
  /** An estimate of the heap of `unwrittenPages`. */
  sizeBytes = 0;
  /** The record has been discarded, so another owner may remove any page. */
  isClosed = false;
  /** Called when the last pin of a version is released. */
  onUnpinned: (() => void) | undefined;
  readonly epoch: string;
  private nextId: PageId;
  /** Set while an update waits in `runWhenWritten`. */
  private written: PromiseWithResolvers<void> | undefined;
  private readonly retired = new Set<RetiredPage>();
  private retiredTreeCount = 0;
  private readonly pinCountsByVersion = new Map<number, number>();

  constructor(stored: StoredPageSet) {
    this.epoch = stored.epoch;
    this.nextId = stored.nextId;
    this.retirePages(stored);
  }

  static create(epoch: string): PageSet {
    return new PageSet({ epoch, nextId: 1, retiredPages: [], retiredTrees: [] });
  }

  get hasRetiredPages(): boolean {
    return this.retired.size > 0;
  }

  get hasRetiredTrees(): boolean {
    return this.retiredTreeCount > 0;
  }

  getKey(entityPath: string, id: PageId): string {
    return getPageKey(entityPath, this.epoch, id);
  }

  allocateId(): PageId {
    return this.nextId++;
  }

  applyChanges(changes: PageChanges): void {
    this.version++;
    for (const [id, text] of changes.createdPages ?? []) this.addUnwrittenPage(id, text);
    this.retirePages(changes);
    const listedPages = [...this.retired].filter(({ isTree }) => !isTree);
    if (listedPages.length <= MAX_LISTED_PAGES) return;
    const values = listedPages.map(({ id }) => String(id));
    const listId = this.allocateId();
    // The children of a page at height 1 are removed without their descendants.
    this.addUnwrittenPage(listId, encodePage(1, { keys: values.map(() => ""), values }));
    this.forgetRetired(listedPages);
    this.retirePages({ retiredTrees: [listId] });
  }

  deleteUnwrittenPage(id: PageId): void {
    this.sizeBytes -= this.unwrittenPages.get(id)?.heapBytes ?? 0;
    this.unwrittenPages.delete(id);
    if (this.unwrittenPages.size === 0) this.resumeUpdates();
  }

  /** For a durable entity, since a store commit has room for the pages of only 1 update. Also calls back once closed. */
  async runWhenWritten(commitUpdate: () => void): Promise<void> {
    while (this.unwrittenPages.size > 0 && !this.isClosed)
      await (this.written ??= Promise.withResolvers()).promise;
    commitUpdate();
  }

  close(): void {
    this.isClosed = true;
    this.resumeUpdates();
  }

  pinVersion(version: number): void {
    this.pinCountsByVersion.set(version, (this.pinCountsByVersion.get(version) ?? 0) + 1);
  }

  unpinVersion(version: number): void {
    const pinCount = this.pinCountsByVersion.get(version)! - 1;
    if (pinCount > 0) return void this.pinCountsByVersion.set(version, pinCount);
    this.pinCountsByVersion.delete(version);
    if (version < this.version) this.onUnpinned?.();
  }

  /** The retired pages that neither the committed record nor a reader can reach. */
  listRemovable(): RetiredPage[] {
    const oldestVersion = Math.min(this.committedVersion, ...this.pinCountsByVersion.keys());
    return [...this.retired].filter(({ version }) => version <= oldestVersion);
  }

  /** The record's next write omits them. */
  forgetRetired(pages: readonly RetiredPage[]): void {
    for (const page of pages) if (this.retired.delete(page) && page.isTree) this.retiredTreeCount--;
  }

  toStored(): StoredPageSet {
    const stored = {
      epoch: this.epoch,
      nextId: this.nextId,
      retiredPages: [] as PageId[],
      retiredTrees: [] as PageId[],
    };
    for (const { id, isTree } of this.retired) (isTree ? stored.retiredTrees : stored.retiredPages).push(id);
    return stored;
  }

  private resumeUpdates(): void {
    this.written?.resolve();
    this.written = undefined;
  }

  private addUnwrittenPage(id: PageId, text: string): void {
    const page = new LoadedPage(text);
    this.unwrittenPages.set(id, page);
    this.sizeBytes += page.heapBytes;
  }

  private retirePages({ retiredPages = [], retiredTrees = [] }: PageChanges): void {
    const { version } = this;
    for (const id of retiredPages) this.retired.add({ id, isTree: false, version });
    for (const id of retiredTrees) this.retired.add({ id, isTree: true, version });
    this.retiredTreeCount += retiredTrees.length;
  }
}
