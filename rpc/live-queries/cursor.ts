/**
 * A live query is a sequence of long polls. Each poll carries the cursor of the last value received, and the node
 * replies when the entity has a later one.
 *
 * A cursor is encoded as "epoch:count". The epoch identifies 1 load of the entity's record, and the count is the number
 * of commits since that load. Cursors of different epochs are not comparable, so an unknown epoch requires a new read.
 * A query that reads more than its entity has an epoch of its own, and its count includes the changes to those sources.
 */
export interface WatchCursor {
  epoch: string;
  count: number;
}

/** The cursor of a subscriber that has no value yet. No loaded record has this epoch, even before its own is assigned. */
export const INITIAL_CURSOR = "none:0";
/** A node replies to a poll after at most this long even if nothing changed, so that abandoned polls end. */
export const MAX_POLL_WAIT_MS = 20_000;
export const POLL_TIMEOUT_MS = 3 * MAX_POLL_WAIT_MS;

export function formatCursor({ epoch, count }: WatchCursor): string {
  return `${epoch}:${count}`;
}

export function parseCursor(text: string): WatchCursor {
  const [epoch = "", count] = text.split(":");
  return { epoch, count: Number(count) || 0 };
}

/** Returns the payload of a poll's reply: the cursor, a space and the encoded value. A cursor alone means no change. */
export function formatUpdate(cursor: string, value: string): string {
  return `${cursor} ${value}`;
}

export function parseUpdate(update: string): { cursor: string; value: string | undefined } {
  const separatorIndex = update.indexOf(" ");
  if (separatorIndex < 0) return { cursor: update, value: undefined };
  // A copy, because a slice would keep the whole update in memory for as long as the cursor.
  return {
    cursor: Buffer.from(update.slice(0, separatorIndex)).toString(),
    value: update.slice(separatorIndex + 1),
  };
}
