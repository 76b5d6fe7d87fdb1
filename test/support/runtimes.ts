/** Variants of the system runtime that let a test on real sockets skip its waits. */
import { setImmediate } from "node:timers/promises";
import { type Runtime, systemRuntime } from "../../core/runtime.ts";

/** Too long to expire on a slow machine, and well below the default timeout of a call. */
export const CALL_TIMEOUT_MS = 10_000;

/** Returns a runtime whose timers fire after `adjustDelay(delayMs)`. Its clocks are unchanged. */
export function createRuntimeWithDelays(adjustDelay: (delayMs: number) => number): Runtime {
  return {
    ...systemRuntime,
    setTimeout: (delayMs, callback) => systemRuntime.setTimeout(adjustDelay(delayMs), callback),
  };
}

/** Returns a runtime in which the timers whose delay satisfies `isManual` fire only when the test calls `fireTimers`. */
export function createManualTimers(isManual: (delayMs: number) => boolean) {
  const pendingTimers = new Set<() => void>();
  const runtime: Runtime = {
    ...systemRuntime,
    setTimeout(delayMs, callback) {
      if (!isManual(delayMs)) return systemRuntime.setTimeout(delayMs, callback);
      pendingTimers.add(callback);
      return { close: () => pendingTimers.delete(callback) };
    },
  };
  const fireTimers = () => {
    // A copy, so that a timer that a callback sets stays pending.
    for (const callback of Array.from(pendingTimers)) if (pendingTimers.delete(callback)) callback();
  };
  return { runtime, pendingTimers, fireTimers };
}

/**
 * Returns a runtime in real time, and a function that advances its monotonic clock past the deadline of every call
 * started so far with `CALL_TIMEOUT_MS`, and fires the timers that become due.
 */
export function createAdjustableClock() {
  const pendingTimers = new Set<{ dueAt: number; fire(): void }>();
  let offsetMs = 0;
  const runtime: Runtime = {
    ...systemRuntime,
    now: () => systemRuntime.now() + offsetMs,
    setTimeout(delayMs, callback) {
      const close = () => (systemTimer.close(), pendingTimers.delete(timer));
      const timer = { dueAt: runtime.now() + delayMs, fire: () => close() && callback() };
      const systemTimer = systemRuntime.setTimeout(delayMs, timer.fire);
      pendingTimers.add(timer);
      return { close };
    },
  };
  const advancePastDeadlines = async () => {
    // Each hop rounds the remaining timeout up, hence the margin.
    offsetMs += CALL_TIMEOUT_MS + 100;
    const dueTimers = [...pendingTimers].filter(({ dueAt }) => dueAt <= runtime.now());
    for (const timer of dueTimers.sort((left, right) => left.dueAt - right.dueAt)) timer.fire();
    await setImmediate();
  };
  return { runtime, advancePastDeadlines };
}
