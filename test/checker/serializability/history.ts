import type { Operation } from "../history.ts";

/** What a reply reports of each key that its operation used: the key's state before the operation. */
export interface KeyState {
  /** The number of writes so far. */
  writeCount: number;
  /** The id of the last of those writes, or "". */
  lastWriteId: string;
  /** The sum of their amounts. */
  balance: number;
}

/** A transaction or, with 1 key, a plain command or query. */
export interface MultiKeyInput {
  /** Unique, except that attempts with the same idempotency key share it. */
  id: string;
  /** Keys that it only reads. An operation that always throws lists all of its keys here. */
  reads: string[];
  /** The amount that it adds to the balance of each key. */
  writes: Record<string, number>;
}

export type MultiKeyOutput = Record<string, KeyState>;
export type MultiKeyOperation = Operation<MultiKeyInput, MultiKeyOutput>;

/** For each key, the ids of all operations that wrote it, in order. It is read when no write can commit any more. */
export type WriteLogs = ReadonlyMap<string, readonly string[]>;

export const createInitialKeyState = (): KeyState => ({ writeCount: 0, lastWriteId: "", balance: 0 });

export function applyWrite({ writeCount, balance }: KeyState, id: string, amount: number): KeyState {
  return { writeCount: writeCount + 1, lastWriteId: id, balance: balance + amount };
}
