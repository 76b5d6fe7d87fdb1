import { expect } from "vitest";
import { ShardlingError } from "../../core/errors.ts";

/** Asserts that `promise` rejects with a `ShardlingError`, and returns the error. */
export async function captureRejection(promise: Promise<unknown>): Promise<ShardlingError> {
  const error = await promise.then(
    () => expect.unreachable("expected a rejection, but the promise was fulfilled"),
    (error: unknown) => error,
  );
  expect(error).toBeInstanceOf(ShardlingError);
  return error as ShardlingError;
}

/** Asserts that `task` throws a `ShardlingError`, and returns the error. */
export function captureThrownError(task: () => unknown): ShardlingError {
  try {
    task();
  } catch (error) {
    expect(error).toBeInstanceOf(ShardlingError);
    return error as ShardlingError;
  }
  return expect.unreachable("expected an exception, but the task returned");
}

/** Adds an `isSettled` property, which a test can read without awaiting `promise`. */
export function trackSettlement<Result>(promise: Promise<Result>): Promise<Result> & { isSettled: boolean } {
  const tracked = Object.assign(
    promise.finally(() => (tracked.isSettled = true)),
    { isSettled: false },
  );
  return tracked;
}
