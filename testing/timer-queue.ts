import { Heap } from "../core/collections/heap.ts";
import type { Timer } from "../core/runtime.ts";

class VirtualTimer implements Timer {
  readonly dueAt: number;
  readonly sequence: number;
  readonly callback: () => void;
  heapIndex = -1;
  private readonly heap: Heap<VirtualTimer>;

  constructor(heap: Heap<VirtualTimer>, dueAt: number, sequence: number, callback: () => void) {
    this.heap = heap;
    this.dueAt = dueAt;
    this.sequence = sequence;
    this.callback = callback;
  }

  close(): void {
    this.heap.remove(this);
  }
}

/** The timers of a virtual clock, ordered by due time and then by insertion. */
export class TimerQueue {
  private readonly heap = new Heap<VirtualTimer>(
    (a, b) => a.dueAt < b.dueAt || (a.dueAt === b.dueAt && a.sequence < b.sequence),
  );
  private nextSequence = 0;

  /** `Infinity` if the queue is empty. */
  get nextDueAt(): number {
    return this.heap.first?.dueAt ?? Infinity;
  }

  add(dueAt: number, callback: () => void): Timer {
    const timer = new VirtualTimer(this.heap, dueAt, this.nextSequence++, callback);
    this.heap.upsert(timer);
    return timer;
  }

  runNext(): void {
    const timer = this.heap.first;
    timer?.close();
    timer?.callback();
  }
}
