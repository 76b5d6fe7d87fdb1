import { decodeValue } from "../../core/codec/value-codec.ts";
import { type ErrorCode, ShardlingError } from "../../core/errors.ts";
import { getBackoffMs } from "../../core/jitter.ts";
import type { Runtime } from "../../core/runtime.ts";
import { AbortListeners } from "../abort-listeners.ts";
import { parseCallOptions } from "../client/entity-proxy.ts";
import type { Feed, FeedItem } from "./feed.ts";
import { ListFeed, type SubscribeRequest } from "./list-feed.ts";
import type { PollMultiplexer } from "./poll-multiplexer.ts";
import { ValueFeed, type WatchRequest } from "./value-feed.ts";

export const TRANSIENT_ERROR_CODES: ErrorCode[] = [
  "unavailable",
  "timeout",
  "overloaded",
  "rate_limited",
  "cancelled",
];
const INTERRUPTED = Symbol("interrupted");

interface Subscription {
  readonly signal: AbortSignal | undefined;
  /** The consumer has called the iterator's `return`. */
  isReturned: boolean;
  failureCount: number;
  /** Ends the current `awaitUnlessEnded`, if any. */
  interrupt(): void;
}

export interface FeedSink {
  /** Called after each successful read, even one without an item. */
  open?(): void;
  /** Returns false if it cannot take the item now. After a backoff it is offered that entry, or the latest value, again. */
  tryWrite(item: FeedItem): boolean;
  /** No item is requested until this resolves. */
  waitUntilWritable(): Promise<void>;
}

function createSubscription(signal: AbortSignal | undefined): Subscription {
  return { signal, isReturned: false, failureCount: 0, interrupt() {} };
}

function decodeItem({ value, position }: FeedItem): unknown {
  return position ? { ...position, value: decodeValue(value) } : decodeValue(value);
}

/** Runs live queries and list subscriptions, for a client and for a router's server-sent events. */
export class Subscriptions {
  private readonly runtime: Runtime;
  private readonly multiplexer: PollMultiplexer;
  private readonly abortListeners = new AbortListeners<Subscription>((subscription) =>
    subscription.interrupt(),
  );
  private readonly waitingSubscriptions = new Set<Subscription>();
  private isClosed = false;

  constructor(runtime: Runtime, multiplexer: PollMultiplexer) {
    this.runtime = runtime;
    this.multiplexer = multiplexer;
  }

  /** The iterator ends without an error when `signal` aborts or on `close`. It throws if the query throws. */
  subscribe(request: WatchRequest | SubscribeRequest, signal: AbortSignal | undefined) {
    const subscription = createSubscription(signal);
    const values = this.generateValues(request, subscription);
    const returnFromGenerator = values.return.bind(values);
    // A generator queues `return` behind a pending `next`, which never resolves if the entity does not change.
    values.return = (result) => {
      subscription.isReturned = true;
      subscription.interrupt();
      return returnFromGenerator(result);
    };
    return values;
  }

  /** Writes each item to `sink`. It ends and throws like the iterator of `subscribe`. */
  async pipeItems(
    request: WatchRequest | SubscribeRequest,
    signal: AbortSignal,
    sink: FeedSink,
  ): Promise<void> {
    const subscription = createSubscription(signal);
    const feed = this.createFeed(request);
    while (!this.hasEnded(subscription)) {
      await this.pollOnce(feed, subscription, sink);
      await this.awaitUnlessEnded(sink.waitUntilWritable(), subscription);
    }
  }

  close(): void {
    this.isClosed = true;
    for (const subscription of this.waitingSubscriptions) subscription.interrupt();
    this.multiplexer.close();
  }

  private createFeed(request: WatchRequest | SubscribeRequest): Feed {
    return "list" in request
      ? new ListFeed(this.multiplexer, request)
      : new ValueFeed(this.multiplexer, request);
  }

  private async *generateValues(request: WatchRequest | SubscribeRequest, subscription: Subscription) {
    const feed = this.createFeed(request);
    parseCallOptions({ signal: subscription.signal });
    const items: FeedItem[] = [];
    const sink = { tryWrite: (item: FeedItem) => items.push(item) > 0 };
    while (!this.hasEnded(subscription)) {
      if (items.length > 0) yield decodeItem(items.shift()!);
      else await this.pollOnce(feed, subscription, sink);
    }
  }

  /** Offers 1 update to `sink`. After a transient error or a refusal by `sink`, it sleeps. */
  private async pollOnce(
    feed: Feed,
    subscription: Subscription,
    sink: Omit<FeedSink, "waitUntilWritable">,
  ): Promise<void> {
    let retryAfterMs = 0;
    try {
      if (await this.deliverUpdate(feed, subscription, sink)) return;
    } catch (error) {
      if (!(error instanceof ShardlingError && TRANSIENT_ERROR_CODES.includes(error.code))) throw error;
      // A poll that timed out needs no further delay.
      if (error.code === "timeout") return;
      retryAfterMs = error.retryAfterMs ?? 0;
    }
    const delayMs = retryAfterMs + getBackoffMs(this.runtime, subscription.failureCount++, 100, 5000);
    await this.sleepUnlessEnded(delayMs, subscription);
  }

  /** Returns false if `sink` refuses an item. A separate function, so that a sleeping subscriber retains no update. */
  private async deliverUpdate(
    feed: Feed,
    subscription: Subscription,
    sink: Omit<FeedSink, "waitUntilWritable">,
  ): Promise<boolean> {
    const update = await this.awaitUnlessEnded(feed.fetchUpdate(), subscription);
    if (update === INTERRUPTED) return true;
    const outcome = feed.applyUpdate(update, (item) => sink.tryWrite(item));
    if (outcome === "refused") return false;
    if (outcome === "advanced") subscription.failureCount = 0;
    sink.open?.();
    return true;
  }

  private hasEnded({ signal, isReturned }: Subscription): boolean {
    return this.isClosed || isReturned || signal?.aborted === true;
  }

  private async sleepUnlessEnded(delayMs: number, subscription: Subscription): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = this.runtime.setTimeout(delayMs, resolve);
    await this.awaitUnlessEnded(promise, subscription);
    timer.close();
  }

  private async awaitUnlessEnded<Result>(
    promise: Promise<Result>,
    subscription: Subscription,
  ): Promise<Result | typeof INTERRUPTED> {
    const { signal } = subscription;
    try {
      return await new Promise((resolve, reject) => {
        subscription.interrupt = () => resolve(INTERRUPTED);
        this.waitingSubscriptions.add(subscription);
        if (signal) this.abortListeners.add(signal, subscription);
        if (this.hasEnded(subscription)) subscription.interrupt();
        promise.then(resolve, reject);
      });
    } finally {
      this.waitingSubscriptions.delete(subscription);
      if (signal) this.abortListeners.remove(signal, subscription);
    }
  }
}
