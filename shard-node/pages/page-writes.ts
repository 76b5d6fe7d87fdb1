import type { PageId } from "../../store/records/page.ts";
import { ABSENT, type Revision } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { LoadedPage } from "./loaded-page.ts";
import type { PageCache } from "./page-cache.ts";
import type { PageSet } from "./page-set.ts";

export interface PageWrite {
  readonly id: PageId;
  readonly key: string;
  readonly page: LoadedPage;
  expected: Revision;
}

/** The pages that must commit with the record as it is now. Undefined if there are none. */
export function listPageWrites(
  { path }: EntityIdentity,
  pageSet: PageSet | undefined,
): PageWrite[] | undefined {
  if (!pageSet?.unwrittenPages.size) return undefined;
  return Array.from(pageSet.unwrittenPages, ([id, page]) => ({
    id,
    key: pageSet.getKey(path, id),
    page,
    expected: ABSENT,
  }));
}

export function markPagesWritten(pageCache: PageCache, pageSet: PageSet, writes: readonly PageWrite[]): void {
  for (const { id, key, page } of writes) {
    pageSet.deleteUnwrittenPage(id);
    pageCache.addPage(key, page);
  }
}
