import { Heap, type HeapItem } from "./collections/heap.ts";
import type { Runtime, Timer } from "./runtime.ts";

/**
 * Tracks many deadlines with 1 timer. Nearly all items are removed before the timer next fires, so items enter the
 * heap only when it does.
 */
export class DeadlineQueue<Item extends HeapItem & { readonly deadline: number }> {
  private readonly runtime: Pick<Runtime, "now" | "setTimeout">;
  private readonly onDeadline: (item: Item) => void;
  /** While an item is in this array, its `heapIndex` is its index in the array. */
  private readonly unsortedItems: Item[] = [];
  private readonly heap = new Heap<Item>((a, b) => a.deadline < b.deadline);
  private timer: Timer | undefined;
  /** Never later than the earliest deadline. */
  private timerDueAt = Infinity;

  constructor(runtime: DeadlineQueue<Item>["runtime"], onDeadline: (item: Item) => void) {
    this.runtime = runtime;
    this.onDeadline = onDeadline;
  }

  add(item: Item, now: number): void {
    item.heapIndex = this.unsortedItems.push(item) - 1;
    this.scheduleNoLaterThan(item.deadline, now);
  }

  remove(item: Item): void {
    const { unsortedItems } = this;
    if (unsortedItems[item.heapIndex] !== item) return this.heap.remove(item);
    const last = unsortedItems.pop()!;
    if (last !== item) (unsortedItems[item.heapIndex] = last).heapIndex = item.heapIndex;
    item.heapIndex = -1;
  }

  /** The items that remain never expire. */
  close(): void {
    this.timer?.close();
  }

  private scheduleNoLaterThan(deadline: number, now: number): void {
    if (deadline >= this.timerDueAt) return;
    this.timer?.close();
    this.timerDueAt = deadline;
    this.timer = this.runtime.setTimeout(deadline - now, this.expireDueItems);
  }

  private readonly expireDueItems = (): void => {
    const now = this.runtime.now();
    this.timerDueAt = Infinity;
    for (const item of this.unsortedItems.splice(0)) {
      item.heapIndex = -1;
      this.heap.upsert(item);
    }
    for (let item = this.heap.first; item; item = this.heap.first) {
      if (item.deadline > now) return this.scheduleNoLaterThan(item.deadline, now);
      this.heap.remove(item);
      this.onDeadline(item);
    }
  };
}
