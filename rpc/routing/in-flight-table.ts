import type { CallAttempt } from "./call-sender.ts";

/** A power of 2, so that a correlation id maps to the same slot after the counter wraps around. */
export const CORRELATION_ID_COUNT = 2 ** 30;
const INITIAL_SLOT_COUNT = 16;

/**
 * The attempts on 1 stream that await a reply, by correlation id (`Call.tag`). The low bits of an id are its slot
 * index, so nothing is hashed. On Node.js 26 a `Map` costs about 2 µs more CPU time per call.
 */
export class InFlightTable {
  size = 0;
  private attempts = Array.from<CallAttempt | undefined>({ length: INITIAL_SLOT_COUNT });
  private correlationIds = new Int32Array(INITIAL_SLOT_COUNT);
  private lastCorrelationId: number;

  constructor(lastCorrelationId = 0) {
    this.lastCorrelationId = lastCorrelationId;
  }

  /** Returns the correlation id assigned to `attempt`. */
  add(attempt: CallAttempt): number {
    if (++this.size > this.attempts.length / 2) this.grow();
    do this.lastCorrelationId = (this.lastCorrelationId + 1) & (CORRELATION_ID_COUNT - 1);
    while (this.attempts[this.getSlotIndex(this.lastCorrelationId)]);
    this.insert(this.lastCorrelationId, attempt);
    return this.lastCorrelationId;
  }

  /** Returns the removed attempt, or undefined if `correlationId` is not in flight. */
  remove(correlationId: number): CallAttempt | undefined {
    const index = this.getSlotIndex(correlationId);
    const attempt = this.attempts[index];
    if (!attempt || this.correlationIds[index] !== correlationId) return undefined;
    this.attempts[index] = undefined;
    this.size--;
    return attempt;
  }

  toArray(): CallAttempt[] {
    return this.attempts.filter((attempt) => attempt !== undefined);
  }

  private getSlotIndex(correlationId: number): number {
    return correlationId & (this.attempts.length - 1);
  }

  private insert(correlationId: number, attempt: CallAttempt): void {
    const index = this.getSlotIndex(correlationId);
    this.attempts[index] = attempt;
    this.correlationIds[index] = correlationId;
  }

  private grow(): void {
    const { attempts, correlationIds } = this;
    this.attempts = Array.from({ length: 2 * attempts.length });
    this.correlationIds = new Int32Array(2 * attempts.length);
    attempts.forEach((attempt, index) => attempt && this.insert(correlationIds[index]!, attempt));
  }
}
