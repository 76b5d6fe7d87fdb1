import { expect, test } from "vitest";
import { findPageFaults } from "../../../admin/backup/verify-pages.ts";
import { encodeEntityRecord, encodePageFields } from "../../../store/records/entity-record.ts";
import { encodeCollection } from "../../../store/records/collection-record.ts";

/** A store without pages, whose record has a new revision and the next of `roots` at each read. */
function createBusyStore(roots: number[]) {
  let revision = 0;
  const encodeRecord = (root: number) => {
    const collection = {
      name: "map",
      kind: "sortedMap",
      root,
      size: 1,
      firstIndex: 0,
      treeFirstIndex: 0,
    } as const;
    const pageSet = { epoch: "e", nextId: 9, retiredPages: [], retiredTrees: [] };
    const pageFields = encodePageFields(pageSet, [], `[${encodeCollection(collection, "")}]`);
    return encodeEntityRecord(
      "a",
      { writeId: "w", stateVersion: 1, state: "1", spilledUntil: 0 },
      "[]",
      pageFields,
    );
  };
  return {
    get: async (key: string) =>
      key.startsWith("entity/") ? { value: encodeRecord(roots[revision]!), revision: ++revision } : undefined,
  };
}

test.for([
  { roots: [1, 1], missingKeys: ["child/shelf/a/e.1"] },
  { roots: [1, 2], missingKeys: [] },
])(
  "a page of a busy entity is missing only if a later record needs it too: %j",
  async ({ roots, missingKeys }) => {
    expect(await findPageFaults(createBusyStore(roots), "shelf/a", [])).toEqual({
      missingKeys,
      leakedKeys: [],
    });
  },
);
