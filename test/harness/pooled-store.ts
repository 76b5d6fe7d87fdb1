/**
 * Reuses embedded stores between the clusters of a test process. A connection starts a thread for each file that it
 * writes, and starting those threads would take 75% of the CPU time of a short test.
 */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { checkStateStore } from "../../cluster/store-pairing.ts";
import { silentLog, systemRuntime } from "../../core/runtime.ts";
import { upgradeStores } from "../../server/upgrade-stores.ts";
import { ChecksummedStore } from "../../store/checksummed-store.ts";
import { openStore } from "../../store/open-store.ts";
import { ALL_KEYS, listAll, type Store } from "../../store/store.ts";

interface OpenStore {
  directory: string;
  /** Bypasses checksums, so that it also lists the records that a test has damaged. */
  adapter: Store;
}

export interface PooledStore {
  url: string;
  /** A connection for all the servers of the cluster to share. Its `close` does nothing. */
  connection: ChecksummedStore;
  /** Deletes every record and returns the store to the pool. */
  release(): Promise<void>;
  /** Closes and deletes the store. */
  destroy(): Promise<void>;
}

const ASYNC_METHODS = ["get", "peek", "put", "remove", "commit", "list", "checkIntegrity"] as const;

const idleStores: OpenStore[] = [];

function deleteIdleStores(): void {
  for (const { directory } of idleStores) rmSync(directory, { recursive: true, force: true });
}

process.once("exit", deleteIdleStores);
// Vitest ends its workers with SIGTERM, which emits no `exit` event.
process.once("SIGTERM", () => {
  deleteIdleStores();
  process.kill(process.pid, "SIGTERM");
});

async function createStore(): Promise<OpenStore> {
  const directory = mkdtempSync(join(tmpdir(), "shardling-test-"));
  return { directory, adapter: (await openStore(`file:${directory}`)).adapter };
}

/** After `revoke` resolves, no operation of the connection is in flight or can start, so none reaches the next test. */
function createRevocableConnection(adapter: Store) {
  const pendingOperations = new Set<Promise<unknown>>();
  const unwatchers: (() => void)[] = [];
  let isRevoked = false;
  const connection = {
    supportsLiveSnapshot: adapter.supportsLiveSnapshot,
    listingsMayLag: adapter.listingsMayLag,
    readSnapshot: (prefix) => adapter.readSnapshot(prefix),
    watch(key, onChange) {
      const unwatch = adapter.watch(key, onChange);
      unwatchers.push(unwatch);
      return unwatch;
    },
    close: async () => {},
  } as Store;
  for (const method of ASYNC_METHODS) {
    connection[method] = (...parameters: unknown[]): Promise<any> => {
      if (isRevoked) return Promise.reject(new Error(`${method} was called after the cluster had stopped`));
      const operation: Promise<unknown> = Reflect.apply(adapter[method], adapter, parameters);
      pendingOperations.add(operation);
      return operation.finally(() => pendingOperations.delete(operation));
    };
  }
  const revoke = async () => {
    isRevoked = true;
    for (const unwatch of unwatchers) unwatch();
    await Promise.allSettled(pendingOperations);
  };
  return { connection: new ChecksummedStore(connection), revoke };
}

/** Returns a store that holds only the records that a server writes before it starts. */
export async function acquireStore(): Promise<PooledStore> {
  const store = idleStores.pop() ?? (await createStore());
  const { directory, adapter } = store;
  const { connection, revoke } = createRevocableConnection(adapter);
  // Written here, so that the connections that each server opens for itself only read, and start no thread.
  await checkStateStore({ runtime: systemRuntime, store: connection });
  await upgradeStores({ runtime: systemRuntime, store: connection }, silentLog);
  const destroy = async () => {
    await revoke();
    await adapter.close();
    rmSync(directory, { recursive: true, force: true });
  };
  return {
    url: `file:${directory}`,
    connection,
    async release() {
      await revoke();
      const entries = await listAll(adapter, ALL_KEYS);
      const results = await Promise.all(entries.map(({ key, revision }) => adapter.remove(key, revision)));
      if (results.every(({ outcome }) => outcome === "accepted")) idleStores.push(store);
      else await destroy();
    },
    destroy,
  };
}
