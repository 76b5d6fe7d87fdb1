/**
 * Divides `maxMemoryBytes` among everything that can accumulate on a node. Each queue has an account with a fixed share,
 * and applies its own backpressure when the account is full. Activations get whatever the accounts do not use.
 */
import { Semaphore } from "../../core/semaphore.ts";

const MIB = 1024 * 1024;

export class MemoryAccount {
  /** An estimate, which the account's user keeps up to date. */
  usedBytes = 0;
  readonly limitBytes: number;
  private readonly shareBytes: number;

  /** `minLimitBytes` keeps a node with a very small `maxMemoryBytes` able to serve calls of the maximum size. */
  constructor(shareBytes: number, minLimitBytes: number) {
    this.shareBytes = shareBytes;
    this.limitBytes = Math.round(Math.max(shareBytes, minLimitBytes));
  }

  get isFull(): boolean {
    return this.usedBytes > this.limitBytes;
  }

  /** At most its share. The shares sum to less than 1, so full accounts always leave memory for activations. */
  get chargedBytes(): number {
    return Math.min(this.usedBytes, this.shareBytes);
  }
}

export class NodeMemoryBudget {
  readonly maxMemoryBytes: number;
  /** Invocations from their arrival until their reply. */
  readonly calls: MemoryAccount;
  /** Sends and events in flight, which can outlive their activation. */
  readonly deliveries: MemoryAccount;
  readonly wakeups: MemoryAccount;
  readonly pages: MemoryAccount;
  /** Records on their way from and to the store. They are separate, so that failing writes block no read. */
  readonly reads: Semaphore;
  readonly writes: Semaphore;
  /** What queries retain while they scan a whole workflow journal. */
  readonly journalScans: Semaphore;
  private readonly activations: { readonly sizeBytes: number };

  constructor(maxMemoryBytes: number, activations: NodeMemoryBudget["activations"]) {
    this.maxMemoryBytes = maxMemoryBytes;
    this.activations = activations;
    this.calls = new MemoryAccount(0.25 * maxMemoryBytes, 8 * MIB);
    this.deliveries = new MemoryAccount(0.125 * maxMemoryBytes, 4 * MIB);
    this.wakeups = new MemoryAccount(0.375 * maxMemoryBytes, MIB);
    this.pages = new MemoryAccount(0.125 * maxMemoryBytes, MIB);
    this.reads = new Semaphore(Math.max(maxMemoryBytes / 16, 4 * MIB));
    this.writes = new Semaphore(Math.max(maxMemoryBytes / 16, 4 * MIB));
    this.journalScans = new Semaphore(Math.max(maxMemoryBytes / 16, MIB));
  }

  get usedBytes(): number {
    const { activations, calls, deliveries, wakeups, pages } = this;
    return (
      activations.sizeBytes +
      calls.chargedBytes +
      deliveries.chargedBytes +
      wakeups.chargedBytes +
      pages.chargedBytes
    );
  }
}
