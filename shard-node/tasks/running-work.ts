/**
 * Lets an attempt of a task or workflow step outlive its entity's activation, so that a handoff neither waits for it nor
 * aborts it.
 *
 * 1. At a handoff, the entity commits an `AttemptLease` for each running attempt, before its shard is released.
 * 2. The new owner starts no other attempt while the lease is held: until it expires, or its holder leaves the cluster.
 * 3. The holder forwards the attempt's outcome to the entity's owner. A node that is stopping stays a member until then.
 *
 * If the outcome is lost, the attempt is repeated, as after a crash.
 */
import type { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import { decodeValue } from "../../core/codec/value-codec.ts";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { retryWithBackoff } from "../../core/retry.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { AttemptLease } from "../../store/records/pending-work.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { findTransientFailure } from "../handlers/transient-errors.ts";
import type { PeerClient } from "../node/peer-client.ts";
import type { RateLimitedLog } from "../node/rate-limited-log.ts";

const FORWARD_BACKOFF = { initialDelayMs: 50, maxDelayMs: 1000, timeoutMs: 30_000 };
const FORWARD_CALL_OPTIONS = { timeoutMs: 3000 };

export interface RunningWorkServices {
  readonly runtime: Runtime;
  readonly entityLog: RateLimitedLog;
  readonly peerClient: Pick<PeerClient, "getRpcClient">;
  readonly tableCache: Pick<ShardTableCache, "table">;
}

/** The attempts that one incarnation is running. */
export class RunningWork {
  /** While it is true, no attempt may start. */
  isStopping = false;
  private readonly services: RunningWorkServices;
  private readonly incarnationId: string;
  private readonly attempts = new Set<{ abort(reason: ShardlingError): void }>();
  private readonly abortController = new AbortController();
  private idle: PromiseWithResolvers<void> | undefined;

  constructor(services: RunningWorkServices, incarnationId: string) {
    this.services = services;
    this.incarnationId = incarnationId;
  }

  get count(): number {
    return this.attempts.size;
  }

  /** Dispose of the result once the outcome is committed or forwarded. `abort` is called if the incarnation ends first. */
  track(abort: (reason: ShardlingError) => void): Disposable {
    const attempt = { abort };
    this.attempts.add(attempt);
    return {
      [Symbol.dispose]: () => {
        this.attempts.delete(attempt);
        if (this.attempts.size > 0) return;
        this.idle?.resolve();
        this.idle = undefined;
      },
    };
  }

  async waitUntilIdle(): Promise<void> {
    if (this.attempts.size > 0) await (this.idle ??= Promise.withResolvers()).promise;
  }

  /** For a running attempt whose timeout is `timeoutMs`. */
  createAttemptLease(timeoutMs: number): AttemptLease {
    const expiresAt = this.services.runtime.wallNow() + timeoutMs + FORWARD_BACKOFF.timeoutMs;
    return { incarnation: this.incarnationId, expiresAt };
  }

  isLeaseHeld({ incarnation, expiresAt }: AttemptLease): boolean {
    const { runtime, tableCache } = this.services;
    return (
      runtime.wallNow() < expiresAt &&
      !!tableCache.table?.nodes.some((node) => node.incarnation === incarnation)
    );
  }

  /**
   * Calls the system command `method` of `entity`, which must be idempotent. Never rejects. `input` must be plain JSON,
   * with its values encoded: the limits of a value apply to each of those, and not to `input`.
   */
  async forwardOutcome(entity: EntityIdentity, method: string, input: unknown): Promise<void> {
    const { runtime, peerClient, tableCache, entityLog } = this.services;
    const { signal } = this.abortController;
    // If every node is stopping, the entity gets no new owner.
    const shouldRetry = (error: unknown) =>
      findTransientFailure(error) !== undefined &&
      !!tableCache.table?.nodes.some(({ state }) => state === "active");
    try {
      const encodedInput = JSON.stringify(input);
      await retryWithBackoff(runtime, { ...FORWARD_BACKOFF, signal, shouldRetry }, () =>
        peerClient
          .getRpcClient(0)
          .call(entity.target, method, encodedInput, FORWARD_CALL_OPTIONS, decodeValue),
      );
    } catch (error) {
      const message = "could not forward the outcome of an attempt, which will be repeated";
      if (!signal.aborted) entityLog.write("warn", entity, { error: getErrorMessage(error) }, message);
    }
  }

  close(): void {
    this.isStopping = true;
    this.abortController.abort();
    const reason = new ShardlingError("cancelled", "the node has left the cluster");
    for (const attempt of this.attempts) attempt.abort(reason);
    this.idle?.resolve();
  }
}
