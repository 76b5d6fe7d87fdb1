/**
 * Rewrites in format 2 every record that release 0.1 left in a NATS or PostgreSQL store, which gives each a checksum.
 *
 * Every process that writes runs this at start-up. Reads convert format 1 records and each rewrite is a
 * compare-and-set, so it is safe to run concurrently, while nodes are running, and again after a crash.
 */
import { evictFormat1Members } from "../cluster/membership/cluster-liveness.ts";
import type { Stores } from "../cluster/store-pairing.ts";
import type { Log, Runtime } from "../core/runtime.ts";
import { listPagesWithRetry, retryRead, retryWrite } from "../store/access/bulk-retry.ts";
import { isAbsent, readText } from "../store/access/read-record.ts";
import { FORMAT_KEY, FORMAT_VALUE, isLeaseKey } from "../store/records/keys.ts";
import { ABSENT, ALL_KEYS, type Store } from "../store/store.ts";

const PROGRESS_INTERVAL_MS = 1000;

/** Only the marker's existence matters, so a damaged one counts. */
async function isUpgraded(runtime: Runtime, store: Store): Promise<boolean> {
  return !isAbsent(await retryRead(runtime, () => readText(store, "get", FORMAT_KEY)));
}

export async function upgradeStores(stores: Stores, log: Log): Promise<void> {
  const { runtime, store: clusterStore, stateStore } = stores;
  const allStores = stateStore ? [clusterStore, stateStore] : [clusterStore];
  if ((await Promise.all(allStores.map((store) => isUpgraded(runtime, store)))).every(Boolean)) return;

  let rewrittenCount = 0;
  let nextProgressMs = -Infinity;
  async function rewriteRecords(store: Store, prefix: string): Promise<void> {
    for await (const { entries } of listPagesWithRetry(runtime, store, prefix)) {
      // A rewritten lease would be indistinguishable from that of a 0.2 process.
      const format1Entries = entries.filter(({ key, isFormat1 }) => isFormat1 && !isLeaseKey(key));
      await Promise.all(
        format1Entries.map(({ key, value, revision }) =>
          retryWrite(runtime, () => store.put(key, value, revision)),
        ),
      );
      rewrittenCount += format1Entries.length;
      if (format1Entries.length === 0 || runtime.now() < nextProgressMs) continue;
      nextProgressMs = runtime.now() + PROGRESS_INTERVAL_MS;
      log.info({ rewrittenCount }, "migrating the store to format 2");
    }
  }

  await evictFormat1Members(stores);
  // Release 0.1 reads these first and cannot parse format 2, so from here on it fails to start.
  await rewriteRecords(clusterStore, "cluster/");
  await evictFormat1Members(stores);
  for (const store of allStores) {
    await rewriteRecords(store, ALL_KEYS);
    await retryWrite(runtime, () => store.put(FORMAT_KEY, FORMAT_VALUE, ABSENT));
  }
  if (rewrittenCount > 0) log.info({ rewrittenCount }, "migrated the store to format 2");
}
