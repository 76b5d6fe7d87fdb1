/**
 * Adds entries to a hash trie of segments. Names arrive in random order, so a B+tree would rewrite 1 page per entry.
 * Here they are appended to the root's newest segment. A directory with too many segments moves its oldest entries to
 * its children, so an entry is rewritten about once per level, and a copy is always newer than any below it.
 *
 * It does no writes. Each update moves the entries of at most 1 directory, so that its pages fit in a store commit.
 */
import { sumBy } from "../../core/collections/sum.ts";
import {
  type ChildReference,
  decodeDirectory,
  type Directory,
  encodeDirectory,
  getChildIndex,
  getFilterToken,
  hashEntryName,
  listLines,
  type SegmentReference,
} from "../../store/records/dedup-pages.ts";
import { encodePage, NO_PAGE, type PageId } from "../../store/records/page.ts";
import type { PageSource } from "../pages/page-reader.ts";
import type { PageChanges } from "../pages/page-set.ts";

/** The encoded entry of each name. */
export type EncodedEntries = Map<string, string>;

export interface TrieLimits {
  /** A segment is full at this many UTF-16 code units, which it exceeds by less than 1 entry. */
  readonly segmentLength: number;
  /** A directory with more is overfull. */
  readonly segmentCount: number;
}

const DEFAULT_LIMITS: TrieLimits = { segmentLength: 16 * 1024, segmentCount: 16 };

export interface TrieUpdate extends PageChanges {
  readonly root: PageId;
  /** False if the trie is too far behind with moving entries down. Repeat the update then. */
  readonly hasAddedEntries: boolean;
}

const getEntryLength = ([name, text]: [string, string]) => name.length + text.length;

function getMaxSegmentCount({ segments, childrenByIndex }: Directory): number {
  return Math.max(segments.length, ...childrenByIndex.values().map((child) => child.maxSegmentCount));
}

export async function updateTrie(
  pages: PageSource,
  allocateId: () => PageId,
  root: PageId,
  entries: EncodedEntries,
  limits = DEFAULT_LIMITS,
): Promise<TrieUpdate> {
  const updater = new TrieUpdater(pages, allocateId, limits);
  const directory = await updater.takeDirectory(root);
  const maxSegmentCount = getMaxSegmentCount(directory);
  if (maxSegmentCount > limits.segmentCount) await updater.shrinkFullestDirectory(directory, 0);
  const hasAddedEntries = maxSegmentCount <= 2 * limits.segmentCount;
  if (hasAddedEntries) await updater.appendEntries(directory, entries);
  const { createdPages, retiredPages } = updater;
  return { root: updater.writeDirectory(directory).id, createdPages, retiredPages, hasAddedEntries };
}

/** A method named `take…` reads a page and retires it. */
class TrieUpdater {
  readonly createdPages = new Map<PageId, string>();
  readonly retiredPages: PageId[] = [];
  private readonly pages: PageSource;
  private readonly allocateId: () => PageId;
  private readonly limits: TrieLimits;

  constructor(pages: PageSource, allocateId: () => PageId, limits: TrieLimits) {
    this.pages = pages;
    this.allocateId = allocateId;
    this.limits = limits;
  }

  async takeDirectory(id: PageId = NO_PAGE): Promise<Directory> {
    if (id === NO_PAGE) return { segments: [], childrenByIndex: new Map() };
    this.retiredPages.push(id);
    return decodeDirectory(await this.pages.readPage(id));
  }

  writeDirectory(directory: Directory): ChildReference {
    return {
      id: this.createPage(encodeDirectory(directory)),
      maxSegmentCount: getMaxSegmentCount(directory),
    };
  }

  async appendEntries(directory: Directory, entries: EncodedEntries): Promise<void> {
    const { segments } = directory;
    const isNewestFull = (segments[0]?.length ?? Infinity) >= this.limits.segmentLength;
    const mergedEntries = await this.takeSegments(isNewestFull ? [] : segments.splice(0, 1));
    for (const [name, text] of entries) mergedEntries.set(name, text);
    segments.unshift(...this.writeSegments(mergedEntries));
  }

  async shrinkFullestDirectory(directory: Directory, depth: number): Promise<void> {
    const maxSegmentCount = getMaxSegmentCount(directory);
    for (const [index, child] of directory.childrenByIndex)
      if (child.maxSegmentCount === maxSegmentCount)
        return this.updateChild(directory, index, (loaded) => this.shrinkFullestDirectory(loaded, depth + 1));
    return this.moveOldestEntries(directory, depth);
  }

  private async moveOldestEntries(directory: Directory, depth: number): Promise<void> {
    const { segmentLength, segmentCount } = this.limits;
    const oldestSegments: SegmentReference[] = [];
    let length = 0;
    while (oldestSegments.length < segmentCount && length < segmentCount * segmentLength) {
      oldestSegments.unshift(directory.segments.pop()!);
      length += oldestSegments[0]!.length;
    }
    const entries = await this.takeSegments(oldestSegments);
    // A caller's entry is spilled again after each call. Dropping its old copies keeps the size proportional to the names.
    if (sumBy([...entries], getEntryLength) <= length / 2)
      return void directory.segments.push(...this.writeSegments(entries));
    const entriesByIndex = Map.groupBy(entries, ([name]) => getChildIndex(hashEntryName(name), depth));
    await Promise.all(
      Array.from(entriesByIndex, ([index, childEntries]) =>
        this.updateChild(directory, index, (child) => this.appendEntries(child, new Map(childEntries))),
      ),
    );
  }

  private async updateChild(
    { childrenByIndex }: Directory,
    index: number,
    update: (child: Directory) => Promise<void>,
  ): Promise<void> {
    const child = await this.takeDirectory(childrenByIndex.get(index)?.id);
    await update(child);
    childrenByIndex.set(index, this.writeDirectory(child));
  }

  /** `segments` are newest first, and the newest copy of a name wins. */
  private async takeSegments(segments: readonly SegmentReference[]): Promise<EncodedEntries> {
    const ids = segments.map(({ id }) => id).reverse();
    this.retiredPages.push(...ids);
    const entries: EncodedEntries = new Map();
    for (const page of await Promise.all(ids.map((id) => this.pages.readPage(id))))
      for (const [name, text] of listLines(page)) entries.set(name, text);
    return entries;
  }

  /** Only the first segment of the result may be less than full. */
  private writeSegments(entries: EncodedEntries): SegmentReference[] {
    const segments: SegmentReference[] = [];
    let keys: string[] = [];
    let length = 0;
    let remainingCount = entries.size;
    for (const entry of entries) {
      keys.push(entry[0]);
      length += getEntryLength(entry);
      if (--remainingCount > 0 && length < this.limits.segmentLength) continue;
      const id = this.createPage(encodePage(0, { keys, values: keys.map((name) => entries.get(name)!) }));
      segments.unshift({
        id,
        length,
        filter: keys.map((name) => getFilterToken(hashEntryName(name))).join(""),
      });
      keys = [];
      length = 0;
    }
    return segments;
  }

  private createPage(text: string): PageId {
    const id = this.allocateId();
    this.createdPages.set(id, text);
    return id;
  }
}
