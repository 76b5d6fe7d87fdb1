import type { MemoryAccount } from "../node/memory-budget.ts";

/** An estimate for the objects of 1 delivery. The payload is held as text, and again in a frame or a decoded value. */
const BASE_DELIVERY_BYTES = 1024;
const BYTES_PER_PAYLOAD_CHARACTER = 2;
/** So that 1 slow target, or the event sink, cannot use the capacity that the other destinations need. */
const MAX_DESTINATION_SHARE = 0.25;

/**
 * One send or event in flight. The network or the sink retains it until it ends, so its channel cancels it on closing:
 * otherwise `onOutcome` would keep the whole record of a passivated entity in memory.
 */
export class Delivery<Outcome> {
  private readonly limiter: DeliveryLimiter;
  private readonly destination: string;
  private readonly sizeBytes: number;
  private onOutcome: ((outcome: Outcome) => void) | undefined;

  /** It holds capacity of `limiter` until it completes. */
  constructor(
    limiter: DeliveryLimiter,
    destination: string,
    payloadLength: number,
    onOutcome: (outcome: Outcome) => void,
  ) {
    this.limiter = limiter;
    this.destination = destination;
    this.sizeBytes = BASE_DELIVERY_BYTES + BYTES_PER_PAYLOAD_CHARACTER * payloadLength;
    this.onOutcome = onOutcome;
    limiter.addBytes(destination, this.sizeBytes);
  }

  /** Call it exactly once, even after `cancel`. */
  complete(outcome: Outcome): void {
    this.limiter.addBytes(this.destination, -this.sizeBytes);
    this.onOutcome?.(outcome);
  }

  get isCancelled(): boolean {
    return this.onOutcome === undefined;
  }

  cancel(): void {
    this.onOutcome = undefined;
  }
}

/** Limits the bytes that one incarnation's outboxes have in flight. */
export class DeliveryLimiter {
  private readonly account: MemoryAccount;
  private readonly bytesByDestination = new Map<string, number>();

  constructor(account: MemoryAccount) {
    this.account = account;
  }

  hasCapacity(destination: string): boolean {
    const destinationBytes = this.bytesByDestination.get(destination) ?? 0;
    return !this.account.isFull && destinationBytes <= MAX_DESTINATION_SHARE * this.account.limitBytes;
  }

  /** Only `Delivery` calls it. */
  addBytes(destination: string, deltaBytes: number): void {
    this.account.usedBytes += deltaBytes;
    const destinationBytes = (this.bytesByDestination.get(destination) ?? 0) + deltaBytes;
    if (destinationBytes > 0) this.bytesByDestination.set(destination, destinationBytes);
    else this.bytesByDestination.delete(destination);
  }
}
