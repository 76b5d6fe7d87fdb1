import type { ErrorCode } from "../../core/errors.ts";
import { getBackoffMs } from "../../core/jitter.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import type { Reply } from "../../proto/frames.ts";
import type { OutboxItem, OutboxMessage } from "../../store/records/pending-work.ts";
import type { Store } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { OutputGate } from "../activation/output-gate.ts";
import type { ErrorReporter } from "../handlers/error-reporter.ts";
import type { HandlerInterceptor } from "../handlers/handler-interceptor.ts";
import type { IndexUpdateBatcher } from "../indexes/update-batcher.ts";
import type { PeerClient } from "../node/peer-client.ts";
import type { RateLimitedLog } from "../node/rate-limited-log.ts";
import type { Committer } from "../persistence/committer.ts";
import type { RunningWork } from "../tasks/running-work.ts";
import type { TaskRunner } from "../tasks/task-runner.ts";
import { Delivery, type DeliveryLimiter } from "./delivery-limiter.ts";
import type { EventPublisher } from "./event-publisher.ts";

/** Failures are routine while shards move, so only this many in a row are logged and stored. */
const FAILURES_BEFORE_WARNING = 5;

export interface RelayServices {
  readonly invocationObserver: { recordSend(entity: EntityIdentity): void };
  readonly runtime: Runtime;
  readonly entityLog: RateLimitedLog;
  readonly errorReporter: ErrorReporter;
  readonly outputGate: Pick<OutputGate, "isOpen" | "waitForValidLease">;
  readonly peerClient: Pick<PeerClient, "send">;
  readonly eventPublisher: EventPublisher | undefined;
  readonly store: Store;
  readonly indexBatcher: IndexUpdateBatcher;
  readonly deliveryLimiter: DeliveryLimiter;
  readonly interceptor: Pick<HandlerInterceptor, "getQuarantineError">;
  readonly runningWork: RunningWork;
  readonly taskRunner: TaskRunner;
  /** For a send of a workflow run, which removes the send itself. */
  readonly recordCallReply: (
    run: EntityIdentity,
    message: OutboxMessage,
    reply: Pick<Reply, "status" | "payload">,
  ) => void;
}

/** What the channels of one outbox share. */
export interface RelayContext {
  readonly services: RelayServices;
  readonly entity: EntityIdentity;
  readonly committer: Committer;
  readonly isClosed: boolean;
  /** Passes each channel its items of the committed outbox. */
  deliver(): void;
  /** Calls `deliver` after a delay, for a channel that found no delivery capacity. */
  deliverLater(): void;
}

/** Handles the items for 1 destination. */
export interface OutboxChannel<Item extends OutboxItem> {
  /** If false, it is closed once it has no item. */
  readonly isActive: boolean;
  /** `items` are all committed items for this destination, oldest first. */
  deliver(items: Item[]): void;
  close(): void;
}

/** Delivers the items for 1 destination in order, and backs off independently of other destinations. */
export abstract class RelayChannel<Item extends OutboxItem> implements OutboxChannel<Item> {
  protected readonly relay: RelayContext;
  protected readonly destination: string;
  /** By the item's sequence. */
  protected readonly deliveries = new Map<number, Pick<Delivery<unknown>, "cancel">>();
  protected consecutiveFailureCount = 0;
  private backoff: { timer: Timer; failedItem: Item } | undefined;

  constructor(relay: RelayContext, destination: string) {
    this.relay = relay;
    this.destination = destination;
  }

  /** False if it has no delivery in flight and is not backing off. */
  get isActive(): boolean {
    return this.deliveries.size > 0 || this.backoff !== undefined;
  }

  protected get isBackingOff(): boolean {
    return this.backoff !== undefined;
  }

  deliver(items: Item[]): void {
    if (this.backoff && this.isResolvedByOperator(this.backoff.failedItem)) {
      this.backoff.timer.close();
      this.backoff = undefined;
      this.consecutiveFailureCount = 0;
    }
    if (!this.backoff) this.deliverItems(items);
  }

  close(): void {
    this.backoff?.timer.close();
    for (const delivery of this.deliveries.values()) delivery.cancel();
  }

  protected abstract deliverItems(items: Item[]): void;

  /** Returns the item's latest version. Undefined once its removal has been applied, even if that is not committed yet. */
  protected findUndelivered({ sequence }: Item): Item | undefined {
    if (this.relay.isClosed) return undefined;
    return this.relay.committer.record.pendingWork?.outbox.get(sequence) as Item | undefined;
  }

  /** Returns undefined if the node has too many bytes in flight. The relay then tries again. */
  protected startDelivery<Outcome>(
    { sequence }: Item,
    payload: string,
    onOutcome: (outcome: Outcome) => void,
  ): Delivery<Outcome> | undefined {
    const { deliveryLimiter } = this.relay.services;
    if (!deliveryLimiter.hasCapacity(this.destination)) {
      this.relay.deliverLater();
      return undefined;
    }
    const handleOutcome = (outcome: Outcome) => {
      this.deliveries.delete(sequence);
      onOutcome(outcome);
    };
    const delivery = new Delivery(deliveryLimiter, this.destination, payload.length, handleOutcome);
    this.deliveries.set(sequence, delivery);
    return delivery;
  }

  protected scheduleRetry(failedItem: Item, reason: string, code?: ErrorCode, minDelayMs = 0): void {
    if (this.backoff || this.relay.isClosed) return;
    const { services, entity, committer } = this.relay;
    const { runtime, entityLog } = services;
    const timer = runtime.setTimeout(
      minDelayMs + getBackoffMs(runtime, ++this.consecutiveFailureCount, 25, 10_000),
      () => {
        this.backoff = undefined;
        this.relay.deliver();
      },
    );
    this.backoff = { timer, failedItem };
    if (this.consecutiveFailureCount === FAILURES_BEFORE_WARNING)
      entityLog.write("warn", entity, { reason }, "an outbox delivery keeps failing; retrying");
    // The message can differ on every attempt, so only a new code is worth another write.
    const isErrorStored = failedItem.error !== undefined && failedItem.errorCode === code;
    if (this.consecutiveFailureCount >= FAILURES_BEFORE_WARNING && !isErrorStored)
      committer.commit({
        pendingWork: [{ kind: "record-delivery-error", sequence: failedItem.sequence, error: reason, code }],
      });
  }

  /** The item has been skipped, dropped or redirected since it failed. */
  private isResolvedByOperator(failedItem: OutboxItem): boolean {
    const current: OutboxItem | undefined = this.findUndelivered(failedItem as Item);
    return (
      !current ||
      (current.kind === "send" && failedItem.kind === "send" && current.method !== failedItem.method)
    );
  }
}
