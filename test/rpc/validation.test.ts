import { expect, test } from "vitest";
import type { Call } from "../../proto/frames.ts";
import { createCall } from "../../rpc/calls.ts";
import { checkCall, MAX_TIMEOUT_MS } from "../../rpc/validation.ts";
import { captureThrownError } from "../support/outcomes.ts";

const validCall = createCall({ type: "counter", id: "a", composite: false }, "add", "1", "client", 5);

test("checkCall accepts each field at its limit", () => {
  const text = "x".repeat(64);
  const fields = {
    caller: text,
    since: text,
    traceparent: "x".repeat(568),
    mark: 5,
    timeoutMs: MAX_TIMEOUT_MS + 1,
  };
  expect(() => checkCall({ ...validCall, ...fields })).not.toThrow();
});

test("only a system method's argument may exceed the size of a value, within a limit", () => {
  const checkArgument = (method: string, length: number) => () =>
    checkCall({ ...validCall, method, input: "x".repeat(length) });
  expect(checkArgument("add", 1_000_000)).toThrow("argument is 1000000 bytes");
  expect(checkArgument("(completeTask)", 1_000_000)).not.toThrow();
  expect(checkArgument("(completeTask)", 2_000_000)).toThrow("argument is 2000000 bytes");
});

test.for<[string, Partial<Call>]>([
  ["call.caller must not be empty", { caller: "" }],
  ["call.caller has 65 characters; the maximum is 64", { caller: "x".repeat(65) }],
  ["call.since has 65 characters; the maximum is 64", { since: "x".repeat(65) }],
  ["call.traceparent has 569 characters; the maximum is 568", { traceparent: "x".repeat(569) }],
  ["call.sequence (5.5) must be a safe integer", { sequence: 5.5 }],
  ["call.mark (NaN) must be a safe integer", { mark: NaN }],
  ["call.mark (6) must not exceed call.sequence (5)", { mark: 6 }],
  ["call.timeoutMs (86400002) exceeds the maximum of 86400000", { timeoutMs: MAX_TIMEOUT_MS + 2 }],
])("checkCall throws: %s", ([message, fields]) => {
  const error = captureThrownError(() => checkCall({ ...validCall, ...fields }));
  expect(error).toMatchObject({ code: "invalid_input", message });
});
