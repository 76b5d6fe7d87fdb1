import { type Failure, getErrorMessage } from "../../core/errors.ts";
import { getPartitionId } from "../../rpc/index-protocol.ts";
import { type IndexUpdate, mayBeDelivered } from "../../store/records/pending-work.ts";
import { RelayChannel } from "../outbox/relay-channel.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import { removeFreeClaim } from "./claims.ts";
import { encodePageItem } from "./page-items.ts";
import type { RowUpdate } from "./update-batcher.ts";

/** In UTF-16 code units, of up to 3 bytes each. */
const MAX_SUBMISSION_LENGTH = 48 * 1024;
const MAX_CONCURRENT_CLAIM_REMOVALS = 16;

/** Delivers one entity's updates to 1 partition of an ordinary index, or removes its former claims in a unique index. */
export class IndexChannel extends RelayChannel<IndexUpdate> {
  private committedItems: IndexUpdate[] = [];

  protected deliverItems(items: IndexUpdate[]): void {
    this.committedItems = items;
    if (this.deliveries.size > 0) return;
    // `items` is retained anyway, so the common case makes no copy of it.
    const isUndelivered = (item: IndexUpdate) => this.findUndelivered(item) !== undefined;
    const undelivered = items.every(isUndelivered) ? items : items.filter(isUndelivered);
    if (undelivered.length === 0) return;
    if (undelivered[0]!.isUnique) this.removeClaims(undelivered.slice(0, MAX_CONCURRENT_CLAIM_REMOVALS));
    else this.submitUpdates(undelivered);
  }

  private submitUpdates(undelivered: IndexUpdate[]): void {
    const { services, entity } = this.relay;
    let itemCount = 0;
    let updatesJson = "";
    for (const { rowKey, value } of undelivered) {
      const update: RowUpdate = [
        rowKey,
        value === undefined ? null : encodePageItem(entity.definition, entity.idText, value),
      ];
      updatesJson += (itemCount++ > 0 ? "," : "") + JSON.stringify(update);
      if (updatesJson.length > MAX_SUBMISSION_LENGTH) break;
    }
    const items = itemCount < undelivered.length ? undelivered.slice(0, itemCount) : undelivered;
    const { index, rowKey } = items[0]!;
    const delivery = this.startItems(items, updatesJson);
    if (delivery)
      services.indexBatcher.submitUpdates(
        getPartitionId(entity.definition.name, index, rowKey),
        updatesJson,
        delivery,
      );
  }

  private removeClaims(items: IndexUpdate[]): void {
    const { services, entity } = this.relay;
    const delivery = this.startItems(items, "");
    if (!delivery) return;
    Promise.all(items.map((item) => removeFreeClaim(services.store, entity.definition.name, item))).then(
      () => delivery.complete(undefined),
      (error: unknown) => delivery.complete({ code: "unavailable", message: getErrorMessage(error) }),
    );
  }

  private startItems(items: IndexUpdate[], payload: string) {
    return this.startDelivery<Failure | undefined>(items[0]!, payload, (failure) =>
      this.handleOutcome(items, failure),
    );
  }

  private handleOutcome(sentItems: IndexUpdate[], failure: Failure | undefined): void {
    // A later command may have replaced an item.
    const items = sentItems.map((item) => this.findUndelivered(item)).filter((item) => item !== undefined);
    if (failure && items.length > 0) return this.scheduleRetry(items[0]!, failure.message, failure.code);
    this.consecutiveFailureCount = 0;
    if (items.length > 0) this.removeItems(items);
    this.deliverItems(this.committedItems);
  }

  /**
   * Repeating a record's latest update of a row is harmless, so its removal usually waits for the record's next write,
   * which is at the latest the compaction of its entry in the pending-work index.
   */
  private removeItems(items: IndexUpdate[]): void {
    const { committer } = this.relay;
    const { state, pendingWork, backfillVisit } = committer.record;
    // A backfill reads the stored outbox. An entity that is passivated before each compaction must not repeat for ever.
    const canWait = (item: IndexUpdate) =>
      mayBeDelivered(item) &&
      item.sequence > pendingWork!.loadedSequence &&
      item.at > (backfillVisit?.at ?? 0);
    const changes: ChangeSet = { pendingWork: items.map((item) => ({ kind: "remove", item })) };
    if (state !== undefined && items.every(canWait)) committer.commitLazily(changes);
    else committer.commit(changes);
  }
}
