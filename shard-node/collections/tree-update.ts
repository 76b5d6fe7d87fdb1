/**
 * Applies sorted changes to a copy-on-write B+tree. It rewrites each page on the path to a changed key once, except a
 * leaf whose writes its parent can hold (deferred-writes.ts). It splits pages that are too large, and merges those that
 * are too small into a neighbor. It does not write to the store.
 */
import {
  encodeLine,
  encodePageOfLines,
  NO_PAGE,
  Page,
  type PageId,
  parseChildId,
} from "../../store/records/page.ts";
import type { PageSource } from "../pages/page-reader.ts";
import type { PageChanges } from "../pages/page-set.ts";
import { type EntryChange, findChangeIndex, mergeChanges } from "./changes.ts";
import { canDeferChanges, encodeDeferringLine, readDeferredWrites } from "./deferred-writes.ts";

/** In UTF-16 code units. A page exceeds it by less than 1 entry, or has only 2 children. */
const MAX_PAGE_LENGTH = 8 * 1024;
const MIN_PAGE_LENGTH = MAX_PAGE_LENGTH / 4;
/** These bound the pages of 1 update, which must fit in a store commit beside the record. */
const MAX_CHANGE_BYTES = 768 * 1024;
const MAX_REPLACED_PAGES = 256;
const MAX_REPLACED_BYTES = 1536 * 1024;
const EMPTY_LEAF = new Page(encodePageOfLines(0, ""));

const isTooSmall = (lines: string) => lines !== "" && lines.length < MIN_PAGE_LENGTH;
/** The child of such a line can replace its parent as the root. */
const isOneBareLine = (lines: string) => /^(?:[^\t]*\t\d+\n)?$/.test(lines);

export interface TreeUpdate extends Required<PageChanges> {
  readonly root: PageId;
  /** A prefix of the given changes. The others need another update. */
  readonly appliedChanges: readonly EntryChange[];
}

export interface UpdateOptions {
  /** The entries below it are dropped. No change may precede it. */
  readonly minKey: string;
  /** Only with an empty `minKey`. */
  readonly mayDeferWrites: boolean;
}

export function updateTree(
  pages: PageSource,
  allocateId: () => PageId,
  root: PageId,
  changes: readonly EntryChange[],
  options: UpdateOptions,
): Promise<TreeUpdate> {
  let changeBytes = 0;
  const excessIndex = changes.findIndex(
    ({ sizeBytes }) => (changeBytes += sizeBytes) - sizeBytes > MAX_CHANGE_BYTES,
  );
  return new TreeUpdater(
    pages,
    allocateId,
    excessIndex < 0 ? changes : changes.slice(0, excessIndex),
    options,
  ).update(root);
}

class TreeUpdater {
  private readonly pages: PageSource;
  private readonly allocateId: () => PageId;
  private readonly changes: readonly EntryChange[];
  private readonly minKey: string;
  private readonly mayDeferWrites: boolean;
  private readonly createdPages = new Map<PageId, string>();
  private readonly retiredPages: PageId[] = [];
  private readonly retiredTrees: PageId[] = [];
  private appliedCount = 0;
  private replacedBytes = 0;

  constructor(
    pages: PageSource,
    allocateId: () => PageId,
    changes: readonly EntryChange[],
    options: UpdateOptions,
  ) {
    this.pages = pages;
    this.allocateId = allocateId;
    this.changes = changes;
    this.minKey = options.minKey;
    this.mayDeferWrites = options.mayDeferWrites;
  }

  async update(oldRoot: PageId): Promise<TreeUpdate> {
    const oldPage = oldRoot === NO_PAGE ? EMPTY_LEAF : await this.takePage(oldRoot);
    let lines = await this.updatePage(oldPage, this.changes.length);
    for (let { height } = oldPage; height === 0 || !isOneBareLine(lines); height++)
      lines = this.createPages(lines, height);
    const root = lines === "" ? NO_PAGE : Number(lines.slice(lines.indexOf("\t")));
    const { createdPages, retiredPages, retiredTrees } = this;
    const appliedChanges = this.changes.slice(0, this.appliedCount);
    return {
      root,
      appliedChanges,
      createdPages,
      retiredPages,
      retiredTrees,
    };
  }

  private get hasBudget(): boolean {
    return this.retiredPages.length < MAX_REPLACED_PAGES && this.replacedBytes < MAX_REPLACED_BYTES;
  }

  /** Reads a page that the update replaces. */
  private async takePage(id: PageId): Promise<Page> {
    const page = await this.pages.readPage(id);
    this.retiredPages.push(id);
    this.replacedBytes += Buffer.byteLength(page.text);
    return page;
  }

  /** Returns the changes before `endIndex` that are not applied yet, and counts them as applied. */
  private takeChanges(endIndex: number): EntryChange[] {
    return this.changes.slice(this.appliedCount, (this.appliedCount = endIndex));
  }

  /** Returns the page's lines with the changes before `endIndex` applied, as far as the budget allows. */
  private async updatePage(page: Page, endIndex: number): Promise<string> {
    return page.height === 0
      ? this.updateLeaf(page, this.takeChanges(endIndex))
      : this.updateChildren(page, endIndex);
  }

  private updateLeaf(leaf: Page, changes: readonly EntryChange[]): string {
    let lines = "";
    let cursor = leaf.findOffset(this.minKey);
    for (const { key, value } of changes) {
      const offset = leaf.findOffset(key);
      lines += leaf.text.slice(cursor, offset) + (value === null ? "" : encodeLine(key, value));
      cursor = leaf.hasKeyAt(offset, key) ? leaf.getNextOffset(offset) : offset;
    }
    return lines + leaf.text.slice(cursor);
  }

  private async updateChildren(parent: Page, endIndex: number): Promise<string> {
    const childHeight = parent.height - 1;
    let cursor = parent.findChildOffset(this.minKey);
    for (const offset of parent.listOffsets(parent.start, cursor))
      this.retiredTrees.push(parseChildId(parent.readValue(offset)));
    let lines = "";
    /** The lines of consecutive children that are being replaced. */
    let run = "";
    while (cursor < parent.end) {
      const offset = this.findNextChild(parent, cursor, run, endIndex);
      if (offset === undefined) break;
      if (offset > cursor) {
        lines += this.createPages(run, childHeight) + parent.text.slice(cursor, offset);
        run = "";
      }
      cursor = parent.getNextOffset(offset);
      const childEndIndex =
        cursor < parent.end ? findChangeIndex(this.changes, parent.readKey(cursor)) : endIndex;
      const childValue = parent.readValue(offset);
      const childId = parseChildId(childValue);
      if (childHeight > 0) {
        run += await this.updateChildren(await this.takePage(childId), childEndIndex);
        continue;
      }
      const changes = mergeChanges(readDeferredWrites(childValue), this.takeChanges(childEndIndex));
      const lowestKey = parent.readKey(offset);
      if (this.mayDeferWrites && !isTooSmall(run) && canDeferChanges(changes, lowestKey)) {
        lines += this.createPages(run, childHeight) + encodeDeferringLine(lowestKey, childId, changes);
        run = "";
      } else run += this.updateLeaf(await this.takePage(childId), changes);
    }
    return lines + this.createPages(run, childHeight) + parent.text.slice(cursor);
  }

  /** Returns the offset of the next child to replace, from `cursor` on. */
  private findNextChild(parent: Page, cursor: number, run: string, endIndex: number): number | undefined {
    if (parent.readKey(cursor) < this.minKey) return cursor;
    if (!this.hasBudget) return undefined;
    if (isTooSmall(run)) return cursor;
    return this.appliedCount < endIndex
      ? parent.findChildOffset(this.changes[this.appliedCount]!.key)
      : undefined;
  }

  /** Divides `lines` evenly among new pages, and returns the lines that their parent needs. */
  private createPages(lines: string, height: number): string {
    const targetLength = Math.ceil(lines.length / Math.ceil(lines.length / MAX_PAGE_LENGTH));
    let parentLines = "";
    for (let start = 0, end = 0; start < lines.length; start = end) {
      // With 1 child per page, the levels above would never narrow to a root.
      const minEnd = height > 0 ? lines.indexOf("\n", start) + 1 : start;
      end = lines.indexOf("\n", Math.max(minEnd, start + targetLength - 1)) + 1 || lines.length;
      const id = this.allocateId();
      this.createdPages.set(id, encodePageOfLines(height, lines.slice(start, end)));
      parentLines += `${lines.slice(start, lines.indexOf("\t", start))}\t${id}\n`;
    }
    return parentLines;
  }
}
