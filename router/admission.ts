import type { LimitedCall, RateLimiter } from "../cluster/rate-limits/rate-limiter.ts";
import { createError } from "../core/errors.ts";
import type { Runtime } from "../core/runtime.ts";
import type { Reply } from "../proto/frames.ts";
import type { CallTarget } from "../rpc/calls.ts";
import { createRefusedReply, decodeFailure } from "../rpc/replies.ts";
import type { MemoryBudget } from "../transport/memory-budget.ts";
import type { Peer } from "../transport/network.ts";
import type { RouterLoadMeter } from "./load-meter.ts";

/** Applies the memory limit and the rate limits to frame streams, unary gRPC, HTTP and server-sent events. */
export class CallAdmission {
  private readonly runtime: Runtime;
  private readonly limiter: RateLimiter;
  private readonly meter: RouterLoadMeter;
  private readonly budget: MemoryBudget;

  constructor(runtime: Runtime, limiter: RateLimiter, meter: RouterLoadMeter, budget: MemoryBudget) {
    this.runtime = runtime;
    this.limiter = limiter;
    this.meter = meter;
    this.budget = budget;
  }

  /** Returns a refusal if `call` is not admitted. It creates no Error, whose stack costs more than a call. */
  admitOrRefuse(
    call: LimitedCall,
    sizeBytes: number,
    peer: Peer | undefined,
    now: number,
  ): Reply | undefined {
    if (!this.budget.canAdmit(sizeBytes))
      return createRefusedReply(this.budget.createOverloadFailure(sizeBytes));
    return this.limiter.admitCall(call, peer, now);
  }

  /** Throws `overloaded` or `rate_limited` if the call is not admitted, and meters it, because it reaches no metered sender. */
  admitOrThrow(
    { type, id, composite }: CallTarget,
    user: string,
    sizeBytes: number,
    peer: Peer | undefined,
  ): void {
    const now = this.runtime.now();
    const refusal = this.admitOrRefuse({ type, id, composite, user }, sizeBytes, peer, now);
    if (!refusal) return;
    this.meter.recordArrival();
    this.meter.recordReply(refusal, now, Infinity);
    throw createError(decodeFailure(refusal.payload));
  }
}
