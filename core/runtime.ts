import { randomFillSync } from "node:crypto";
import { performance as nodePerformance } from "node:perf_hooks";
import { getErrorMessage } from "./errors.ts";

export type LogFields = Record<string, unknown>;

/** A subset of pino's interface, so a pino logger can be passed as it is. */
export interface Log {
  debug(fields: LogFields, message: string): void;
  info(fields: LogFields, message: string): void;
  warn(fields: LogFields, message: string): void;
  error(fields: LogFields, message: string): void;
}

export interface Timer {
  close(): unknown;
}

/** Clocks, timers and randomness. No other code reads a clock or a random source, so 1 seed replays a whole cluster. */
export interface Runtime {
  /** Monotonic milliseconds: the only clock that leases and deadlines may use. */
  now(): number;
  /** Milliseconds since the Unix epoch. */
  wallNow(): number;
  setTimeout(delayMs: number, callback: () => void): Timer;
  /** Calls back when the wall clock reaches `wallMs`, or earlier, since that clock can be set. Read it again. */
  setWallClockTimeout(wallMs: number, callback: () => void): Timer;
  /** Calls back before any more I/O, once the running callback or chain of promise jobs has ended. */
  nextTick(callback: () => void): void;
  /** Calls back once the I/O of this event-loop iteration has been handled. */
  setImmediate(callback: () => void): void;
  /** A clock that stops while this process's event loop is idle. Absent in virtual time. */
  getBusyMs?(): number;
  random(): number;
  /** Returns 12 characters from [A-Za-z0-9_-] that no other process will generate. */
  createUniqueId(): string;
}

const UNIQUE_ID_BYTES = 9;
/** Each request for random bytes has a fixed cost of several microseconds. */
const randomPool = Buffer.alloc(128 * UNIQUE_ID_BYTES);
let randomPoolOffset = 0;

function createUniqueId(): string {
  if (randomPoolOffset === 0) randomFillSync(randomPool);
  const id = randomPool.toString("base64url", randomPoolOffset, randomPoolOffset + UNIQUE_ID_BYTES);
  randomPoolOffset = (randomPoolOffset + UNIQUE_ID_BYTES) % randomPool.length;
  return id;
}

export const systemRuntime: Runtime = {
  now: () => performance.now(),
  wallNow: () => Date.now(),
  setTimeout: (delayMs, callback) => setTimeout(callback, Math.ceil(delayMs)),
  setWallClockTimeout: (wallMs, callback) =>
    setTimeout(callback, Math.min(Math.max(0, wallMs - Date.now()), 1000)),
  nextTick: (callback) => process.nextTick(callback),
  setImmediate: (callback) => void setImmediate(callback),
  getBusyMs: () => nodePerformance.now() - nodePerformance.nodeTiming.idleTime,
  random: () => Math.random(),
  createUniqueId,
};

export const silentLog: Log = { debug() {}, info() {}, warn() {}, error() {} };

/** Returns an error handler for a promise that nothing awaits. */
export function createErrorLogger(log: Log, level: keyof Log, message: string): (error: unknown) => void {
  return (error) => log[level]({ error: getErrorMessage(error) }, message);
}

export function sleep(runtime: Runtime, delayMs: number): Promise<void> {
  return new Promise((resolve) => runtime.setTimeout(delayMs, resolve));
}

export function yieldToEventLoop(runtime: Runtime): Promise<void> {
  return new Promise((resolve) => runtime.setImmediate(resolve));
}
