/** What a feature gets for 1 cell of the table, and what it returns. */
import type { Client } from "shardling/client";
import { runConcurrently, waitUntil } from "../harness/load.ts";
import type { FeatureClient } from "./clients.ts";

const BACKLOG_TIMEOUT_MS = 20_000;

export interface Cell {
  /** The interface that is measured. */
  client: FeatureClient;
  /** For preparation and verification. */
  sdk: Client;
  size: number;
  /** A string of `size` bytes. */
  text: string;
  concurrency: number;
  /** No other cell has the same id for any `index`. */
  getId: (index: number) => string;
  /** Calls `create` once per cluster and `name`. */
  createFixture: (name: string, create: () => Promise<unknown>) => Promise<unknown>;
  resources: AsyncDisposableStack;
}

/** `count` is the number of operations in the cell so far. */
export interface Load {
  /** Rejects unless the reply is correct. */
  runOperation(index: number): Promise<unknown>;
  /** Its time counts as part of the run. */
  waitForBacklog?(count: number): Promise<unknown>;
  /** It is not timed. */
  verify?(count: number): Promise<unknown>;
}

export interface Feature {
  /** The small and the large `size`. */
  sizes: [small: number, large: number, unit: string];
  hasCli?: false;
  prepare(cell: Cell): Load | Promise<Load>;
}

export const waitForCondition = (description: string, condition: () => Promise<boolean>) =>
  waitUntil(description, condition, BACKLOG_TIMEOUT_MS);

/** Waits until the values for the indexes below `count` add up to exactly `expectedTotal`. */
export const waitForTotal = (
  expectedTotal: number,
  count: number,
  readValue: (index: number) => Promise<number>,
) =>
  waitForCondition(`the total is ${expectedTotal}`, async () => {
    let total = 0;
    await runConcurrently(count, (index) => readValue(index).then((value) => (total += value)));
    return total === expectedTotal;
  });
