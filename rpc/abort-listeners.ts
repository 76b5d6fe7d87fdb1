/**
 * Registers 1 "abort" listener per signal, however many items share the signal, because `addEventListener` takes time
 * linear in the listener count.
 */
export class AbortListeners<Item> {
  private readonly registrations = new Map<AbortSignal, { items: Set<Item>; listener: () => void }>();
  private readonly onAbort: (item: Item, reason: unknown) => void;

  constructor(onAbort: (item: Item, reason: unknown) => void) {
    this.onAbort = onAbort;
  }

  add(signal: AbortSignal, item: Item): void {
    if (this.registrations.get(signal)?.items.add(item)) return;
    const items = new Set([item]);
    const listener = () => {
      // Newest first: cancelling an older call frees window capacity, which would send a newer, also aborted, call.
      for (const aborted of [...items].reverse())
        if (items.has(aborted)) this.onAbort(aborted, signal.reason);
    };
    this.registrations.set(signal, { items, listener });
    signal.addEventListener("abort", listener);
  }

  remove(signal: AbortSignal, item: Item): void {
    const { items, listener } = this.registrations.get(signal)!;
    items.delete(item);
    if (items.size > 0) return;
    this.registrations.delete(signal);
    signal.removeEventListener("abort", listener);
  }
}
