/**
 * A sidecar file that stores a revision that a database or journal has synced. A WAL or journal appears to end at its first
 * damaged entry, which only this file reveals. It is not synced, so it can lag but is never ahead.
 */
import { constants, openSync, readSync, writeSync } from "node:fs";
import { decodeEnvelope, encodeEnvelope } from "../checksum.ts";
import type { Revision } from "../store.ts";

const ENVELOPE_KEY = "high-water-mark";
const DIGIT_COUNT = String(Number.MAX_SAFE_INTEGER).length;
const readBuffer = Buffer.alloc(64);

export const getHighWaterMarkPath = (path: string) => `${path}-high-water-mark`;

export function openHighWaterMark(path: string): number {
  return openSync(getHighWaterMarkPath(path), constants.O_RDWR | constants.O_CREAT, 0o600);
}

export function writeHighWaterMark(descriptor: number, revision: Revision): void {
  try {
    writeSync(descriptor, encodeEnvelope(ENVELOPE_KEY, String(revision).padStart(DIGIT_COUNT, "0")), 0);
  } catch {
    // The commit is durable regardless, and a high-water mark that lags is valid.
  }
}

/** Returns 0 if the file is empty or damaged. */
export function readHighWaterMark(descriptor: number): Revision {
  const text = readBuffer.toString("latin1", 0, readSync(descriptor, readBuffer, 0, readBuffer.length, 0));
  return Number(decodeEnvelope(ENVELOPE_KEY, text) ?? 0);
}
