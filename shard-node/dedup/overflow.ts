/** Fetches the dedup entries that are outside an entity's record: in its pages, or under keys of their own. */
import {
  decodeSegmentEntry,
  decodeSpilledEntry,
  type DedupEntry,
  getRetentionMs,
} from "../../store/records/dedup-entry.ts";
import { SPILL_PREFIX } from "../../store/records/keys.ts";
import { getErasedEntryKey } from "../../store/records/purge-marker.ts";
import { encodeKeySegment, type Store } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { PageReader, type PageServices } from "../pages/page-reader.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";
import { findEncodedEntry } from "./trie-search.ts";

/**
 * No command may run meanwhile: it could create an entry that these reads then report as absent. It rejects only if the
 * first of `entryNames` cannot be read. The others are prefetched, so their own commands report their errors.
 */
export async function fetchOverflowEntries(
  services: PageServices & { readonly store: Store },
  entity: EntityIdentity,
  { dedupTable, pageSet, purgeCount }: LoadedRecord,
  entryNames: string[],
): Promise<void> {
  const { generations } = dedupTable;
  const hasLedgerKeys = dedupTable.spilledUntil >= services.runtime.wallNow();
  using reader = pageSet && new PageReader(services, entity, pageSet, pageSet.version);
  const readNewestCopy = async (name: string) => {
    const retentionMs = getRetentionMs(name);
    const roots = generations.filter((other) => other.retentionMs === retentionMs).map(({ root }) => root);
    const text = reader && (await findEncodedEntry(reader, roots, name));
    if (text !== undefined) return decodeSegmentEntry(name, text, `a page of ${entity.label}`);
    return hasLedgerKeys ? readLedgerEntry(services.store, entity, name, purgeCount > 0) : null;
  };
  const results = await Promise.allSettled(entryNames.map(readNewestCopy));
  dedupTable.addFetchedEntries(
    results.flatMap((result, index) =>
      result.status === "fulfilled" ? [[entryNames[index]!, result.value]] : [],
    ),
  );
  if (results[0]!.status === "rejected") throw results[0]!.reason;
}

/** Reads the key that release 0.1 spilled the entry to, and the erased copy that a purge has left. */
async function readLedgerEntry(
  store: Store,
  entity: EntityIdentity,
  name: string,
  wasPurged: boolean,
): Promise<DedupEntry | null> {
  const readEntry = async (key: string) => {
    const stored = await store.get(key);
    return stored ? decodeSpilledEntry(stored.value, `the record of ${entity.label}`) : null;
  };
  const [entry, erased] = await Promise.all([
    readEntry(`${SPILL_PREFIX}${entity.path}/${encodeKeySegment(name)}`),
    wasPurged ? readEntry(getErasedEntryKey(entity.definition.name, entity.idText, name)) : null,
  ]);
  return erased && !entry?.isNewerThan(erased) ? erased.copy(name) : entry;
}
