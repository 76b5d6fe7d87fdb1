/**
 * Removes an entity's retired pages. It starts only under a valid lease: a write of an evicted owner can commit after
 * the new owner has read the record, whose roots then still lead to the pages that this write retired.
 */
import { getErrorMessage, isUnreadableError } from "../../core/errors.ts";
import { retryWithBackoff } from "../../core/retry.ts";
import { type PageId, parseChildId } from "../../store/records/page.ts";
import type { Activation } from "../activation/activation.ts";
import type { ActivationExtension } from "../activation/extension.ts";
import type { RateLimitedLog } from "../node/rate-limited-log.ts";
import { WRITE_BACKOFF } from "../persistence/write-retry.ts";
import { describePage, loadPage, type PageServices } from "./page-reader.ts";
import type { PageSet, RetiredPage } from "./page-set.ts";

const FAILURES_BEFORE_WARNING = 10;

export type CollectorServices = PageServices & { readonly entityLog: RateLimitedLog };

export class PageCollector implements ActivationExtension {
  isBusy = false;
  private readonly services: CollectorServices;
  private readonly activation: Activation;

  constructor(services: CollectorServices, activation: Activation) {
    this.services = services;
    this.activation = activation;
  }

  /** A few retired pages can wait for the next write, so that activations that only read do not repeat their removal. */
  onLoaded(): void {
    if (this.activation.committer?.record.needsPageCollection) this.onCommitted();
  }

  onCommitted(): void {
    const pageSet = this.activation.committer?.record.pageSet;
    if (this.isBusy || !pageSet?.hasRetiredPages) return;
    pageSet.onUnpinned ??= () => this.services.interceptor.runAsNode(() => this.onCommitted());
    const removablePages = pageSet.listRemovable();
    if (removablePages.length > 0) void this.collectPages(pageSet, removablePages);
  }

  private async collectPages(pageSet: PageSet, retiredPages: RetiredPage[]): Promise<void> {
    const { services, activation } = this;
    this.isBusy = true;
    await services.outputGate.waitForValidLease();
    const shouldRetry = (error: unknown, attempt: number) => {
      if (attempt >= FAILURES_BEFORE_WARNING)
        services.entityLog.write(
          "warn",
          activation.entity,
          { error: getErrorMessage(error) },
          "the removal of retired pages keeps failing and is being retried",
        );
      return true;
    };
    await retryWithBackoff(services.runtime, { ...WRITE_BACKOFF, shouldRetry }, async () => {
      await this.removePages(
        pageSet,
        retiredPages.flatMap(({ id, isTree }) => (isTree ? [] : id)),
      );
      for (const { id, isTree } of retiredPages) if (isTree) await this.removeTree(pageSet, id);
    });
    this.isBusy = false;
    const { committer } = activation;
    if (committer?.record.pageSet === pageSet) {
      const { record } = committer;
      const wasRequired = record.needsPageCollection;
      pageSet.forgetRetired(retiredPages);
      if (wasRequired && !record.needsPageCollection) committer.commit({});
    }
    this.onCommitted();
    activation.advance();
  }

  private async removePages(pageSet: PageSet, ids: PageId[]): Promise<void> {
    const { entity } = this.activation;
    if (pageSet.isClosed) return;
    if (!entity.definition.durable) for (const id of ids) pageSet.deleteUnwrittenPage(id);
    else
      await Promise.all(ids.map((id) => this.services.pageCache.removePage(pageSet.getKey(entity.path, id))));
  }

  /** A page is removed after its descendants, so that an interrupted removal can resume from the same root. */
  private async removeTree(pageSet: PageSet, id: PageId): Promise<void> {
    if (pageSet.isClosed) return;
    const { height = 0, values = [] } = (await this.readRetiredPage(pageSet, id)) ?? {};
    if (height === 1) await this.removePages(pageSet, values.map(parseChildId));
    if (height > 1) for (const value of values) await this.removeTree(pageSet, parseChildId(value));
    await this.removePages(pageSet, [id]);
  }

  private async readRetiredPage(pageSet: PageSet, id: PageId) {
    const { entity } = this.activation;
    try {
      return (await loadPage(this.services, entity, pageSet, id))?.decode(describePage(entity, id));
    } catch (error) {
      if (!isUnreadableError(error)) throw error;
      this.services.entityLog.write(
        "error",
        entity,
        { error: error.message },
        "the descendants of a damaged page cannot be removed",
      );
      return undefined;
    }
  }
}
