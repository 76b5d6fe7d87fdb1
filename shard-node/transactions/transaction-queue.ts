import { Queue } from "../../core/collections/queue.ts";
import type { Transaction } from "./transaction.ts";

/** Transactions that have been in a round precede new ones, so that they do not starve. It skips those that have ended. */
export class TransactionQueue {
  /** A loop is taking its transactions. */
  isProcessed = false;
  private readonly retried = new Queue<Transaction>();
  private readonly arrived = new Queue<Transaction>();

  get size(): number {
    return this.retried.size + this.arrived.size;
  }

  push(transaction: Transaction): void {
    (transaction.hasJoinedRound ? this.retried : this.arrived).push(transaction);
  }

  peek(): Transaction | undefined {
    while (this.retried.peek()?.phase === "ended") this.retried.shift();
    while (this.arrived.peek()?.phase === "ended") this.arrived.shift();
    return this.retried.peek() ?? this.arrived.peek();
  }

  /** Removes the transaction that `peek` has returned. */
  shift(): void {
    (this.retried.size > 0 ? this.retried : this.arrived).shift();
  }
}
