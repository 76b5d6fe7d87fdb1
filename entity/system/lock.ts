/**
 * The server side of `client.lock`, as 2 ordinary entities. Each waiter watches its own ticket entity, and the lock
 * notifies only the next waiter's ticket, so a release wakes 1 waiter however many are queued.
 *
 * The method names, the timer's input and the state's fields are part of the wire and stored formats.
 */
import { describeValue } from "../../core/describe-value.ts";
import type { CommandContext } from "../context.ts";
import { defineEntity } from "../define-entity.ts";
import { defineError } from "../define-error.ts";

/** The queue is 1 record, which each waiter rewrites about 3 times per `ttlMs`. */
const MAX_WAITERS = 1000;
const REQUEST_ID_PATTERN = /^[\w-]{1,64}$/;
export const MIN_LOCK_TTL_MS = 100;
export const MAX_LOCK_TTL_MS = 24 * 3_600_000;
/**
 * Timers use the wall clock, which can jump when the lock moves to another host. Expiry is therefore a chain of 4
 * timers of `ttlMs / 3` each: a jump shortens only 1 of them, so the lock still lasts `ttlMs`.
 */
const STEPS_PER_TTL = 3;
/**
 * A free lock is deleted once it has been unused for this long and its token is this far behind the wall clock. So the
 * next record's first token is higher, unless clocks differ by more than this.
 */
const UNUSED_LOCK_TTL_MS = 24 * 3_600_000;

const TooManyWaiters = defineError("TooManyWaiters");
const InvalidLockRequest = defineError("InvalidLockRequest");

export interface LockRequest {
  id: string;
  ttlMs: number;
}

interface LockState {
  /** The fencing token, which increases with every grant. It is 0 until the record's first, which uses the wall clock. */
  token: number;
  /** The id of the request that holds the lock. */
  holder: string | null;
  /** In FIFO order. A waiter that has not polled by `expiresAt`, a wall-clock time, is skipped. */
  waiters: [id: string, ttlMs: number, expiresAt: number][];
}

type LockContext = CommandContext<LockState>;

export const isValidLockTtl = (ttlMs: unknown) =>
  typeof ttlMs === "number" && ttlMs >= MIN_LOCK_TTL_MS && ttlMs <= MAX_LOCK_TTL_MS;

/** Its id is a request id, and its state is whether that waiter has been notified. */
export const lockTicketEntity = defineEntity({
  name: "shardling.lock-ticket",
  durable: false,
  idleMs: 10_000,
  initial: () => false,
  internalCommands: {
    /** Notifies the waiter. */
    call(ctx) {
      ctx.state = true;
    },
  },
  queries: { isCalled: (ctx) => ctx.state },
});

export const lockEntity = defineEntity({
  name: "shardling.lock",
  initial: (): LockState => ({ token: 0, holder: null, waiters: [] }),
  commands: {
    /** Returns the fencing token, or else queues the request. Waiters repeat the call to keep their queue position. */
    acquire(ctx, { id, ttlMs }: LockRequest) {
      checkLockRequest(id, ttlMs);
      const { holder, waiters } = ctx.state;
      if (holder === null || holder === id) return grantLock(ctx, { id, ttlMs });
      const index = waiters.findIndex(([waiterId]) => waiterId === id);
      if (index < 0 && waiters.length >= MAX_WAITERS)
        throw new TooManyWaiters({}, `the lock has the maximum of ${MAX_WAITERS} waiters`);
      waiters[index < 0 ? waiters.length : index] = [id, ttlMs, ctx.now + ttlMs];
      return undefined;
    },
    /** Returns false if the request does not hold the lock. */
    renew(ctx, request: LockRequest) {
      if (ctx.state.holder === null) scheduleCollection(ctx);
      if (ctx.state.holder === null || ctx.state.holder !== request.id) return false;
      grantLock(ctx, request);
      return true;
    },
    /** Releases the lock if request `id` holds it, and otherwise removes the request from the queue. */
    release(ctx, id: string) {
      if (ctx.state.holder === null) scheduleCollection(ctx);
      else if (ctx.state.holder === id) grantToNextWaiter(ctx);
      else ctx.state.waiters = ctx.state.waiters.filter(([waiterId]) => waiterId !== id);
    },
  },
  internalCommands: {
    /** Advances the expiry chain, or collects a free lock. `steps` is the number of timers left, including the one that fired. */
    step(ctx, { steps, stepMs }: { steps: number; stepMs: number }) {
      if (steps > 1) scheduleExpiry(ctx, steps - 1, stepMs);
      else if (ctx.state.holder === null && ctx.state.token + UNUSED_LOCK_TTL_MS <= ctx.now) ctx.delete();
      else grantToNextWaiter(ctx);
    },
  },
});

/** A queued request that could not be granted would make every release fail. */
function checkLockRequest(id: unknown, ttlMs: unknown): void {
  if (typeof id === "string" && REQUEST_ID_PATTERN.test(id) && isValidLockTtl(ttlMs)) return;
  throw new InvalidLockRequest(
    {},
    `invalid lock request (id is ${describeValue(id)}, ttlMs is ${describeValue(ttlMs)}); acquire locks with client.lock`,
  );
}

function scheduleExpiry(ctx: LockContext, steps: number, stepMs: number): void {
  ctx.schedule("expiry", { method: "step", input: { steps, stepMs }, afterMs: stepMs });
}

/** Grants or renews the lock, and returns the fencing token. */
function grantLock(ctx: LockContext, { id, ttlMs }: LockRequest): number {
  if (ctx.state.holder !== id)
    ctx.state.token = ctx.state.token === 0 ? Math.ceil(ctx.now) : ctx.state.token + 1;
  ctx.state.holder = id;
  scheduleExpiry(ctx, STEPS_PER_TTL + 1, ttlMs / STEPS_PER_TTL);
  return ctx.state.token;
}

function scheduleCollection(ctx: LockContext): void {
  scheduleExpiry(ctx, 1, UNUSED_LOCK_TTL_MS);
}

function grantToNextWaiter(ctx: LockContext): void {
  const [nextWaiter, ...otherWaiters] = ctx.state.waiters.filter(([, , expiresAt]) => expiresAt > ctx.now);
  ctx.state.waiters = otherWaiters;
  ctx.state.holder = null;
  if (!nextWaiter) return scheduleCollection(ctx);
  const [id, ttlMs] = nextWaiter;
  grantLock(ctx, { id, ttlMs });
  ctx.send(lockTicketEntity, id).call();
}
