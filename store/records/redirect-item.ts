import type { PendingItem } from "./pending-work.ts";

/** The command `from` of `type` is now named `to`. */
export interface MethodRedirection {
  type: string;
  from: string;
  to: string;
}

/**
 * Returns a copy of `item`, which belongs to an entity of `ownerType`, or undefined if it does not name the method.
 * A send keeps its sequence, so its target still deduplicates it against an attempt under the old name.
 */
export function redirectItem<Item extends PendingItem>(
  ownerType: string,
  item: Item,
  redirection: MethodRedirection,
): Item | undefined {
  const { type, from, to } = redirection;
  if (item.kind === "event" || item.kind === "index") return undefined;
  if (item.kind === "deadLetter") {
    const redirected = redirectItem(ownerType, item.item, redirection);
    return redirected && { ...item, item: redirected };
  }
  if (item.kind === "task") {
    const newReplyTo = item.replyTo === from && { replyTo: to };
    const newOnError = item.onError === from && { onError: to };
    return ownerType === type && (newReplyTo || newOnError)
      ? { ...item, ...newReplyTo, ...newOnError }
      : undefined;
  }
  if (item.kind !== "send")
    return ownerType === type && item.method === from ? { ...item, method: to } : undefined;
  const newMethod = item.type === type &&
    item.method === from && { method: to, error: undefined, errorCode: undefined };
  const newReplyTo = ownerType === type && item.replyTo === from && { replyTo: to };
  return newMethod || newReplyTo ? { ...item, ...newMethod, ...newReplyTo } : undefined;
}
