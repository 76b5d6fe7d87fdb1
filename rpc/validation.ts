/** Limits on calls, and validation of call options and of calls received from the network. */
import { checkSize } from "../core/codec/value-codec.ts";
import { MAX_VALUE_BYTES } from "../core/codec/value-validator.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { checkIdText, isValidName } from "../core/ids.ts";
import { describeValue } from "../core/describe-value.ts";
import { exceedsBytes, quote } from "../core/text.ts";
import { type Call, estimateCallSize } from "../proto/frames.ts";
import { parseMetadata } from "./call-metadata.ts";
import { isSystemMethod } from "./system-methods.ts";
import { MAX_TRACE_CONTEXT_LENGTH } from "./trace-context.ts";

/** Covers a node failure that coincides with a leader election in the store. */
export const DEFAULT_TIMEOUT_MS = 30_000;
/** Must not exceed the time for which an entity retains dedup entries. */
export const MAX_TIMEOUT_MS = 24 * 3_600_000;
/**
 * An entity retains every reply from a client's low watermark on, so a client sends no call that is this many calls
 * past its oldest pending call to that entity.
 */
export const MAX_CALLS_PAST_WATERMARK = 4096;
/** Applies to `caller` and `since`. */
export const MAX_FIELD_LENGTH = 64;
export const MAX_NAME_LENGTH = 128;
const MIN_ACCOUNTED_BYTES = 1024;
/** A system method's argument can hold an encoded value as a JSON string, which is up to twice as long. */
const MAX_SYSTEM_ARGUMENT_BYTES = 2 * MAX_VALUE_BYTES + 64 * 1024;

/** Returns the size that `call` counts for in a byte limit. The minimum makes that a limit on the call count too. */
export const getAccountedBytes = (call: Call) => Math.max(MIN_ACCOUNTED_BYTES, estimateCallSize(call));

export function checkTimeout(timeoutMs: unknown, parameterName = "timeoutMs"): void {
  if (typeof timeoutMs === "number" && timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS) return;
  throwInvalidInput(
    `${parameterName} must be a number above 0 and at most ${MAX_TIMEOUT_MS}; got ${describeValue(timeoutMs)}`,
  );
}

/** Consecutive calls tend to have the same names. */
const lastValidNames = { type: "a", method: "a" };

export function checkName(name: string, kind: "type" | "method"): void {
  if (name === lastValidNames.type || name === lastValidNames.method) return;
  if (!isValidName(name))
    throw new ShardlingError(`unknown_${kind}`, `${quote(String(name))} is not a valid ${kind} name`);
  lastValidNames[kind] = name;
}

/** Validates a call received from the network. A valid call is small enough to forward. */
export function checkCall(call: Call): void {
  if (!isSystemMethod(call.method) || exceedsBytes(call.input, MAX_SYSTEM_ARGUMENT_BYTES))
    checkSize(call.input, "argument");
  if (call.method.length > MAX_NAME_LENGTH) checkName(call.method, "method");
  if (call.idempotencyKey !== "") checkIdText(call.idempotencyKey, "idempotencyKey");
  // The `caller` option of the API is the `user` field on the wire.
  if (call.user !== "") checkIdText(call.user, "caller");
  if (call.metadata !== "") parseMetadata(call.metadata);
  if (call.caller === "") throwInvalidInput("call.caller must not be empty");
  checkFieldLength(call.caller, "call.caller");
  checkFieldLength(call.since, "call.since");
  checkFieldLength(call.traceparent, "call.traceparent", MAX_TRACE_CONTEXT_LENGTH);
  if (!Number.isSafeInteger(call.sequence))
    throwInvalidInput(`call.sequence (${call.sequence}) must be a safe integer`);
  if (!Number.isSafeInteger(call.mark)) throwInvalidInput(`call.mark (${call.mark}) must be a safe integer`);
  if (call.mark > call.sequence)
    throwInvalidInput(`call.mark (${call.mark}) must not exceed call.sequence (${call.sequence})`);
  // The sender rounds the remaining time up, which can add 1 ms.
  if (call.timeoutMs > MAX_TIMEOUT_MS + 1)
    throwInvalidInput(`call.timeoutMs (${call.timeoutMs}) exceeds the maximum of ${MAX_TIMEOUT_MS}`);
}

function checkFieldLength({ length }: string, fieldName: string, maxLength = MAX_FIELD_LENGTH): void {
  if (length > maxLength)
    throwInvalidInput(`${fieldName} has ${length} characters; the maximum is ${maxLength}`);
}
