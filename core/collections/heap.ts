export interface HeapItem {
  /** Maintained by the heap. -1 while the item is not in one. */
  heapIndex: number;
}

/** A binary min-heap that can update or remove any item, so that rescheduling leaves no stale entry. */
export class Heap<Item extends HeapItem> {
  private readonly items: Item[] = [];
  private readonly isBefore: (a: Item, b: Item) => boolean;

  constructor(isBefore: (a: Item, b: Item) => boolean) {
    this.isBefore = isBefore;
  }

  get first(): Item | undefined {
    return this.items[0];
  }

  /** Returns the `count` items that are nearest to the root. */
  listTop(count: number): Item[] {
    return this.items.slice(0, count);
  }

  /** Adds the item, or moves it after a change to its key. */
  upsert(item: Item): void {
    const { items, isBefore } = this;
    let index = item.heapIndex < 0 ? items.push(item) - 1 : item.heapIndex;
    while (index > 0 && isBefore(item, items[(index - 1) >> 1]!))
      index = this.moveItem((index - 1) >> 1, index);
    for (let child = 2 * index + 1; child < items.length; child = 2 * index + 1) {
      if (child + 1 < items.length && isBefore(items[child + 1]!, items[child]!)) child++;
      if (!isBefore(items[child]!, item)) break;
      index = this.moveItem(child, index);
    }
    items[index] = item;
    item.heapIndex = index;
  }

  remove(item: Item): void {
    if (item.heapIndex < 0) return;
    const last = this.items.pop()!;
    if (last !== item) {
      last.heapIndex = item.heapIndex;
      this.upsert(last);
    }
    item.heapIndex = -1;
  }

  private moveItem(fromIndex: number, toIndex: number): number {
    (this.items[toIndex] = this.items[fromIndex]!).heapIndex = toIndex;
    return fromIndex;
  }
}
