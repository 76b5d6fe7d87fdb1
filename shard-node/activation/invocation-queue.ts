import { QueueDelayEstimator } from "../../core/queue-delay-estimator.ts";
import type { Invocation } from "./invocation.ts";

/** A FIFO queue that is linked through its invocations, so that an empty one holds no buffer. */
export class InvocationQueue {
  head: Invocation | undefined;
  size = 0;
  /** Set from the time the queue holds 3 invocations until it is empty again. */
  delayEstimator: QueueDelayEstimator | undefined;
  private tail: Invocation | undefined;

  push(invocation: Invocation): void {
    if (this.tail) this.tail.next = invocation;
    else this.head = invocation;
    this.tail = invocation;
    if (++this.size > 2) this.delayEstimator ??= new QueueDelayEstimator(invocation.arrivedAt);
  }

  shift(): Invocation | undefined {
    const { head } = this;
    if (!head) return undefined;
    this.head = head.next;
    if (--this.size === 0) this.tail = this.delayEstimator = undefined;
    head.next = undefined;
    return head;
  }

  takeAll(): Invocation[] {
    const invocations: Invocation[] = [];
    while (this.head) invocations.push(this.shift()!);
    return invocations;
  }
}
