import { expect, test } from "vitest";
import { findEncodedEntry } from "../../../shard-node/dedup/trie-search.ts";
import { updateTrie } from "../../../shard-node/dedup/trie-update.ts";
import { decodeDirectory } from "../../../store/records/dedup-pages.ts";
import { decodePage, NO_PAGE, type Page, type PageId } from "../../../store/records/page.ts";
import { createArray } from "../../support/create-array.ts";
import { SeededRandom } from "../../support/seeded-random.ts";

/** Small, so that few entries make a trie of several levels. */
const LIMITS = { segmentLength: 100, segmentCount: 4 };

function createTrie() {
  const pagesById = new Map<PageId, Page>();
  let root = NO_PAGE;
  let lastId = 0;
  const pages = { readPage: async (id: PageId) => pagesById.get(id)! };
  const addEntries = async (entries: Map<string, string>) => {
    const update = await updateTrie(pages, () => ++lastId, root, entries, LIMITS);
    for (const [id, text] of update.createdPages!) pagesById.set(id, decodePage(text, "a page"));
    for (const id of update.retiredPages!) expect(pagesById.delete(id)).toBe(true);
    root = update.root;
    if (!update.hasAddedEntries) await addEntries(entries);
  };
  const listReachable = (id: PageId): Page[] => {
    const page = pagesById.get(id)!;
    return [page, ...(page.height > 0 ? page.values.map(Number).flatMap(listReachable) : [])];
  };
  return {
    pagesById,
    addEntries,
    listPages: () => listReachable(root),
    find: (name: string, source = pages) => findEncodedEntry(source, [root], name),
  };
}

test.for([20, 300, 1_000_000])(
  "a trie equals a map, and leaks no page, with %i possible names",
  async (nameCount) => {
    const random = new SeededRandom(nameCount);
    const trie = createTrie();
    const model = new Map<string, string>();
    for (let round = 0; round < 300; round++) {
      const createEntry = (): [string, string] => [
        `k\n"${random.nextInteger(nameCount)}`,
        String(round).padEnd(random.nextBoolean(0.01) ? 500 : 8),
      ];
      const entries = new Map(createArray(1 + random.nextInteger(20), createEntry));
      await trie.addEntries(entries);
      for (const [name, text] of entries) model.set(name, text);
    }
    for (const [name, text] of model) expect(await trie.find(name)).toBe(text);
    const pages = trie.listPages();
    expect(pages.length).toBe(trie.pagesById.size);
    const directories = pages.filter(({ height }) => height > 0).map(decodeDirectory);
    expect(Math.max(...directories.map(({ segments }) => segments.length))).toBeLessThan(
      5 * LIMITS.segmentCount,
    );
    // About 3,000 entries were added.
    const copyCount = pages.flatMap(({ height, keys }) => (height === 0 ? keys : [])).length;
    expect(copyCount).toBeLessThan(10 * model.size);

    const readHeights = new Set<number>();
    const readPage = async (id: PageId) => (
      readHeights.add(trie.pagesById.get(id)!.height),
      trie.pagesById.get(id)!
    );
    for (let index = 0; index < 100; index++)
      expect(await trie.find(`new-${index}`, { readPage })).toBeUndefined();
    expect(readHeights).not.toContain(0);
  },
);
