/** A FIFO queue. `Array.shift` copies the whole array once it is large; this does not. */
export class Queue<Item> {
  private items: (Item | undefined)[] = [];
  private headIndex = 0;

  get size(): number {
    return this.items.length - this.headIndex;
  }

  push(item: Item): void {
    this.items.push(item);
  }

  peek(): Item | undefined {
    return this.items[this.headIndex];
  }

  shift(): Item | undefined {
    if (this.headIndex === this.items.length) return undefined;
    const item = this.items[this.headIndex];
    this.items[this.headIndex++] = undefined;
    if (this.headIndex > 32 && this.headIndex * 2 > this.items.length) {
      this.items = this.items.slice(this.headIndex);
      this.headIndex = 0;
    }
    return item;
  }
}
