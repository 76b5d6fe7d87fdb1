/** Reads the tries that trie-update.ts builds. */
import { decodeSegmentEntry, type DedupEntry } from "../../store/records/dedup-entry.ts";
import {
  findCandidateSegments,
  findChildDirectory,
  findSegmentEntry,
  getChildIndex,
  getFilterToken,
  hashEntryName,
} from "../../store/records/dedup-pages.ts";
import type { Page, PageId } from "../../store/records/page.ts";
import type { PageSource } from "../pages/page-reader.ts";

/** Returns the newest encoded entry of that name. `roots` are newest first. For a new name it reads only directories. */
export async function findEncodedEntry(
  pages: PageSource,
  roots: readonly PageId[],
  name: string,
): Promise<string | undefined> {
  const digest = hashEntryName(name);
  const filterToken = getFilterToken(digest);
  for (const root of roots) {
    for (let id: PageId | undefined = root, depth = 0; id !== undefined; depth++) {
      const directory = await pages.readPage(id);
      for (const segmentId of findCandidateSegments(directory, filterToken)) {
        const text = findSegmentEntry(await pages.readPage(segmentId), name);
        if (text !== undefined) return text;
      }
      id = findChildDirectory(directory, getChildIndex(digest, depth));
    }
  }
  return undefined;
}

/** Yields the entries of each segment, newer copies first. It skips the pages for which `findPage` returns undefined. */
export async function* iterateSegments(
  findPage: (id: PageId) => Promise<Page | undefined>,
  id: PageId,
): AsyncGenerator<DedupEntry[]> {
  const page = await findPage(id);
  if (page?.height === 0)
    yield page.keys.map((name, line) => decodeSegmentEntry(name, page.values[line]!, `page ${id}`));
  else for (const childId of page?.values ?? []) yield* iterateSegments(findPage, Number(childId));
}
