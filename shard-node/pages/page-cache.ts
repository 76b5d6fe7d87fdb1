/** One incarnation's access to stored pages. Only committed pages enter it, and those never change, so it is never stale. */
import { LRUCache } from "lru-cache";
import { type Runtime, yieldToEventLoop } from "../../core/runtime.ts";
import { Semaphore } from "../../core/semaphore.ts";
import { readText } from "../../store/access/read-record.ts";
import { ABSENT, type Store } from "../../store/store.ts";
import { assertNotUnknown } from "../../store/write-result.ts";
import type { MemoryAccount } from "../node/memory-budget.ts";
import { LoadedPage } from "./loaded-page.ts";

const MAX_CONCURRENT_READS = 64;
/** The embedded store replies without I/O, so a burst of reads would otherwise block the event loop. */
const READS_PER_YIELD = 8;

export class PageCache {
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly account: MemoryAccount;
  private readonly pagesByKey: LRUCache<string, LoadedPage>;
  private readonly readsByKey = new Map<string, Promise<LoadedPage | undefined>>();
  private readonly readSemaphore = new Semaphore(MAX_CONCURRENT_READS);
  private readCount = 0;

  constructor({ runtime, store }: { runtime: Runtime; store: Store }, account: MemoryAccount) {
    this.runtime = runtime;
    this.store = store;
    this.account = account;
    this.pagesByKey = new LRUCache({
      maxSize: account.limitBytes,
      sizeCalculation: (page) => page.heapBytes,
    });
  }

  findPage(key: string): LoadedPage | undefined {
    return this.pagesByKey.get(key);
  }

  addPage(key: string, page: LoadedPage): void {
    this.pagesByKey.set(key, page);
    this.account.usedBytes = this.pagesByKey.calculatedSize;
  }

  /** For a page that is not cached. Concurrent calls share 1 read. Resolves to undefined if the store has no such page. */
  fetchPage(key: string): Promise<LoadedPage | undefined> {
    return this.readsByKey.getOrInsertComputed(key, async () => {
      const stored = await this.runRead(() => this.store.get(key)).finally(() => this.readsByKey.delete(key));
      const page = stored && new LoadedPage(stored.value, stored.revision);
      if (page) this.addPage(key, page);
      return page;
    });
  }

  /** Also removes a damaged page. Rejects if the page may still exist. */
  async removePage(key: string): Promise<void> {
    let revision = this.pagesByKey.peek(key)?.revision;
    this.pagesByKey.delete(key);
    this.account.usedBytes = this.pagesByKey.calculatedSize;
    revision ??= (await this.runRead(() => readText(this.store, "get", key))).revision ?? ABSENT;
    // A page is written once, so a conflict means that it has been removed.
    if (revision !== ABSENT) assertNotUnknown(await this.store.remove(key, revision));
  }

  private runRead<Result>(read: () => Promise<Result>): Promise<Result> {
    return this.readSemaphore.run(async () => {
      if (++this.readCount % READS_PER_YIELD === 0) await yieldToEventLoop(this.runtime);
      return read();
    });
  }
}
