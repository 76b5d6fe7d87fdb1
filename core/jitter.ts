import type { Runtime } from "./runtime.ts";

type RandomSource = Pick<Runtime, "random">;

const MAX_DEFAULT_OFFSET_MS = 15 * 60_000;

/** Shortens `periodMs` by up to 25%, so that it stays an upper bound. */
export function applyJitter(randomSource: RandomSource, periodMs: number): number {
  return periodMs * (1 - randomSource.random() / 4);
}

/** Exponential backoff with full jitter. `attempt` counts from 0. */
export function getBackoffMs(
  randomSource: RandomSource,
  attempt: number,
  initialDelayMs: number,
  maxDelayMs: number,
): number {
  return randomSource.random() * Math.min(maxDelayMs, initialDelayMs * 2 ** attempt);
}

/** Returns a repeating timer's offset, from a `fraction` in [0, 1). It is the same for every occurrence, so the rate holds. */
export function getStableOffsetMs(
  fraction: number,
  periodMs: number,
  maxOffsetMs = Math.min(periodMs / 5, MAX_DEFAULT_OFFSET_MS),
): number {
  return Math.floor(fraction * maxOffsetMs);
}

/** Shortens `ttlMs` by up to 10%, so that values cached together expire at different times and none outlives it. */
export function applyTtlJitter(randomSource: RandomSource, ttlMs: number): number {
  return ttlMs * (1 - randomSource.random() / 10);
}

/** Lengthens `durationMs` by up to 10%, from a `fraction` in [0, 1), for a wait that must not end early. */
export function extendByJitter(fraction: number, durationMs: number): number {
  return durationMs * (1 + fraction / 10);
}
