/** Erases what the stores hold about an entity outside its record. No command of the entity runs meanwhile. */
import { type QuarantineEntry, updateQuarantine } from "../../cluster/quarantine.ts";
import { readText } from "../../store/access/read-record.ts";
import { decodeSpilledEntry, type DedupEntry } from "../../store/records/dedup-entry.ts";
import { CHILD_PREFIX, EXPIRY_PREFIX, SPILL_PREFIX } from "../../store/records/keys.ts";
import { decodePage, type PageId } from "../../store/records/page.ts";
import { getErasedEntryKey } from "../../store/records/purge-marker.ts";
import { ABSENT, type ListedEntry, listPages, type Store } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { eraseStoredReply } from "../dedup/stored-reply.ts";
import { iterateSegments } from "../dedup/trie-search.ts";
import type { GarbageCollector } from "../persistence/garbage-collector.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";
import type { ExpiryListScrubber } from "./expiry-list-scrubber.ts";
import { assertAccepted, type OwnerServices, type OwnershipCheck } from "./owner-writes.ts";

export interface EraseServices extends OwnerServices {
  readonly garbageCollector: Pick<GarbageCollector, "getExpiryHour" | "scheduleExpiry">;
  /** The cluster's store, which may differ from `store`. */
  readonly leaseStore: Store;
  readonly expiryListScrubber: ExpiryListScrubber;
}

export async function eraseStoredData(
  services: EraseServices,
  entity: EntityIdentity,
  record: LoadedRecord,
  checkOwnership: OwnershipCheck,
): Promise<void> {
  const { store, expiryListScrubber } = services;
  const { path } = entity;
  const inlineEntries = [...record.dedupTable.entries];
  await erasePagedEntries(services, entity, record);
  await removePrefix(store, `${CHILD_PREFIX}${path}/`, checkOwnership);
  await removePrefix(store, `${SPILL_PREFIX}${path}/`, checkOwnership, ({ value }) =>
    writeErasedEntry(services, entity, decodeSpilledEntry(value, `the record of ${entity.label}`)),
  );
  await Promise.all(inlineEntries.map((entry) => writeErasedEntry(services, entity, entry)));
  await expiryListScrubber.scrubLists(path, checkOwnership);
}

/** An entry that covers the whole method stays, without the id. */
export async function eraseQuarantineEntries(
  { runtime, leaseStore }: EraseServices,
  { definition, idText }: EntityIdentity,
): Promise<void> {
  const eraseEntry = (entry: QuarantineEntry) => {
    if (entry.type !== definition.name || entry.id !== idText) return entry;
    return entry.scope === "method" ? { ...entry, id: "", composite: false } : [];
  };
  await updateQuarantine(runtime, leaseStore, (quarantine) => ({
    ...quarantine,
    bans: quarantine.bans.flatMap(eraseEntry),
    ...(quarantine.expired && { expired: quarantine.expired.flatMap(eraseEntry) }),
  }));
}

/** It ends before any page is removed, so a missing page means that an earlier attempt has copied its entries. */
async function erasePagedEntries(
  services: EraseServices,
  entity: EntityIdentity,
  { dedupTable, pageSet }: LoadedRecord,
): Promise<void> {
  const findPage = async (id: PageId) => {
    const key = pageSet!.getKey(entity.path, id);
    // A damaged page has no text either, and must not block the purge.
    const { value } = await readText(services.store, "get", key);
    return value === undefined ? undefined : decodePage(value, key);
  };
  for (const { root } of dedupTable.generations)
    for await (const entries of iterateSegments(findPage, root))
      await Promise.all(entries.map((entry) => writeErasedEntry(services, entity, entry)));
}

async function removePrefix(
  store: Store,
  prefix: string,
  checkOwnership: OwnershipCheck,
  beforeRemoval?: (entry: ListedEntry) => Promise<void>,
): Promise<void> {
  for await (const { entries, damaged = [] } of listPages(store, prefix)) {
    await checkOwnership();
    if (beforeRemoval) await Promise.all(entries.map(beforeRemoval));
    const removals = [...entries, ...damaged].map(({ key, revision = ABSENT }) =>
      store.remove(key, revision),
    );
    for (const result of await Promise.all(removals)) assertAccepted(result, prefix);
  }
}

/** `entry` must be committed. A copy replaces only an older one, so any owner may write it at any time. */
async function writeErasedEntry(
  { store, runtime, garbageCollector }: EraseServices,
  { definition, idText }: EntityIdentity,
  entry: DedupEntry,
): Promise<void> {
  if (entry.isExpired(runtime.wallNow())) return;
  const key = getErasedEntryKey(definition.name, idText, entry.name);
  const hour = garbageCollector.getExpiryHour(entry.expiresAt);
  const [stored, expiryResult] = await Promise.all([
    store.get(key),
    garbageCollector.scheduleExpiry(key, hour),
  ]);
  assertAccepted(expiryResult, EXPIRY_PREFIX);
  if (stored && !entry.isNewerThan(decodeSpilledEntry(stored.value, "a purged entity"))) return;
  // The key identifies the entry. Its name only determines the retention, and an idempotency key may be personal data.
  const erased = entry.copy(entry.name.startsWith("k") ? "k" : entry.name, eraseStoredReply);
  assertAccepted(await store.put(key, erased.toJson(), stored?.revision ?? ABSENT), key);
}
