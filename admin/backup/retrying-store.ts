import type { Runtime } from "../../core/runtime.ts";
import { listPagesWithRetry, retryRead, retryWrite } from "../../store/access/bulk-retry.ts";
import { ABSENT, type Page, type Store, type StoredValue } from "../../store/store.ts";

/** The idempotent store operations of export, import and verify. Each is retried through an outage. */
export class RetryingStore {
  private readonly runtime: Runtime;
  private readonly store: Store;

  constructor(runtime: Runtime, store: Store) {
    this.runtime = runtime;
    this.store = store;
  }

  get(key: string): Promise<StoredValue | undefined> {
    return retryRead(this.runtime, () => this.store.get(key));
  }

  listPages(prefix: string): AsyncIterable<Page> {
    return listPagesWithRetry(this.runtime, this.store, prefix);
  }

  /** Never overwrites. Resolves with false if `key` has a different value. */
  async create(key: string, value: string): Promise<boolean> {
    const isAccepted = await retryWrite(this.runtime, () => this.store.put(key, value, ABSENT));
    return isAccepted || (await this.get(key))?.value === value;
  }

  /** Removes `key` at any revision. `lastRead` supplies the first revision to try. */
  async remove(key: string, lastRead: Pick<StoredValue, "revision"> | undefined): Promise<void> {
    for (let stored = lastRead; stored; stored = await this.get(key)) {
      const { revision } = stored;
      if (await retryWrite(this.runtime, () => this.store.remove(key, revision))) return;
    }
  }
}
