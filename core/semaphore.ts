import { Queue } from "./collections/queue.ts";

/**
 * Limits an amount in use, such as bytes or tasks, and admits waiters in FIFO order. The last holder may exceed the
 * limit, so any amount fits.
 */
export class Semaphore {
  readonly limit: number;
  private readonly waiters = new Queue<() => void>();
  private usedAmount = 0;

  constructor(limit: number) {
    this.limit = limit;
  }

  tryAcquire(amount: number): boolean {
    if (this.usedAmount >= this.limit) return false;
    this.usedAmount += amount;
    return true;
  }

  /** Calls `getAmount` once there is capacity, and resolves to its result. */
  acquire(getAmount: () => number): Promise<number> {
    return new Promise((resolve) => {
      this.waiters.push(() => {
        const amount = getAmount();
        this.usedAmount += amount;
        resolve(amount);
      });
      this.release(0);
    });
  }

  release(amount: number): void {
    this.usedAmount -= amount;
    while (this.usedAmount < this.limit && this.waiters.size > 0) this.waiters.shift()!();
  }

  /** Holds an amount of 1 while `task` runs. */
  async run<Result>(task: () => Promise<Result>): Promise<Result> {
    if (!this.tryAcquire(1)) await this.acquire(() => 1);
    try {
      return await task();
    } finally {
      this.release(1);
    }
  }
}
