import { getErrorMessage, isUnreadableError, ShardlingError } from "../../core/errors.ts";
import { type Runtime, yieldToEventLoop } from "../../core/runtime.ts";
import type { Page, PageId } from "../../store/records/page.ts";
import { createUnreadableError } from "../../store/unreadable-error.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { HandlerInterceptor } from "../handlers/handler-interceptor.ts";
import type { LoadedPage } from "./loaded-page.ts";
import type { PageCache } from "./page-cache.ts";
import type { PageSet } from "./page-set.ts";

/** So that a scan of cached pages does not block the event loop. */
const READS_PER_YIELD = 64;

export interface PageSource {
  readPage(id: PageId): Promise<Page>;
}

export interface PageServices {
  readonly runtime: Runtime;
  readonly pageCache: PageCache;
  readonly outputGate: { waitForValidLease(): Promise<void> };
  readonly interceptor: Pick<HandlerInterceptor, "runAsNode">;
}

/** Resolves to undefined if the page does not exist. */
export function loadPage(
  { pageCache, interceptor }: PageServices,
  entity: EntityIdentity,
  pageSet: PageSet,
  id: PageId,
): LoadedPage | undefined | Promise<LoadedPage | undefined> {
  const unwrittenPage = pageSet.unwrittenPages.get(id);
  if (unwrittenPage || !entity.definition.durable) return unwrittenPage;
  const key = pageSet.getKey(entity.path, id);
  return pageCache.findPage(key) ?? interceptor.runAsNode(() => pageCache.fetchPage(key));
}

export const describePage = (entity: EntityIdentity, id: PageId) => `page ${id} of ${entity.label}`;

/** Reads the pages of 1 version of a `PageSet`, which are not removed until it is disposed. */
export class PageReader implements PageSource, Disposable {
  private readonly services: PageServices;
  private readonly entity: EntityIdentity;
  private readonly pageSet: PageSet;
  private readonly version: number;
  private readCount = 0;

  constructor(services: PageServices, entity: EntityIdentity, pageSet: PageSet, version: number) {
    this.services = services;
    this.entity = entity;
    this.pageSet = pageSet;
    this.version = version;
    pageSet.pinVersion(version);
  }

  /** Rejects with `unreadable` for damage, and otherwise with `unavailable`. */
  async readPage(id: PageId): Promise<Page> {
    const { services, entity, pageSet } = this;
    if (++this.readCount % READS_PER_YIELD === 0)
      await services.interceptor.runAsNode(() => yieldToEventLoop(services.runtime));
    let page: LoadedPage | undefined;
    try {
      page = await loadPage(services, entity, pageSet, id);
    } catch (error) {
      throw isUnreadableError(error) ? error : new ShardlingError("unavailable", getErrorMessage(error));
    }
    if (page) return page.decode(describePage(entity, id));
    // Only the owner removes pages, so while this node is the owner, a missing page is damage.
    await services.outputGate.waitForValidLease();
    throw pageSet.isClosed
      ? new ShardlingError(
          "unavailable",
          `${entity.label} was reloaded or moved while a handler read its pages`,
        )
      : createUnreadableError(describePage(entity, id), "it is missing from the store");
  }

  [Symbol.dispose](): void {
    this.pageSet.unpinVersion(this.version);
  }
}
