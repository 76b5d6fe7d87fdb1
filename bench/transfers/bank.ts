import type { Configuration } from "../harness/configurations.ts";

export const ACCOUNT_COUNT = 10_000;
/** Enough that no transfer is declined. */
export const INITIAL_CENTS = 1_000_000_000;

/** `ACCOUNT_COUNT` accounts, numbered from 0, that each start with `INITIAL_CENTS`. */
export interface Bank {
  /** Atomically, and resolves when it is on disk. */
  transfer(from: number, to: number, cents: number): Promise<unknown>;
  readBalances(): Promise<number[]>;
  /** Returns 2 accounts. If there are several nodes, they are on different ones and stay there. */
  prepareHotPair(): Promise<[number, number]>;
  /** Each workload is measured with the fastest of these. */
  configurations?: Configuration[];
}
