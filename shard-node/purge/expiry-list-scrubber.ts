import { yieldToEventLoop } from "../../core/runtime.ts";
import { EXPIRY_PREFIX, RECORD_PREFIX, SPILL_PREFIX } from "../../store/records/keys.ts";
import { type ListedEntry, listPages } from "../../store/store.ts";
import { assertAccepted, type OwnerServices, type OwnershipCheck } from "./owner-writes.ts";

interface ScrubRequest extends PromiseWithResolvers<void> {
  checkOwnership: OwnershipCheck;
}

/** Returns the entity's part of a key that an expiry list names. */
function getPath(key: string): string {
  if (key.startsWith(RECORD_PREFIX)) return key.slice(RECORD_PREFIX.length);
  return key.slice(SPILL_PREFIX.length, key.lastIndexOf("/"));
}

/** Removes the keys of purged entities from the garbage collector's lists. Concurrent purges share 1 scan of the lists. */
export class ExpiryListScrubber {
  private readonly services: Pick<OwnerServices, "runtime" | "store">;
  private waitingByPath = new Map<string, ScrubRequest>();
  private isScanning = false;

  constructor(services: ExpiryListScrubber["services"]) {
    this.services = services;
  }

  scrubLists(path: string, checkOwnership: OwnershipCheck): Promise<void> {
    const request = { ...Promise.withResolvers<void>(), checkOwnership };
    this.waitingByPath.get(path)?.reject(new Error("the entity's record has been loaded again"));
    this.waitingByPath.set(path, request);
    if (!this.isScanning) void this.runScans();
    return request.promise;
  }

  private async runScans(): Promise<void> {
    const { runtime, store } = this.services;
    this.isScanning = true;
    while (this.waitingByPath.size > 0) {
      const requestsByPath = this.waitingByPath;
      this.waitingByPath = new Map();
      try {
        for await (const { entries } of listPages(store, EXPIRY_PREFIX)) {
          await Promise.all(entries.map((list) => this.scrubList(list, requestsByPath)));
          // The embedded store replies without I/O, and a long listing must not delay lease renewals.
          await yieldToEventLoop(runtime);
        }
        for (const { resolve } of requestsByPath.values()) resolve();
      } catch (error) {
        for (const { reject } of requestsByPath.values()) reject(error);
      }
    }
    this.isScanning = false;
  }

  private async scrubList(
    { key, value, revision }: ListedEntry,
    requestsByPath: Map<string, ScrubRequest>,
  ): Promise<void> {
    const listedKeys = JSON.parse(value) as string[];
    const requests = new Set(listedKeys.flatMap((listedKey) => requestsByPath.get(getPath(listedKey)) ?? []));
    if (requests.size === 0) return;
    for (const { checkOwnership } of requests) await checkOwnership();
    const remainingKeys = listedKeys.filter((listedKey) => !requestsByPath.has(getPath(listedKey)));
    assertAccepted(await this.services.store.put(key, JSON.stringify(remainingKeys), revision), key);
  }
}
