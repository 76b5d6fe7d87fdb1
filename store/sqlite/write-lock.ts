/** Takes the write lock of a SQLite file, which the operating system releases if its process dies. Every function blocks its thread. */
import { statSync } from "node:fs";
import type { StatementSync } from "node:sqlite";
import { ShardlingError } from "../../core/errors.ts";
import { isBusyError } from "./errors.ts";

const LOCK_TIMEOUT_MS = 5000;

const sleepBuffer = new Int32Array(new SharedArrayBuffer(4));

/**
 * Repeats `attempt` every 0.1 to 0.3 ms until it returns true, and returns false at the timeout. SQLite's own busy
 * handler backs off to 100 ms, which lets 2 busy processes starve a third for seconds. It blocks the thread, so it cannot
 * use the asynchronous helpers of core/retry.ts.
 */
export function pollUntil(attempt: () => boolean, timeoutMs: number): boolean {
  for (const deadlineMs = performance.now() + timeoutMs; !attempt();) {
    if (performance.now() > deadlineMs) return false;
    Atomics.wait(sleepBuffer, 0, 0, 0.1 + 0.2 * Math.random());
  }
  return true;
}

/** Waits long enough for a process that polls for the write lock to take it. */
export const yieldWriteLock = () => void Atomics.wait(sleepBuffer, 0, 0, 1);

/** `begin` is a `BEGIN IMMEDIATE`. */
export function acquireWriteLock(begin: StatementSync): void {
  let busyError: unknown;
  const tryBegin = () => {
    try {
      begin.run();
      return true;
    } catch (error) {
      if (!isBusyError(error)) throw error;
      busyError = error;
      return false;
    }
  };
  if (!pollUntil(tryBegin, LOCK_TIMEOUT_MS)) throw busyError;
}

const getInode = (path: string) => statSync(path, { throwIfNoEntry: false })?.ino;

/** SQLite would continue to lock and write a deleted file. The result throws once `path` is deleted or replaced. */
export function createLinkCheck(path: string): () => void {
  const inode = getInode(path);
  return () => {
    if (getInode(path) !== inode)
      throw new ShardlingError("unavailable", `${path} was deleted or replaced while in use`);
  };
}
