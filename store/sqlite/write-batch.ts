/** The messages between a `Writer` and its worker thread. They are flat arrays, which are the fastest to clone. */
import type { ErrorCode } from "../../core/errors.ts";
import type { Revision } from "../store.ts";

export const REMOVE = 0;
export const CHECK = 1;
/** The value to put, `REMOVE` or `CHECK`. */
export type Action = string | typeof REMOVE | typeof CHECK;

/**
 * A batch is closed once its keys and values reach this many UTF-16 code units, and a transaction takes no further batch.
 * With a commit of the maximum size on top, or with a group, a journal entry stays below 36 MiB.
 */
export const MAX_BATCH_LENGTH = 1024 * 1024;
export const MAX_GROUP_LENGTH = 4 * MAX_BATCH_LENGTH;

/** `keys`, `actions` and `expected` have an element per operation. */
export interface WriteBatch {
  /** The operation count of each commit. Undefined if each operation is a commit. */
  sizes: readonly number[] | undefined;
  keys: readonly string[];
  actions: readonly Action[];
  expected: readonly Revision[];
  /** Of the keys and values, in UTF-16 code units. */
  totalLength: number;
  /** Every action is a payload, to which the worker adds its envelope. */
  needsEnvelopes?: boolean | undefined;
}

export interface BatchResult {
  /** For each operation: its key's revision afterwards, or `CONFLICT` or `UNKNOWN` for its whole commit. */
  revisions: number[];
  /** The cause of `UNKNOWN`, or of a failure in the background. */
  failure?: { code: ErrorCode; message: string };
}
