import { encodePendingItem } from "../../store/records/pending-work-codec.ts";
import type { PendingItem } from "../../store/records/pending-work.ts";

const NO_ITEMS: readonly never[] = [];

/** A timer is identified by its name, so that scheduling the name again replaces it. Other items have a sequence. */
const getItemKey = (item: PendingItem) => (item.kind === "timer" ? item.name : item.sequence);

/** Items in insertion order, each with its JSON for the next write. An item is replaced, never mutated. */
export class SerializedItemMap<Item extends PendingItem> {
  sizeBytes = 0;
  /** Undefined while it is empty, which most are: an empty `Map` takes about 200 bytes. */
  private entries: Map<string | number, { item: Item; json: string }> | undefined;

  constructor(items: readonly Item[] = NO_ITEMS) {
    for (const item of items) this.set(item);
  }

  get size(): number {
    return this.entries?.size ?? 0;
  }

  /** `key` is a timer's name, or the sequence of any other item. */
  get(key: string | number): Item | undefined {
    return this.entries?.get(key)?.item;
  }

  /** Returns the current item that has the key of `item`. */
  getCurrent(item: Item): Item | undefined {
    return this.get(getItemKey(item));
  }

  toArray(): readonly Item[] {
    if (!this.entries) return NO_ITEMS;
    // oxlint-disable-next-line unicorn/no-new-array -- An array that grows by `push` has space for at least 17 items.
    const items = new Array<Item>(this.entries.size);
    let index = 0;
    for (const { item } of this.entries.values()) items[index++] = item;
    return items;
  }

  set(item: Item): void {
    const json = encodePendingItem(item);
    this.delete(item);
    (this.entries ??= new Map()).set(getItemKey(item), { item, json });
    this.sizeBytes += Buffer.byteLength(json);
  }

  /** Unlike `set`, it keeps the item's position, which in an outbox is the delivery order. */
  replace(item: Item): void {
    const entry = this.entries?.get(getItemKey(item));
    if (!entry) return;
    const json = encodePendingItem(item);
    this.sizeBytes += Buffer.byteLength(json) - Buffer.byteLength(entry.json);
    entry.item = item;
    entry.json = json;
  }

  delete(item: Item): void {
    const key = getItemKey(item);
    const entry = this.entries?.get(key);
    if (!entry) return;
    this.sizeBytes -= Buffer.byteLength(entry.json);
    if (this.entries!.size === 1) this.entries = undefined;
    else this.entries!.delete(key);
  }

  /** Appends the items' JSON to a comma-separated list. */
  appendJson(list: string): string {
    if (this.entries) for (const { json } of this.entries.values()) list += list === "" ? json : `,${json}`;
    return list;
  }
}
