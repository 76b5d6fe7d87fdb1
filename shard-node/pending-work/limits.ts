import { ShardlingError } from "../../core/errors.ts";

export const MAX_PENDING_ITEMS = 10_000;
export const MAX_PENDING_BYTES = 1.25 * 1024 * 1024;
export const PENDING_WORK_LIMITS = `${MAX_PENDING_ITEMS} timers, sends, tasks, events and dead letters, or 1.25 MiB of them`;

/**
 * Between the quota and this limit lies the reserve, which only resolves deadlocks. With the state, the dedup table and
 * 1 large result, a record at this limit stays below `MAX_STORED_BYTES`.
 */
export const MAX_BYTES_WITH_RESERVE = 3.5 * 1024 * 1024;
/** Each item counts this much more against `MAX_BYTES_WITH_RESERVE`, so that it can always become a dead letter. */
export const DEAD_LETTER_OVERHEAD_BYTES = 128;

/** What an item counts against the limits before it is added: its JSON without the tag. */
export const getItemSize = (item: object) => Buffer.byteLength(JSON.stringify({ ...item, kind: undefined }));

/** Returns an error if one command adds more than an entity can hold. */
export function getCommandLimitError(itemCount: number, sizeBytes: number): ShardlingError | undefined {
  if (itemCount <= MAX_PENDING_ITEMS && sizeBytes <= MAX_PENDING_BYTES) return undefined;
  const message = `the command adds ${itemCount} items of ${sizeBytes} bytes; one command may add at most ${PENDING_WORK_LIMITS}`;
  return new ShardlingError("too_large", message);
}
