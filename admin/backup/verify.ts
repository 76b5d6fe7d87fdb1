/** Scans a store for damage: each record's checksum and encoding, each entity's pages, then the store's own structure. */
import { getErrorMessage, isUnreadableError } from "../../core/errors.ts";
import type { Runtime } from "../../core/runtime.ts";
import { decodeSpilledEntry } from "../../store/records/dedup-entry.ts";
import { decodeEntityRecord } from "../../store/records/entity-record.ts";
import { CHILD_PREFIX, RECORD_PREFIX, SPILL_PREFIX } from "../../store/records/keys.ts";
import { getPageOwnerPath } from "../../store/records/page.ts";
import { ALL_KEYS, type ListedEntry, type Store } from "../../store/store.ts";
import { RetryingStore } from "./retrying-store.ts";
import { findPageFaults } from "./verify-pages.ts";

export interface Damage {
  /** Null for damage to the store's structure. */
  key: string | null;
  reason: string;
}

export interface VerifyOptions {
  onDamage(damage: Damage): void;
  onProgress(recordCount: number): void;
}

/** Records of release 0.1 had no checksum, so one that was damaged before its migration is found only by decoding it. */
function decodeEntry({ key, value }: ListedEntry, pageKeysByPath: Map<string, string[]>): void {
  if (key.startsWith(SPILL_PREFIX)) decodeSpilledEntry(value, "the record");
  else if (key.startsWith(CHILD_PREFIX)) pageKeysByPath.getOrInsert(getPageOwnerPath(key), []).push(key);
  else if (key.startsWith(RECORD_PREFIX) && decodeEntityRecord(value, "the record").pageSet)
    pageKeysByPath.getOrInsert(key.slice(RECORD_PREFIX.length), []);
}

async function verifyPages(
  store: RetryingStore,
  path: string,
  listedKeys: string[],
  options: VerifyOptions,
): Promise<void> {
  try {
    const { missingKeys, leakedKeys } = await findPageFaults(store, path, listedKeys);
    for (const key of missingKeys)
      options.onDamage({ key, reason: "its entity's record needs this page, but it is missing" });
    for (const key of leakedKeys) options.onDamage({ key, reason: "no record leads to this page" });
  } catch (error) {
    // The listing has reported the damaged record or page.
    if (!isUnreadableError(error)) throw error;
  }
}

async function verifyRecords(store: RetryingStore, options: VerifyOptions): Promise<void> {
  const pageKeysByPath = new Map<string, string[]>();
  for await (const { entries, damaged = [] } of store.listPages(ALL_KEYS)) {
    for (const { key, reason } of damaged) options.onDamage({ key, reason });
    for (const entry of entries) {
      try {
        decodeEntry(entry, pageKeysByPath);
      } catch (error) {
        options.onDamage({ key: entry.key, reason: getErrorMessage(error) });
      }
    }
    options.onProgress(entries.length + damaged.length);
  }
  for (const [path, listedKeys] of pageKeysByPath) await verifyPages(store, path, listedKeys, options);
}

/** Read-only, so the cluster may be running. A record that is rewritten during the scan may be counted twice. */
export async function verifyStore(runtime: Runtime, store: Store, options: VerifyOptions): Promise<void> {
  try {
    await verifyRecords(new RetryingStore(runtime, store), options);
  } catch (error) {
    if (!isUnreadableError(error)) throw error;
    options.onDamage({
      key: null,
      reason: `the remaining records cannot be listed: ${getErrorMessage(error)}`,
    });
  }
  for (const reason of await store.checkIntegrity()) options.onDamage({ key: null, reason });
}
