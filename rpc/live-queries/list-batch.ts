/** The query by which a subscriber reads a list, and its reply. */

/** It cannot collide with a user's method, whose name has no colon. */
export const SUBSCRIBE_METHOD = "list:subscribe";

export interface BatchRequest {
  list: string;
  /** The index to read from. Null: the list's `firstIndex`. Absent: as many of the last entries as fit a small reply. */
  start?: number | null;
}

export interface ListBatch {
  /** Random, and new if the entity is deleted and created again. Empty until the list has an entry. */
  epoch: string;
  firstIndex: number;
  length: number;
  /** The index of the first value. */
  start: number;
  /** Encoded, so none contains a newline. */
  values: string[];
}

export function formatBatch({ epoch, firstIndex, length, start, values }: ListBatch): string {
  return [JSON.stringify([epoch, firstIndex, length, start]), ...values].join("\n");
}

export function parseBatch(text: string): ListBatch {
  const values = text.split("\n");
  const [epoch, firstIndex, length, start] = JSON.parse(values.shift()!) as [string, number, number, number];
  return { epoch, firstIndex, length, start, values };
}
