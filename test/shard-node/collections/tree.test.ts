/** A sorted map's tree under small updates, most of which stay in the parents of its leaves. */
import { expect, test } from "vitest";
import { createEntryChange, sortChanges } from "../../../shard-node/collections/changes.ts";
import { findValue, scanEntries } from "../../../shard-node/collections/tree-search.ts";
import { updateTree } from "../../../shard-node/collections/tree-update.ts";
import { NO_PAGE, Page } from "../../../store/records/page.ts";
import { createArray } from "../../support/create-array.ts";
import { SeededRandom } from "../../support/seeded-random.ts";

type Changes = [key: string, value: string | null][];

const formatKey = (index: number) => String(index).padStart(6, "0");
const createEntries = (count: number, firstIndex = 0): Changes =>
  createArray(count, (index) => [formatKey(firstIndex + 2 * index), "v".repeat(100)]);

function createTree() {
  const pagesById = new Map<number, Page>();
  const pages = { readPage: async (id: number) => pagesById.get(id)! };
  let root = NO_PAGE;
  let lastId = 0;
  return {
    pagesById,
    findValue: (key: string) => findValue(pages, root, key),
    async readRange(start = "", end?: string, isReverse = false, limit = Infinity) {
      const entries: Changes = [];
      await scanEntries(
        pages,
        root,
        [],
        { start, end, isReverse },
        (...entry) => entries.push(entry) < limit,
      );
      return entries;
    },
    /** Resolves to the number of leaves that it has written. */
    async applyChanges(entries: Changes): Promise<number> {
      let leafCount = 0;
      let changes = sortChanges([...new Map(entries)].map(([key, value]) => createEntryChange(key, value)));
      while (changes.length > 0) {
        const update = await updateTree(pages, () => ++lastId, root, changes, {
          minKey: "",
          mayDeferWrites: true,
        });
        for (const id of update.retiredPages) pagesById.delete(id);
        for (const [id, text] of update.createdPages) pagesById.set(id, new Page(text));
        leafCount += [...update.createdPages.keys()].filter((id) => pagesById.get(id)!.height === 0).length;
        ({ root } = update);
        changes = changes.slice(update.appliedChanges.length);
      }
      return leafCount;
    },
  };
}

test.for([1, 2, 3])(
  "gets and scans equal a map as the tree grows and shrinks, with seed %i",
  async (seed) => {
    const random = new SeededRandom(seed);
    const tree = createTree();
    const model = new Map<string, string>();
    const applyChanges = async (changes: Changes) => {
      await tree.applyChanges(changes);
      for (const [key, value] of changes)
        if (value === null) model.delete(key);
        else model.set(key, value);
    };
    const pickKey = () => formatKey(random.nextInteger(6000));
    await applyChanges(createEntries(2500, 500));
    for (let round = 0; round < 300; round++) {
      const createValue = () =>
        random.nextBoolean(0.05) ? null : `${round}`.padEnd(random.nextInteger(150), "é");
      await applyChanges(createArray(1 + random.nextInteger(12), () => [pickKey(), createValue()]));
      // These leave a few leaves, so that the root comes to have 1 child.
      if (round >= 200 && round % 10 === 0) {
        const lastKey = formatKey((300 - round) * 20);
        await applyChanges([...model.keys()].filter((key) => key > lastKey).map((key) => [key, null]));
      }
      const key = random.pickItem([...model.keys(), pickKey()]);
      expect(await tree.findValue(key)).toBe(model.get(key));
      const [start, end, isReverse] = [random.pickItem(["", pickKey()]), pickKey(), random.nextBoolean(0.5)];
      const expected = [...model]
        .filter(([key]) => key >= start && key < end)
        .sort(([a], [b]) => (a < b ? -1 : 1));
      if (isReverse) expected.reverse();
      expect(await tree.readRange(start, end, isReverse, 30)).toEqual(expected.slice(0, 30));
    }
    expect(new Map(await tree.readRange())).toEqual(model);
    await applyChanges([...model.keys()].map((key) => [key, null]));
    expect(tree.pagesById.size).toBe(0);
  },
);

test("several random writes share each write of a leaf", async () => {
  const random = new SeededRandom(1);
  const tree = createTree();
  await tree.applyChanges(createEntries(5000));
  let leafCount = 0;
  for (let round = 0; round < 1000; round++)
    leafCount += await tree.applyChanges([[formatKey(2 * random.nextInteger(5000)), "w".repeat(100)]]);
  expect(leafCount).toBeLessThan(250);
});

test("a deletion leaves no stored or deferred value of its key in any page", async () => {
  const tree = createTree();
  await tree.applyChanges([...createEntries(500), [formatKey(501), "secret 1"]]);
  expect(await tree.applyChanges([[formatKey(501), "secret 2"]])).toBe(0);
  await tree.applyChanges([[formatKey(501), null]]);
  expect([...tree.pagesById.values()].filter(({ text }) => text.includes("secret"))).toEqual([]);
});

test("a range that ends below every leaf's first key finds a new lowest key", async () => {
  const tree = createTree();
  await tree.applyChanges(createEntries(500, 100));
  await tree.applyChanges([[formatKey(1), "lowest"]]);
  expect(await tree.readRange("", formatKey(2))).toEqual([[formatKey(1), "lowest"]]);
});

test("a root whose only child has deferred writes keeps them", async () => {
  const tree = createTree();
  await tree.applyChanges(createEntries(100));
  await tree.applyChanges([
    [formatKey(1), "deferred"],
    ...createEntries(100)
      .slice(50)
      .map(([key]): Changes[0] => [key, null]),
  ]);
  expect([...tree.pagesById.values()].map(({ height }) => height)).toEqual([0, 1]);
  expect(await tree.findValue(formatKey(1))).toBe("deferred");
});
