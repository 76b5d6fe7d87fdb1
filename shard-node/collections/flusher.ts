/**
 * Moves a record's buffered changes into its trees, 1 collection at a time. It builds the new pages in the background
 * while commands run, and then commits them as a change of its own, which leaves the contents as they are.
 *
 * If a collection's changes need several flushes, they sweep its keys once in ascending order. Starting each at the lowest
 * key would rewrite the same pages for the few changes that have arrived since.
 */
import { sumBy } from "../../core/collections/sum.ts";
import type { Activation } from "../activation/activation.ts";
import type { ActivationExtension } from "../activation/extension.ts";
import type { RateLimitedLog } from "../node/rate-limited-log.ts";
import { PageReader, type PageServices } from "../pages/page-reader.ts";
import type { Committer } from "../persistence/committer.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";
import { reportReadFailure } from "../persistence/read-failure.ts";
import { findChangeIndex } from "./changes.ts";
import { type Collection, getMinKey } from "./collection-set.ts";
import { updateTree } from "./tree-update.ts";

/** What each trimmed entry that is still in the tree counts towards the threshold. */
const TRIMMED_ENTRY_BYTES = 128;

export type FlusherServices = PageServices & { readonly entityLog: RateLimitedLog };

const getTrimmedBytes = ({ firstIndex, treeFirstIndex }: Collection) =>
  TRIMMED_ENTRY_BYTES * (firstIndex - treeFirstIndex);
const getFlushableBytes = (collection: Collection) => collection.bufferedBytes + getTrimmedBytes(collection);

export class CollectionFlusher implements ActivationExtension {
  isBusy = false;
  private isFlushRequested = false;
  /** Set while a sweep is incomplete. */
  private sweep: { name: string; nextKey: string } | undefined;
  private readonly services: FlusherServices;
  private readonly activation: Activation;

  constructor(services: FlusherServices, activation: Activation) {
    this.services = services;
    this.activation = activation;
  }

  static attach(services: FlusherServices, activation: Activation): CollectionFlusher {
    return activation.getOrAddExtension(CollectionFlusher, () => new CollectionFlusher(services, activation));
  }

  /** After the next commit, it flushes however few changes are buffered. */
  requestFlush(): void {
    this.isFlushRequested = true;
  }

  onLoaded(): void {
    this.onCommitted();
  }

  onCommitted(): void {
    const { committer, entity } = this.activation;
    if (this.isBusy || !committer) return;
    // That write's commit calls this again.
    if (entity.definition.durable && committer.record.pageSet?.unwrittenPages.size) return;
    const collection = this.selectCollection(committer.record);
    if (collection) void this.runFlush(committer, collection);
  }

  /** Returns the collection to flush next, with the changes that the sweep has not passed. */
  private selectCollection({
    collections: collectionSet,
    flushThresholdBytes,
  }: LoadedRecord): Collection | undefined {
    if (!collectionSet) return undefined;
    const { sweep } = this;
    this.sweep = undefined;
    const swept = sweep && collectionSet.findCollection(sweep.name);
    const changes = swept?.changes.slice(findChangeIndex(swept.changes, sweep!.nextKey));
    if (changes?.length) return { ...swept!, changes };

    const { collections, bufferedBytes } = collectionSet;
    if (
      bufferedBytes + sumBy(collections, getTrimmedBytes) <=
      (this.isFlushRequested ? 0 : flushThresholdBytes)
    )
      return undefined;
    this.isFlushRequested = false;
    return collections.reduce((a, b) => (getFlushableBytes(a) < getFlushableBytes(b) ? b : a));
  }

  private async runFlush(committer: Committer, collection: Collection): Promise<void> {
    const { services, activation } = this;
    this.isBusy = true;
    try {
      await this.flushCollection(committer, collection).finally(() => (this.isBusy = false));
      this.onCommitted();
    } catch (error) {
      const refusal = reportReadFailure(services.entityLog, activation.entity, error);
      // The next commit tries again, but there is none while the buffer is full.
      if (activation.committer !== committer) this.onCommitted();
      else if (committer.record.isCollectionBufferFull) activation.abort(refusal);
    }
    activation.advance();
  }

  private async flushCollection(committer: Committer, collection: Collection): Promise<void> {
    const { services, activation } = this;
    const { record } = committer;
    const { name, root, changes, firstIndex } = collection;
    const { clearCount } = record.collections!;
    const pageSet = record.getOrCreatePageSet(services.runtime);
    using reader = new PageReader(services, activation.entity, pageSet, pageSet.version);
    // A list's writes share a leaf anyway.
    const mayDeferWrites = collection.kind === "sortedMap" && !activation.entity.definition.erasesOnFlush;
    const options = { minKey: getMinKey(collection), mayDeferWrites };
    const update = await updateTree(reader, () => pageSet.allocateId(), root, changes, options);
    const commitUpdate = () => {
      if (activation.committer !== committer || record.collections!.clearCount !== clearCount) return;
      const nextKey = changes[update.appliedChanges.length]?.key;
      if (nextKey !== undefined) this.sweep = { name, nextKey };
      committer.commit({
        pages: update,
        collections: [
          {
            kind: "flush",
            name,
            root: update.root,
            treeFirstIndex: firstIndex,
            flushedChanges: update.appliedChanges,
          },
        ],
      });
    };
    return activation.entity.definition.durable ? pageSet.runWhenWritten(commitUpdate) : commitUpdate();
  }
}
