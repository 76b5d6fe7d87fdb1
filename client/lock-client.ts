/** Acquires locks. entity/system/lock.ts is the server side, and held-lock.ts renews and releases. */
import { describeValue } from "../core/describe-value.ts";
import { isOverloadError, type ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { applyJitter, extendByJitter } from "../core/jitter.ts";
import type { Runtime } from "../core/runtime.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import {
  isValidLockTtl,
  lockEntity,
  lockTicketEntity,
  MAX_LOCK_TTL_MS,
  MIN_LOCK_TTL_MS,
} from "../entity/system/lock.ts";
import { parseCallOptions } from "../rpc/client/entity-proxy.ts";
import { CANCEL_TIMEOUT_MS, createHeldLock, RENEWALS_PER_TTL, retryOnOverload } from "./held-lock.ts";
import { LockReleaser } from "./lock-releaser.ts";
import type { Client, HeldLock, LockOptions } from "./types.ts";

const DEFAULT_TTL_MS = 15_000;

/**
 *   initial ──not granted──▶ queued ──ticket notified──▶ notified ──not granted──▶ requeued
 *
 * The waiter calls `acquire` in every state, and stops when that returns a token in time. A ticket is notified only
 * once, so a waiter whose grant expired ("requeued") detects its next grant by polling.
 */
type WaiterState = "initial" | "queued" | "notified" | "requeued";

export class LockClient {
  private readonly runtime: Runtime;
  private readonly client: Pick<Client, "entity" | "watch">;
  private readonly releaser: LockReleaser;
  private readonly heldLocks = new Set<HeldLock>();
  private readonly pendingAcquisitions = new Map<AbortController, Promise<unknown>>();

  constructor(runtime: Runtime, client: Pick<Client, "entity" | "watch">, isConnected: () => boolean) {
    this.runtime = runtime;
    this.client = client;
    this.releaser = new LockReleaser(runtime, isConnected);
  }

  get isInUse(): boolean {
    return this.pendingAcquisitions.size + this.heldLocks.size + this.releaser.pendingCount > 0;
  }

  async acquire(name: string, options: LockOptions = {}): Promise<HeldLock> {
    checkKnownOptions(options, ["ttlMs", "signal"], "lock option");
    const { ttlMs = DEFAULT_TTL_MS, signal } = options;
    parseCallOptions({ signal });
    if (!isValidLockTtl(ttlMs)) {
      throwInvalidInput(
        `ttlMs must be a number from ${MIN_LOCK_TTL_MS} to ${MAX_LOCK_TTL_MS}; got ${describeValue(ttlMs)}`,
      );
    }
    const closeController = new AbortController();
    const waitSignal = signal ? AbortSignal.any([signal, closeController.signal]) : closeController.signal;
    const acquisition = this.waitForLock(name, ttlMs, waitSignal);
    this.pendingAcquisitions.set(closeController, acquisition);
    return acquisition.finally(() => this.pendingAcquisitions.delete(closeController));
  }

  async close(): Promise<void> {
    for (const closeController of this.pendingAcquisitions.keys()) closeController.abort();
    await Promise.allSettled(this.pendingAcquisitions.values());
    for (const heldLock of this.heldLocks) void heldLock.release();
    await this.releaser.close();
  }

  private async waitForLock(name: string, ttlMs: number, signal: AbortSignal): Promise<HeldLock> {
    const { runtime } = this;
    const request = { id: runtime.createUniqueId(), ttlMs };
    const entity = this.client.entity(lockEntity, name);
    let sentAt = 0;
    const sendAcquire = () => {
      sentAt = runtime.now();
      return entity.acquire(request, { signal });
    };
    let state = "initial" as WaiterState;
    try {
      while (true) {
        let pollDelayMs = applyJitter(runtime, ttlMs / RENEWALS_PER_TTL);
        const reply = state === "notified" ? retryOnOverload(runtime, ttlMs, sendAcquire) : sendAcquire();
        const token = await reply.catch((error: ShardlingError) => {
          if (state === "initial" || !isOverloadError(error)) throw error;
          // The waiter keeps its queue position. Retrying before the next poll would starve the holder's calls.
          pollDelayMs = Math.max(pollDelayMs, extendByJitter(runtime.random(), error.retryAfterMs ?? 0));
          return undefined;
        });
        if (state === "initial") state = "queued";
        if (token === undefined) {
          const isFirstWait = state === "queued";
          const isNotified = await this.waitForNotification(request.id, pollDelayMs, isFirstWait, signal);
          state = !isFirstWait ? "requeued" : isNotified ? "notified" : "queued";
        } else if (runtime.now() - sentAt < ttlMs / 2) {
          // A slower grant is requested again: it may have expired, or may expire before its first renewal.
          const onEnd = () => this.heldLocks.delete(heldLock);
          const grant = { name, entity, request, token, sentAt };
          const heldLock: HeldLock = createHeldLock(runtime, this.releaser, grant, onEnd);
          this.heldLocks.add(heldLock);
          return heldLock;
        }
      }
    } catch (error) {
      // Leaves the queue. If this fails, the request expires after `ttlMs`.
      await entity.release(request.id, { timeoutMs: CANCEL_TIMEOUT_MS }).catch(() => {});
      throw error;
    }
  }

  /** Returns whether the ticket was notified within `timeoutMs`. Without `acceptsNotification` it always times out. */
  private async waitForNotification(
    requestId: string,
    timeoutMs: number,
    acceptsNotification: boolean,
    signal: AbortSignal,
  ): Promise<boolean> {
    const timeoutController = new AbortController();
    const timer = this.runtime.setTimeout(timeoutMs, () => timeoutController.abort());
    try {
      const updates = this.client.watch(lockTicketEntity, requestId, "isCalled", {
        signal: AbortSignal.any([signal, timeoutController.signal]),
      });
      for await (const isNotified of updates) if (isNotified && acceptsNotification) return true;
      return false;
    } finally {
      timer.close();
    }
  }
}
