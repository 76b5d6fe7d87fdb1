/**
 * Caches and coalesces the queries that declare `cache`. Each client and router has one in front of its `CallSender`.
 *
 * A value's age is tracked end to end without comparing clocks: a reply carries the age at which it was sent, and each
 * receiver subtracts that from the time at which it sent the *request*. A call carries the time since its client last
 * wrote to the entity, and accepts only a younger value, which gives read-your-writes.
 *
 * Each query has at most 1 upstream read in flight. A call that arrives during the read takes its reply if that is
 * fresh enough, and otherwise shares the next read. That read is sent after the call arrived, so replies without a TTL
 * stay linearizable.
 */
import { LRUCache } from "lru-cache";
import { applyTtlJitter } from "../../core/jitter.ts";
import type { Runtime } from "../../core/runtime.ts";
import { type Call, estimateCallSize, type Reply, Status } from "../../proto/frames.ts";
import { type MemoryBudget, MemoryQuota } from "../../transport/memory-budget.ts";
import { createOverloadFailure, createRefusedReply, decodeFailure, isRetryableStatus } from "../replies.ts";
import type { CallAttempt, CallSender, ConnectionAffinity } from "./call-sender.ts";

const MAX_CACHE_BYTES = 32 * 1024 * 1024;
const BUDGET_FRACTION = 1 / 8;
const ENTRY_OVERHEAD_BYTES = 256;
/** About 500,000 small calls. */
const MAX_WAITER_BYTES = 64 * 1024 * 1024;
/** A read is shared, so it must not inherit a short deadline from the call that started it. */
const MIN_READ_TIMEOUT_MS = 1000;

interface ReadResult {
  reply: Reply;
  /** A lower bound on the time at which the entity produced the reply. */
  readAt: number;
}

interface CacheEntry extends ReadResult {
  freshUntil: number;
}

interface Waiter {
  attempt: CallAttempt;
  arrivedAt: number;
  /** When its client last wrote to the entity. It accepts only a later `readAt`. */
  lastWriteAt: number;
}

export class QueryCache implements CallSender {
  private readonly runtime: Runtime;
  private readonly upstream: CallSender;
  private readonly isCachedQuery: (call: Call) => boolean;
  private readonly quota: MemoryQuota;
  private entries: LRUCache<string, CacheEntry> | undefined;
  /** For each read in flight, the waiters that arrived after it was sent. */
  private readonly lateWaitersByKey = new Map<string, Waiter[]>();
  private waiterBytes = 0;

  /** `isCachedQuery` is only a hint: each reply says whether it may be cached, and for how long. */
  constructor(
    runtime: Runtime,
    upstream: CallSender,
    isCachedQuery: (call: Call) => boolean,
    budget?: MemoryBudget,
  ) {
    this.quota = new MemoryQuota(budget, BUDGET_FRACTION);
    this.runtime = runtime;
    this.upstream = upstream;
    this.isCachedQuery = isCachedQuery;
  }

  send(attempt: CallAttempt, affinity: ConnectionAffinity): void {
    const { call } = attempt;
    if (call.since !== "" || !this.isCachedQuery(call)) return this.upstream.send(attempt, affinity);
    const now = this.runtime.now();
    const lastWriteAt = call.writeAgeMs === 0 ? -Infinity : now - (call.writeAgeMs - 1);
    const key = formatCacheKey(call);
    const entry = this.entries?.get(key);
    if (entry && entry.readAt > lastWriteAt) {
      if (now < entry.freshUntil) return attempt.onReply(createAgedReply(entry, now));
      if (entry.reply.staleMs > 0 && now < getExpiryTime(entry)) {
        if (!this.lateWaitersByKey.has(key)) this.startRead(key, attempt, []);
        return attempt.onReply(createAgedReply(entry, now));
      }
    }
    if (this.waiterBytes > MAX_WAITER_BYTES) {
      const message = `too many calls are waiting for cached queries: ${this.waiterBytes} bytes, and the limit is ${MAX_WAITER_BYTES}`;
      return attempt.onReply(createRefusedReply(createOverloadFailure(message)));
    }
    this.waiterBytes += estimateCallSize(call);
    const waiter = { attempt, arrivedAt: now, lastWriteAt };
    const lateWaiters = this.lateWaitersByKey.get(key);
    if (lateWaiters) lateWaiters.push(waiter);
    else this.startRead(key, attempt, [waiter]);
  }

  /** Sends a copy of `call` on behalf of `waiters`, which is empty for a background refresh. */
  private startRead(key: string, { call, deadline }: CallAttempt, waiters: Waiter[]): void {
    const sentAt = this.runtime.now();
    const lateWaiters: Waiter[] = [];
    this.lateWaitersByKey.set(key, lateWaiters);
    const onReply = (reply: Reply) => {
      const result = { reply, readAt: sentAt - reply.ageMs };
      if (reply.ttlMs > 0) this.storeResult(key, result);
      this.lateWaitersByKey.delete(key);
      const now = this.runtime.now();
      const satisfiedWaiters = lateWaiters.filter((waiter) => satisfiesLateWaiter(result, waiter));
      const remainingWaiters = lateWaiters.filter((waiter) => !satisfiesLateWaiter(result, waiter));
      // Start the next read first, because delivering a reply can synchronously bring another call for this key.
      if (remainingWaiters.length > 0) this.startRead(key, remainingWaiters[0]!.attempt, remainingWaiters);
      for (const { attempt } of [...waiters, ...satisfiedWaiters]) {
        this.waiterBytes -= estimateCallSize(attempt.call);
        if (attempt.call === call || isShareableReply(reply, attempt.call.user === call.user))
          attempt.onReply(createAgedReply(result, now));
        else this.upstream.send(attempt, createAffinity());
      }
    };

    const lastWriteAt = waiters.reduce((latest, waiter) => Math.max(latest, waiter.lastWriteAt), -Infinity);
    const writeAgeMs = lastWriteAt > -Infinity ? 1 + Math.floor(sentAt - lastWriteAt) : 0;
    const latestDeadline = waiters.reduce(
      (latest, { attempt }) => Math.max(latest, attempt.deadline),
      Math.max(deadline, sentAt + MIN_READ_TIMEOUT_MS),
    );
    this.upstream.send(
      { call: createSharedCall(call, writeAgeMs), deadline: latestDeadline, onReply },
      createAffinity(),
    );
  }

  private storeResult(key: string, { reply, readAt }: ReadResult): void {
    this.entries ??= new LRUCache({ maxSize: Math.min(MAX_CACHE_BYTES, this.quota.limitBytes) });
    if (readAt < (this.entries.peek(key)?.readAt ?? -Infinity)) return;
    const freshUntil = readAt + applyTtlJitter(this.runtime, reply.ttlMs);
    const size = ENTRY_OVERHEAD_BYTES + key.length + reply.payload.length;
    this.entries.set(key, { reply, readAt, freshUntil }, { size });
    this.quota.add(this.entries.calculatedSize - this.quota.usedBytes);
  }
}

/** Middleware and handlers can read the origin and the metadata, so only calls that agree on both may share a reply. */
function formatCacheKey({ type, method, composite, id, input, origin, metadata }: Call): string {
  const key = `${type} ${method} ${composite} ${id.length} ${id}${input}`;
  return origin === "" && metadata === "" ? key : JSON.stringify([origin, metadata]) + key;
}

const getExpiryTime = ({ reply, readAt }: ReadResult) => readAt + reply.ttlMs + reply.staleMs;

/** A retryable reply satisfies every waiter, because it makes the waiter's client back off and retry. */
function satisfiesLateWaiter(result: ReadResult, { arrivedAt, lastWriteAt }: Waiter): boolean {
  if (isRetryableStatus(result.reply.status)) return true;
  return result.reply.ttlMs > 0 && result.readAt > lastWriteAt && arrivedAt <= getExpiryTime(result);
}

/** A rate limit applies to 1 user, and a query that a later deployment turned into a command must run once per call. */
function isShareableReply(reply: Reply, isSameUser: boolean): boolean {
  if (reply.status !== Status.refused) return reply.isQuery || isRetryableStatus(reply.status);
  return isSameUser || decodeFailure(reply.payload).code !== "rate_limited";
}

/** Lists every field, in the order of `createCall`, so that a new field is a type error until it is handled here. */
function createSharedCall(call: Call, writeAgeMs: number): Call {
  const { type, id, composite, method, input, caller, sequence, mark, resent, idempotencyKey, user } = call;
  // prettier-ignore
  return {
    tag: 0, type, id, composite, method, input, timeoutMs: 0, caller, sequence, mark, resent,
    idempotencyKey, after: 0, depth: 0, since: "", writeAgeMs, user, traceparent: call.traceparent, direct: false,
    metadata: call.metadata, origin: call.origin,
  };
}

function createAgedReply({ reply, readAt }: ReadResult, now: number): Reply {
  const { status, payload, tableVersion, isQuery, ttlMs, staleMs } = reply;
  return { tag: 0, status, payload, tableVersion, isQuery, ttlMs, staleMs, ageMs: Math.ceil(now - readAt) };
}

/** A shared read is not ordered with any client's other calls. */
function createAffinity(): ConnectionAffinity {
  return { connection: undefined, inFlightCount: 1 };
}
