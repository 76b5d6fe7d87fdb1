import type { Failure } from "../../core/errors.ts";
import { applyTtlJitter, getBackoffMs } from "../../core/jitter.ts";
import type { Semaphore } from "../../core/semaphore.ts";
import type { EntityDefinition, Method } from "../../entity/definition.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { ActivationExtension, ExtensionHost } from "../activation/extension.ts";
import {
  createSystemCall,
  EncodedReply,
  executeHandler,
  type HandlerResult,
} from "../handlers/execute-handler.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import { FrameworkError } from "../handlers/handler-errors.ts";
import type { ReadTracker } from "../handlers/read-tracker.ts";
import { EMPTY_SNAPSHOT } from "../handlers/state-snapshot.ts";

const MIN_RETRY_DELAY_MS = 100;

export type CacheOptions = NonNullable<EntityDefinition["cache"]>;

/** What the keys of one cache share on a node. */
interface CacheSource extends CacheOptions {
  readonly loadMethod: Method;
  readonly loadSemaphore: Semaphore;
}

type LoadResult = EncodedReply | Failure;

interface Load {
  /** Infinity while it waits for the semaphore, and so has read nothing. */
  startedAt: number;
  isInvalidated: boolean;
  /** The latest deadline among its readers. */
  deadline: number;
}

/** One key of a cache. Its entity has 1 activation in the cluster, so at most 1 load of the key runs at a time. */
export class CacheEntry implements ActivationExtension {
  private readonly services: HandlerServices;
  private readonly source: CacheSource;
  private readonly entity: EntityIdentity;
  private readonly activation: ExtensionHost;
  private cached: { value: EncodedReply; freshUntil: number; usableUntil: number } | undefined;
  private lastFailure: { error: Failure; retryAt: number; count: number } | undefined;
  private inFlight: { load: Load; result: Promise<LoadResult> } | undefined;

  constructor(
    services: HandlerServices,
    source: CacheSource,
    entity: EntityIdentity,
    activation: ExtensionHost,
  ) {
    this.services = services;
    this.source = source;
    this.entity = entity;
    this.activation = activation;
  }

  get isBusy(): boolean {
    return this.inFlight !== undefined;
  }

  get sizeBytes(): number {
    return 2 * (this.cached?.value.text.length ?? 0);
  }

  get(deadline: number): EncodedReply | Promise<EncodedReply> {
    const now = this.services.runtime.now();
    const { cached, lastFailure } = this;
    if (cached && now < cached.freshUntil) return cached.value;
    const isBackingOff = lastFailure !== undefined && now < lastFailure.retryAt;
    if (!isBackingOff && !this.inFlight) {
      const load = { startedAt: Infinity, isInvalidated: false, deadline };
      this.inFlight = { load, result: this.refresh(load) };
    }
    if (cached && now < cached.usableUntil) return cached.value;
    if (isBackingOff) throw this.createReaderError(lastFailure.error);

    const { load, result } = this.inFlight!;
    load.deadline = Math.max(load.deadline, deadline);
    // What this load reads is invalidated or too old by now, so it serves only earlier readers.
    if (load.isInvalidated || now > load.startedAt + this.source.ttlMs + this.source.staleMs)
      return result.then(() => this.get(deadline));
    return result.then((value) =>
      value instanceof EncodedReply ? value : Promise.reject(this.createReaderError(value)),
    );
  }

  /** For a live query, which runs again when the value expires, and so starts the next load. */
  async getAndTrack(deadline: number, readTracker: ReadTracker): Promise<EncodedReply> {
    const value = await this.get(deadline);
    const { cached, lastFailure, inFlight } = this;
    if (inFlight) void inFlight.result.then(() => readTracker.expireAt(0));
    else if (cached?.value !== value) readTracker.expireAt(0);
    else readTracker.expireAt(Math.max(cached.freshUntil, lastFailure?.retryAt ?? 0));
    return value;
  }

  invalidate(): void {
    this.cached = undefined;
    if (this.inFlight && this.inFlight.load.startedAt < Infinity) this.inFlight.load.isInvalidated = true;
  }

  private createReaderError(failure: Failure): FrameworkError {
    const retryAfterMs = Math.max(
      0,
      Math.ceil((this.lastFailure?.retryAt ?? 0) - this.services.runtime.now()),
    );
    return new FrameworkError({ ...failure, retryAfterMs });
  }

  private async refresh(load: Load): Promise<LoadResult> {
    const { runtime } = this.services;
    // The reader's handler ends first, so that the interceptor never sees one handler inside another.
    await Promise.resolve();
    const result = await this.source.loadSemaphore.run(async () => {
      // With a slow source, loads whose readers have all timed out would delay those that still have readers.
      if (runtime.now() >= load.deadline) return undefined;
      load.startedAt = runtime.now();
      return this.executeLoad();
    });
    this.inFlight = undefined;
    if (!result)
      return {
        code: "timeout",
        message: `the load of ${this.entity.label} was still queued at its deadline`,
      };
    if (result.outcome !== "returned") return this.recordFailure(result.error);
    return this.storeValue(new EncodedReply(result.reply), load);
  }

  /** The load is a handler of its own, so that it has a `ctx` and a deadline, and outlives the reader that started it. */
  private executeLoad(): HandlerResult | Promise<HandlerResult> {
    const { runtime } = this.services;
    const call = createSystemCall(this.entity, this.source.loadMethod, "", runtime.now());
    const handler = executeHandler(this.services, call, EMPTY_SNAPSHOT, runtime.wallNow());
    return handler.outcome === "pending" ? new Promise((resolve) => (handler.onResult = resolve)) : handler;
  }

  private storeValue(value: EncodedReply, { startedAt, isInvalidated }: Load): EncodedReply {
    const { ttlMs, staleMs } = this.source;
    this.lastFailure = undefined;
    // Age counts from the start of the load, which is the earliest time at which it can have read the value.
    const freshUntil = startedAt + applyTtlJitter(this.services.runtime, ttlMs);
    const usableUntil = staleMs > 0 ? startedAt + ttlMs + staleMs : freshUntil;
    if (!isInvalidated) this.cached = { value, freshUntil, usableUntil };
    this.activation.updateSize();
    return value;
  }

  private recordFailure(error: Failure): Failure {
    const { runtime, entityLog } = this.services;
    const count = this.lastFailure?.count ?? 0;
    const retryAt = runtime.now() + MIN_RETRY_DELAY_MS + getBackoffMs(runtime, count, 200, 30_000);
    this.lastFailure = { error, retryAt, count: count + 1 };
    entityLog.write(
      "warn",
      this.entity,
      { error: error.message, errorId: error.errorId },
      "a cache's load failed",
    );
    return error;
  }
}
