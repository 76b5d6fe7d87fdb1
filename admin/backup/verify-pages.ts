/** Finds the pages that a record needs and the store lacks, and the stored pages that no record leads to. */
import { decodeEntityRecord, type EntityRecord } from "../../store/records/entity-record.ts";
import { RECORD_PREFIX } from "../../store/records/keys.ts";
import { decodePage, getPageKey, NO_PAGE, type PageId, parseChildId } from "../../store/records/page.ts";
import type { Store } from "../../store/store.ts";

type PageStore = Pick<Store, "get">;

export interface PageFaults {
  missingKeys: string[];
  leakedKeys: string[];
}

/** Deletes each page that `record` leads to from `unreferencedKeys`. Returns those of its live trees that are absent. */
async function walkPages(
  store: PageStore,
  path: string,
  { pageSet, collections = [], dedupGenerations = [], purgePhase }: EntityRecord,
  unreferencedKeys: Set<string>,
): Promise<string[]> {
  const missingKeys: string[] = [];
  const visitPage = async (id: PageId, isLive: boolean, isLeaf: boolean): Promise<void> => {
    const key = getPageKey(path, pageSet!.epoch, id);
    const wasListed = unreferencedKeys.delete(key);
    if (isLeaf && (wasListed || !isLive)) return;
    const stored = await store.get(key);
    if (!stored && isLive) missingKeys.push(key);
    const { height = 0, values = [] } = stored ? decodePage(stored.value, key) : {};
    if (height > 0) for (const value of values) await visitPage(parseChildId(value), isLive, height === 1);
  };
  for (const { root } of collections) if (root !== NO_PAGE) await visitPage(root, true, false);
  // A purge removes these pages before the write that omits them.
  for (const { root } of dedupGenerations) await visitPage(root, purgePhase !== "erasing", false);
  for (const id of pageSet?.retiredTrees ?? []) await visitPage(id, false, false);
  for (const id of pageSet?.retiredPages ?? []) await visitPage(id, false, true);
  return missingKeys;
}

/**
 * `listedKeys` are the entity's page keys from a listing that has ended, so the record that it reads is newer than each.
 * The cluster may be running. Rejects with `unreadable` if the record or a page is damaged.
 */
export async function findPageFaults(
  store: PageStore,
  path: string,
  listedKeys: readonly string[],
): Promise<PageFaults> {
  const recordKey = RECORD_PREFIX + path;
  const unreferencedKeys = new Set(listedKeys);
  const walkRecord = async (keys: Set<string>) => {
    const stored = await store.get(recordKey);
    return stored ? walkPages(store, path, decodeEntityRecord(stored.value, recordKey), keys) : [];
  };
  const missingKeys = await walkRecord(unreferencedKeys);
  // A later write may have retired those pages, unless a later record still leads to them. The walk did not reach their descendants.
  if (missingKeys.length > 0) {
    const stillMissingKeys = new Set(await walkRecord(new Set(listedKeys)));
    return { missingKeys: missingKeys.filter((key) => stillMissingKeys.has(key)), leakedKeys: [] };
  }
  const leakedKeys: string[] = [];
  for (const key of unreferencedKeys) if (await store.get(key)) leakedKeys.push(key);
  return { missingKeys, leakedKeys };
}
