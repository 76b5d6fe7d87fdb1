/** Polling in real time. Benchmarks and the chaos script import this module, so it must not import vitest. */
import { setTimeout as sleep } from "node:timers/promises";
import { getErrorMessage } from "../../core/errors.ts";

const CONDITION_POLL_INTERVAL_MS = 5;
const TASK_RETRY_INTERVAL_MS = 100;

/** Runs `task` until it resolves. Rethrows its last error after `timeoutMs`. */
async function repeatUntilResolved<Result>(
  task: () => Promise<Result>,
  timeoutMs: number,
  intervalMs: number,
) {
  for (const deadline = performance.now() + timeoutMs; ; await sleep(intervalMs)) {
    try {
      return await task();
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
  }
}

/** Polls until `condition` returns a truthy value, and returns that value. An exception counts as a falsy value. */
export async function waitUntil<Result>(
  condition: () => Result | Promise<Result>,
  timeoutMs = 20_000,
  description = condition.toString(),
): Promise<Exclude<Result, undefined | null | false>> {
  const checkCondition = async () => {
    const result = await condition();
    if (!result) throw new Error(`the condition returned ${String(result)}`);
    return result as Exclude<Result, undefined | null | false>;
  };
  try {
    return await repeatUntilResolved(checkCondition, timeoutMs, CONDITION_POLL_INTERVAL_MS);
  } catch (cause) {
    throw new Error(`timed out after ${timeoutMs} ms waiting for ${description}: ${getErrorMessage(cause)}`, {
      cause,
    });
  }
}

/** Retries `task` until it resolves, and returns its result. Rethrows its last error after `timeoutMs`. */
export function retryUntilSuccess<Result>(task: () => Promise<Result>, timeoutMs = 40_000): Promise<Result> {
  return repeatUntilResolved(task, timeoutMs, TASK_RETRY_INTERVAL_MS);
}
